"""Passing over trees and lawn saves most of the search, and loses no crack."""

import pytest

import geocrack
from geocrack.inference import Segmenter
from geocrack.segmentation import adjustment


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
