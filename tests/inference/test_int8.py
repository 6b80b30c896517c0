"""The 8-bit fast-unet: the same bytes however it is run, and the cracks of its float network."""

from itertools import zip_longest

import numpy as np
import onnx
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.slabs import draw

from geocrack import networks
from geocrack.core.grid import Box
from geocrack.core.pixels import Handover, ImageWindow
from geocrack.inference import bands
from geocrack.inference import onnx_backend as sweeper
from geocrack.inference import torch_backend as predictor
from geocrack.inference.convolving import convolution, onnx_model
from geocrack.inference.emulating import Emulator
from geocrack.inference.layering import OPENCV
from geocrack.inference.onnx_backend import Sweeper
from geocrack.inference.preprocess import squares
from geocrack.inference.torch_backend import Predictor
from geocrack.networks import fast_unet, integers
from geocrack.training import quantised
from geocrack.training.synthetic import Scenes

CPU = torch.device("cpu")
SCENES = np.stack([Scenes()(np.random.default_rng(seed)).rgb for seed in range(12)])
RGB = draw(0, [2, 5, 20], shape=(500, 650))[0]
RGB[:200, 330:] = SCENES[0, :200, :320]
RGB[440:, :90] = np.random.default_rng(0).choice([0, 255], (60, 90, 3))  # past every range
WHOLE = Box(0, 0, *RGB.shape[:2])
PATCH = ImageWindow(box=WHOLE, rgb=RGB)


@pytest.fixture(scope="module")
def shipped():
    return networks.load("fast-unet")


@pytest.fixture(scope="module", params=[1, 2], ids=["one scale", "two scales"])
def network(request, shipped):
    parts = shipped.integers.parts
    return networks.QuantisedUNet(
        {x: parts[x] for x in parts if x != "glance" or request.param == 2}
    )


@pytest.fixture(scope="module")
def expected(network):
    """From the whole picture at once, in torch."""
    return Predictor(network, CPU)(PATCH, WHOLE)


def is_part_of(found, whole, wanted=None):
    cells = found.box.reduced(16).within(WHOLE)
    wanted = np.ones(found.surface.shape, bool) if wanted is None else wanted
    pixels = wanted.repeat(16, 0).repeat(16, 1)[: found.box.shape[0], : found.box.shape[1]]
    return (
        np.array_equal(found.crack[pixels], whole.crack[found.box.within(WHOLE)][pixels])
        and np.array_equal(found.surface[wanted], whole.surface[cells][wanted])
        and np.array_equal(found.sealed[wanted], whole.sealed[cells][wanted])
    )


def test_onnx_runtime_gives_the_bytes_that_torch_gives(network, expected):
    assert len(np.unique(expected.crack)) > 50 and len(np.unique(expected.surface)) > 10
    assert is_part_of(Sweeper(network)(PATCH, WHOLE), expected)


@settings(max_examples=10)
@given(top=st.integers(0, 30), left=st.integers(0, 39), side=st.integers(1, 300))
def test_any_box_with_its_halo_gives_the_bytes_of_the_whole(network, expected, top, left, side):
    box = Box(top * 16, left * 16, top * 16 + side, left * 16 + side).clipped(WHOLE)
    patch = PATCH.part(box.snapped(16).grown(network.REACH_PX))
    assert is_part_of(Sweeper(network)(patch, box), expected)
    with pytest.MonkeyPatch.context() as change:  # as on CUDA
        change.setitem(predictor._FRAME_STEP_PX, "cpu", 320)
        assert is_part_of(Predictor(network, CPU)(patch, box), expected)


@settings(max_examples=8, deadline=None)
@given(seed=st.integers(0, 2**32), slice_px=st.sampled_from([16, 48, 256]))
def test_any_bands_give_the_same_bytes_in_the_wanted_cells(network, expected, seed, slice_px):
    wanted = np.random.default_rng(seed).random(WHOLE.reduced(16).shape) < 0.02
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bands, "_SLICE_PX", slice_px)
        patch.setattr(bands, "_BAND_COST_PX", 0)
        assert is_part_of(Sweeper(network)(PATCH, WHOLE, wanted), expected, wanted)


def test_bands_change_no_byte(network, expected, monkeypatch):
    monkeypatch.setattr(bands, "_SLICE_PX", 96)
    monkeypatch.setattr(sweeper, "_BAND_PX", 0)
    assert is_part_of(Sweeper(network)(PATCH, WHOLE), expected)


@settings(max_examples=8, deadline=None)
@given(
    sides=st.lists(st.sampled_from([(0, 650), (0, 304), (208, 480), (496, 650)]), min_size=4),
    rows=st.sampled_from([16, 64, 96]),
    slice_px=st.sampled_from([32, 256]),
)
@example(sides=[(0, 650)] * 3, rows=16, slice_px=32)  # its first band ends in the known rows
def test_features_that_are_handed_over_change_no_byte(network, sides, rows, slice_px):
    run, handover = Sweeper(network), Handover()
    at_once = run(PATCH, WHOLE).crack
    tops = range(96, 404, rows)
    boxes = [Box(top, x, top + rows + 32, y) for top, (x, y) in zip(tops, sides, strict=False)]
    boxes = [box.clipped(WHOLE) for box in boxes]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bands, "_SLICE_PX", slice_px)
        patch.setattr(sweeper, "_BAND_PX", 0)
        for box, handover.next_box in zip_longest(boxes, boxes[1:]):
            seen = box.grown(run.halo_px).snapped(32).clipped(WHOLE)
            found = run(ImageWindow(box=seen, rgb=RGB[seen.within(WHOLE)]), box, None, handover)
            assert np.array_equal(found.crack, at_once[box.within(WHOLE)])
            assert bool(handover.features[handover.next_box]) == bool(handover.next_box)


@settings(max_examples=20, deadline=None)
@given(rows=st.integers(5, 125), columns=st.integers(5, 162), strip_px=st.integers(1, 10**5))
def test_no_byte_of_the_squares_depends_on_the_shape(rows, columns, strip_px):
    found = squares(RGB[: 4 * rows, : 4 * columns], OPENCV._replace(strip_px=strip_px))
    inner = np.s_[: rows - 4, : columns - 4]
    assert np.array_equal(found[inner], squares(RGB[:, :648], OPENCV)[inner])


def test_torch_and_opencv_give_the_same_squares_of_any_colour(shipped):
    rgb = np.random.default_rng(0).integers(0, 256, (1024, 1024, 3), np.uint8)
    in_torch = squares(torch.from_numpy(rgb), Emulator(shipped.integers, CPU)._library)
    assert np.array_equal(in_torch, squares(rgb, OPENCV))


def test_the_gpu_s_steps_stay_on_their_device_and_read_nothing_back(network):
    """A CUDA graph can record no others. Meta tensors have no values to read."""
    pictures = torch.zeros(1, 64, 96, 3, dtype=torch.uint8, device="meta")
    crack, cells = Emulator(network, pictures.device)(pictures)
    assert crack.is_meta and (crack.shape, cells.shape) == ((1, 64, 96), (2, 4, 6))


def test_the_squares_are_the_network_s_own_but_for_rounding():
    steps = np.array([integers.DETAIL_STEP] * 16 + [integers.AROUND_STEP] * 4)
    exact = fast_unet.squares(torch.from_numpy(SCENES).permute(0, 3, 1, 2), torch.float32)
    exact = (exact.permute(0, 2, 3, 1).numpy() / steps).clip(-128, 127)
    errors = np.stack([squares(scene, OPENCV) for scene in SCENES]) - (exact + 128)
    assert np.abs(errors).mean((0, 1, 2)).max() < 0.5


def test_the_onnx_model_is_valid_and_its_largest_sums_are_exact():
    weight = np.full((2, 96, 3, 3), integers.LARGEST_WEIGHT, np.int8)
    weight[1] *= -1
    sums = weight.sum((1, 2, 3)) * 255
    kernel = integers.Kernel(weight, (5 - sums).astype(np.int32), np.array([2, -3], np.float32))
    model = onnx.load_from_string(onnx_model(kernel, 0, 128))
    assert model.SerializeToString() == onnx_model(kernel, 0, 128)
    onnx.checker.check_tensor(model.graph.initializer[2])
    assert np.array_equal(onnx.numpy_helper.to_array(model.graph.initializer[2]), weight)
    found = convolution(kernel, 0, 128)(np.full((3, 3, 96), 255, np.uint8))
    assert found.tolist() == [[[138, 113]]]


def disagreement(floats, whole):
    """Of their cracks' pixels, on scenes that neither has seen."""
    box, differing, cracked = Box(0, 0, *SCENES.shape[1:3]), 0, 0
    runs = Predictor(floats, CPU, torch.float32), Sweeper(whole)
    for scene in SCENES[6:]:
        exact, found = (run(ImageWindow(box=box, rgb=scene), box).crack > 127 for run in runs)
        differing, cracked = differing + (exact != found).sum(), cracked + exact.sum()
    return differing / cracked


def test_the_shipped_integers_find_the_pixels_of_the_shipped_weights(shipped):
    assert disagreement(shipped.network, shipped.integers) < 0.03


def test_a_network_with_a_dead_channel_is_rounded_and_stored(shipped, tmp_path):
    model = networks.load("fast-unet")
    model.network.encode8[0][1].weight.data[3] = 0
    whole = quantised(model.network, [torch.from_numpy(SCENES[:6])])
    networks.Model(model.network, model.description, whole).save(tmp_path / "m.safetensors")
    stored = networks.read(tmp_path / "m.safetensors").integers
    weights = [kernel.weight for kernels in stored.parts.values() for kernel in kernels]
    assert max(np.abs(each).max() for each in weights) == integers.LARGEST_WEIGHT
    assert disagreement(model.network, stored) < 0.05
