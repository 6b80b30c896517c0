"""The int8 fast-unet gives the same bytes in any tile, and the cracks of its float network."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.slabs import draw

from geocrack import networks
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow
from geocrack.inference import Segmenter
from geocrack.inference.onnx_backend import OnnxBackend
from geocrack.inference.torch_backend import TorchBackend
from geocrack.networks import QuantisedUNet
from geocrack.training.early_exit import with_early_exit

RGB = draw(0, [2, 5, 20], shape=(900, 1050))[0]
RGB[840:, :90] = np.random.default_rng(0).choice([0, 255], (60, 90, 3))  # past every range
WHOLE = Box(0, 0, *RGB.shape[:2])
IMAGE = ImageWindow(box=WHOLE, rgb=RGB)


@pytest.fixture(scope="module")
def model():
    return networks.load("fast-unet")


@pytest.fixture(scope="module")
def at_once(model):
    return OnnxBackend(model.quantised)(IMAGE, WHOLE)


@settings(max_examples=15)
@given(top=st.integers(0, 56), left=st.integers(0, 65), side=st.integers(1, 300))
def test_any_box_with_its_halo_gets_the_bytes_of_the_whole_image(model, at_once, top, left, side):
    box = Box(0, 0, side, side).shifted(top * 16, left * 16).clipped(WHOLE)
    backend = OnnxBackend(model.quantised)
    found = backend(IMAGE.part(box.snapped(16).grown(backend.halo_px)), box)
    assert np.array_equal(found.crack, at_once.crack[box.within(WHOLE)])
    assert np.array_equal(found.surface, at_once.surface[box.reduced(16).within(WHOLE)])


def test_it_finds_the_pixels_that_the_float_network_finds(model, at_once):
    exact = TorchBackend(model.network, torch.device("cpu"), torch.float32)(IMAGE, WHOLE)
    differing = exact.is_crack(0.5) != at_once.is_crack(0.5)
    assert differing.sum() < 0.03 * exact.is_crack(0.5).sum()
    assert np.abs(exact.surface.astype(int) - at_once.surface).mean() < 3


def test_nodata_has_no_crack(model, at_once):
    valid = np.zeros(WHOLE.shape, bool)
    valid[:, :500] = True
    found = OnnxBackend(model.quantised)(ImageWindow(box=WHOLE, rgb=RGB, valid=valid), WHOLE)
    assert at_once.is_crack(0.5)[~valid].any()
    assert np.array_equal(found.crack, at_once.crack * valid)


def test_a_published_network_in_int8_finds_the_pixels_that_it_finds_in_floats(capfd):
    """This one has both of the layers that are rewritten: transposed convolutions, batch norms."""
    image = IMAGE.part(Box(0, 0, 256, 480))
    found = Segmenter.load("se-ru-net", "cpu")(image, image.box)
    network = networks.load("se-ru-net").network
    exact = TorchBackend(network, torch.device("cpu"), torch.float32)(image, image.box)

    assert (found.is_crack(0.5) != exact.is_crack(0.5)).sum() < 0.05 * exact.is_crack(0.5).sum()
    assert len(found.cells) == len(Segmenter.load("fast-unet", "cpu")(image, image.box).cells)
    assert capfd.readouterr() == ("", "")


def without_early_exit(model):
    return QuantisedUNet({k: v for k, v in model.quantised.stages.items() if k != "candidates"})


def test_with_candidates_everywhere_the_sparse_decoder_gives_the_bytes_of_the_whole_graph(model):
    [kernel] = model.quantised.stages["candidates"]
    always = kernel._replace(weight=0 * kernel.weight, bias=np.array([10**6], np.int32))
    sparse = OnnxBackend(QuantisedUNet(model.quantised.stages | {"candidates": [always]}))
    whole = OnnxBackend(without_early_exit(model))
    for box in (WHOLE, Box(304, 320, 500, 610)):
        assert np.array_equal(sparse(IMAGE, box).crack, whole(IMAGE, box).crack)


def test_the_early_exit_passes_over_no_crack(model, at_once):
    whole = OnnxBackend(without_early_exit(model))(IMAGE, WHOLE)
    assert ((at_once.crack == whole.crack) | (at_once.crack == 0)).all()
    assert at_once.is_crack(0.25).sum() > 0.998 * whole.is_crack(0.25).sum()


def test_an_early_exit_that_is_fitted_on_drawn_cracks_keeps_the_real_ones(model, shared):
    crops = [draw(seed, [1.5, 3, 8], shape=(256, 256))[0] for seed in range(20)]
    plain = without_early_exit(model)
    assert with_early_exit(plain, crops[:1]) is plain
    fitted = with_early_exit(plain, crops)
    assert "candidates" in fitted.stages
    rgb = cv2.imread(str(min(shared.glob("data/open/sut_crack/*/images/*"))))[..., ::-1].copy()
    photo = ImageWindow(box=Box(0, 0, *rgb.shape[:2]), rgb=rgb)
    found, whole = (OnnxBackend(each)(photo, photo.box).is_crack(0.5) for each in (fitted, plain))
    assert found.sum() > 0.98 * whole.sum() > 1000
