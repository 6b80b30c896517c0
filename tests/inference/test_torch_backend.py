"""The torch back end gives the plain network's answer, in any box and on a troubled device."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.slabs import draw

from geocrack import GeocrackError, networks
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow
from geocrack.inference.torch_backend import TorchBackend

CPU = torch.device("cpu")
RGB = draw(0, [2, 5, 20], shape=(500, 650))[0]
WHOLE = Box(0, 0, *RGB.shape[:2])
IMAGE = ImageWindow(box=WHOLE, rgb=RGB)
ROUNDING = 0.6
"""Probabilities are rounded to bytes."""


@pytest.fixture(scope="module")
def network():
    return networks.load("fast-unet").network


@pytest.fixture(scope="module")
def expected(network):
    """The plain network's probabilities of pixels and of cells, from 0 to 255."""
    padded = np.pad(RGB, [(0, 12), (0, 22), (0, 0)], mode="edge")
    with torch.no_grad():
        logits = network(torch.from_numpy(padded)[None].permute(0, 3, 1, 2))
    return logits.crack.sigmoid()[0, 0].numpy() * 255, logits.cells.sigmoid()[0].numpy() * 255


def with_fault(fault):
    """Return the default network, which calls `fault(images, logits)` after each forward pass."""
    faulty = networks.load("fast-unet").network
    faulty.register_forward_hook(lambda _, inputs, logits: fault(inputs[0], logits))
    return faulty


@settings(max_examples=5)
@given(top=st.integers(0, 30), left=st.integers(0, 39), side=st.integers(1, 300))
def test_any_box_with_its_halo_gets_the_plain_network_s_answer(network, expected, top, left, side):
    box = Box(0, 0, side, side).shifted(top * 16, left * 16).clipped(WHOLE)
    backend = TorchBackend(network, CPU, torch.float32)
    found = backend(IMAGE.part(box.snapped(16).grown(backend.halo_px)), box)
    crack, cells = expected
    assert np.abs(found.crack - crack[box.within(WHOLE)]).max() < ROUNDING
    assert np.abs(found.surface - cells[1][box.reduced(16).within(WHOLE)]).max() < ROUNDING


@pytest.mark.parametrize("corner", [(304, 320), (320, 304)])
def test_no_output_depends_on_a_pixel_beyond_the_halo(network, corner):
    cell = Box(0, 0, 16, 16).shifted(*corner)
    whole = Box(0, 0, 640, 640)
    original = np.tile(RGB, (2, 1, 1))[:640, :640]

    def answer(kept_px):
        rgb = 255 - original
        kept = cell.grown(kept_px).within(whole)
        rgb[kept] = original[kept]
        with torch.no_grad():
            crack = network(torch.from_numpy(rgb)[None].permute(0, 3, 1, 2)).crack
        return crack[0, 0][cell.within(whole)]

    assert torch.equal(answer(network.REACH_PX), answer(304))
    assert not torch.equal(answer(64), answer(304))


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_half_precision_finds_the_same_pixels(network, expected, precision):
    box = Box(48, 48, 128, 128)
    found = TorchBackend(network, CPU, precision)(IMAGE, box).crack > 127
    exact = expected[0][box.within(WHOLE)] > 127
    assert (found != exact).sum() < 0.03 * exact.sum()


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
    ],
)
def test_running_out_of_memory_shrinks_the_pass_and_goes_on(expected, error):
    def small_device(images, _):
        if images.shape[-1] > 640:
            raise error

    backend = TorchBackend(with_fault(small_device), CPU, torch.float32)
    assert np.abs(backend(IMAGE, WHOLE).crack - expected[0][:500, :650]).max() < ROUNDING


def test_an_overflow_in_half_precision_is_done_again_in_float32(expected):
    def overflow(_, logits):
        if logits.crack.dtype != torch.float32:
            logits.crack[..., 0, 0] = torch.nan

    found = TorchBackend(with_fault(overflow), CPU, torch.bfloat16)(IMAGE, WHOLE)
    assert np.abs(found.crack - expected[0][:500, :650]).max() < ROUNDING


def test_values_that_are_not_numbers_are_an_error_and_not_a_sound_surface():
    def broken(_, logits):
        logits.crack.fill_(torch.nan)

    with pytest.raises(GeocrackError, match="not numbers"):
        TorchBackend(with_fault(broken), CPU)(IMAGE, Box(0, 0, 16, 16))
