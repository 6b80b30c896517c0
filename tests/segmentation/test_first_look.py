"""Passing over trees and lawn saves most of the search, and loses no crack."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import geocrack
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow, ProbabilityMap
from geocrack.inference import Segmenter
from geocrack.segmentation import adjustment
from geocrack.segmentation.first_look import FirstLook


class WhiteIsSurface:
    """A segmenter that counts how often it searches each pixel of one window."""

    halo_px = 0

    def __init__(self, window):
        self.window = window
        self.searches = np.zeros(window.box.shape, int)

    def __call__(self, window, box):
        if window is self.window:
            self.searches[box.within(window.box)] += 1
        surface = window.part(box).rgb[::16, ::16, 0]
        return ProbabilityMap(
            box=box, crack=np.zeros(box.shape, np.uint8), sealed=0 * surface, surface=surface
        )


@given(st.sets(st.tuples(st.integers(0, 19), st.integers(0, 29)), max_size=8), st.integers(0, 20))
def test_every_surface_is_searched_once(squares, cells_of_halo):
    is_surface = np.zeros((20, 30), bool)
    for square in squares:
        is_surface[square] = True
    is_surface = is_surface.repeat(64, axis=0).repeat(64, axis=1)
    rgb = np.dstack([is_surface * np.uint8(255)] * 3)
    window = ImageWindow(box=Box(0, 0, *is_surface.shape), rgb=rgb)
    box = window.box.grown(-16 * cells_of_halo)
    segmenter = WhiteIsSurface(window)

    FirstLook(segmenter)(window, box)

    own = box.within(window.box)
    assert segmenter.searches.max() <= 1
    assert segmenter.searches[own][is_surface[own]].all()
    assert segmenter.searches.sum() == segmenter.searches[own].sum()
    assert segmenter.searches.sum() <= len(squares) * 640**2


def test_a_park_is_searched_only_near_its_road(shared, tmp_path, monkeypatch):
    photo = shared / "samples/flight/DJI_0019.JPG"
    searched_px = []
    search = Segmenter.__call__

    def counted(self, window, box):
        searched_px.append(box.area_px)
        return search(self, window, box)

    monkeypatch.setattr(Segmenter, "__call__", counted)
    quick = geocrack.segment(photo, tmp_path / "quick").summary["totals"]
    assert sum(searched_px) < 0.6e6 * quick["megapixels"]

    monkeypatch.setattr(adjustment, "is_worth_a_look", lambda *_: False)
    thorough = geocrack.segment(photo, tmp_path / "thorough").summary["totals"]
    assert quick["length_px"] == pytest.approx(thorough["length_px"], rel=0.005)
    assert quick["area_m2"] == pytest.approx(thorough["area_m2"], rel=0.05)
