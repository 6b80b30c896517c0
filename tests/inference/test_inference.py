import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from support.slabs import draw

from geocrack import GeocrackError, networks
from geocrack.core.grid import Box
from geocrack.core.pixels import ImageWindow
from geocrack.inference import machine, share_cores
from geocrack.inference import torch_backend as predictor
from geocrack.inference.bands import pixels_in
from geocrack.inference.devices import choose_devices
from geocrack.inference.launching import Launcher
from geocrack.inference.probabilities import download_sparse
from geocrack.inference.torch_backend import Predictor

CPU = torch.device("cpu")
RGB = draw(0, [2, 5, 20], shape=(500, 650))[0]
WHOLE = Box(0, 0, *RGB.shape[:2])
PATCH = ImageWindow(box=WHOLE, rgb=RGB)


@pytest.fixture(scope="module", params=[1, 2], ids=["one scale", "two scales"])
def network(request):
    """The shipped weights, as far as they go."""
    torch.manual_seed(0)
    network = networks.build("fast-unet", scales=request.param).eval()
    network.load_state_dict(networks.load("fast-unet").network.state_dict(), strict=False)
    return network


@pytest.fixture(scope="module")
def expected(network):
    """The plain network's probabilities, as bytes."""
    padded = np.pad(RGB, [(0, 12), (0, -650 % network.STRIDE_PX), (0, 0)], mode="edge")
    with torch.no_grad():
        logits = network(torch.from_numpy(padded)[None].permute(0, 3, 1, 2)).crack
    return logits.sigmoid()[0, 0, :500, :650].numpy() * 255


@settings(max_examples=10)
@given(top=st.integers(0, 30), left=st.integers(0, 39), side=st.integers(1, 300))
def test_the_tuned_path_gives_the_plain_network_s_answer_in_any_box(
    network, expected, top, left, side
):
    box = Box(top * 16, left * 16, top * 16 + side, left * 16 + side).clipped(WHOLE)
    seen = box.snapped(16).grown(network.REACH_PX).clipped(WHOLE)
    patch = ImageWindow(box=seen, rgb=RGB[seen.within(WHOLE)])
    found = Predictor(network, CPU, torch.float32)(patch, box).crack
    assert np.abs(found - expected[box.within(WHOLE)]).max() < 0.6


@pytest.mark.parametrize(
    "box", [Box(480, 640, 512, 672), Box(504, 0, 512, 64), Box(0, 656, 8, 672)]
)
def test_the_last_row_and_column_go_on_past_the_picture(box):
    padded = np.pad(RGB, [(0, 12), (0, 22), (0, 0)], mode="edge")
    assert np.array_equal(pixels_in(PATCH, box), padded[box.within(WHOLE)])


@pytest.mark.parametrize("packed", [True, False], ids=["on x86", "as on a GPU"])
def test_a_larger_frame_and_unwanted_cells_change_no_answer(network, expected, packed, monkeypatch):
    monkeypatch.setitem(predictor._FRAME_STEP_PX, "cpu", 320)
    if not packed:
        monkeypatch.setattr(predictor, "has_onednn", lambda *_: False)
    run = Predictor(network, CPU, torch.float32)
    for box in (Box(304, 336, 500, 650), Box(16, 0, 99, 130), Box(224, 288, 232, 368)):
        wanted = np.zeros(WHOLE.reduced(16).shape, bool)
        wanted[box.reduced(16).within(WHOLE)] = True
        assert np.abs(run(PATCH, WHOLE, wanted).crack - expected)[box.within(WHOLE)].max() < 0.6


@pytest.mark.parametrize("corner", [(304, 320), (320, 304)])
def test_no_output_depends_on_a_pixel_beyond_the_halo(network, corner):
    core, whole = Box(0, 0, 16, 16).shifted(*corner), Box(0, 0, 640, 640)
    ground = np.tile(RGB, (2, 1, 1))[:640, :640]

    def answer(kept_px):
        rgb, kept = 255 - ground, core.grown(kept_px).within(whole)
        rgb[kept] = ground[kept]
        with torch.no_grad():
            return network(torch.from_numpy(rgb)[None].permute(0, 3, 1, 2)).crack[0, 0]

    near, halo, far = (answer(px)[core.within(whole)] for px in (64, network.REACH_PX, 304))
    assert torch.equal(halo, far) and not torch.equal(near, far)


def test_a_block_with_its_halo_gives_the_bytes_of_the_whole_picture(network):
    whole, run = Box(0, 0, 1000, 1300), Predictor(network, CPU)
    rgb = np.tile(RGB, (2, 2, 1))
    at_once = run(ImageWindow(box=whole, rgb=rgb), whole).crack
    for box in (Box(336, 464, 560, 816), Box(320, 640, 1000, 1300)):
        seen = box.grown(run.halo_px).clipped(whole)
        found = run(ImageWindow(box=seen, rgb=rgb[seen.within(whole)]), box).crack
        assert np.array_equal(found, at_once[box.within(whole)])


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_half_precision_finds_the_same_pixels(network, expected, precision):
    box = Box(48, 48, 128, 128)
    found = Predictor(network, CPU, precision)(PATCH, box).crack > 127
    exact = expected[box.within(WHOLE)] > 127
    assert (found != exact).sum() < 0.03 * exact.sum()


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError, RuntimeError("MPS backend out of memory")]
)
def test_running_out_of_memory_shrinks_the_part_and_goes_on(network, expected, error, monkeypatch):
    run = Predictor._run

    def small_device(self, patch, box, *rest):
        if max(box.shape) > 300:
            raise error
        return run(self, patch, box, *rest)

    monkeypatch.setattr(Predictor, "_run", small_device)
    assert np.abs(Predictor(network, CPU, torch.float32)(PATCH, WHOLE).crack - expected).max() < 0.6


def test_a_launcher_queues_on_one_thread_and_keeps_each_caller_s_output(monkeypatch):
    for name in ("Stream", "Event", "stream", "device"):
        monkeypatch.setattr(torch.cuda, name, mock.MagicMock())
    launcher, reused, threads = Launcher(CPU), torch.zeros(9, dtype=torch.uint8), set()

    def work(number):
        threads.add(threading.get_ident())
        return reused.fill_(number), reused[:1]  # as a graph overwrites its outputs

    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(lambda number: launcher(partial(work, number)), range(20)))
    assert [crack.tolist() for crack, _ in found] == [[number] * 9 for number in range(20)]
    assert len(threads) == 1


def test_the_cells_of_a_box_are_the_plain_network_s(network):
    rgb, box = RGB[:480, :640].copy(), Box(64, 96, 400, 500)
    rgb[200:300, 200:400] = np.random.default_rng(0).integers(0, 160, (100, 200, 3)) * (0, 1, 0)
    with torch.no_grad():
        cells = network(torch.from_numpy(rgb)[None].permute(0, 3, 1, 2)).cells[0].sigmoid() * 255
    found = Predictor(network, CPU, torch.float32)(
        ImageWindow(box=Box(0, 0, 480, 640), rgb=rgb), box
    )
    expected = cells.numpy()[:, *box.reduced(16).within(WHOLE)]
    assert np.ptp(found.surface) > 50
    assert np.abs(np.stack([found.sealed, found.surface]) - expected).max() < 0.6


def test_a_sparse_download_loses_nothing(expected):
    values = expected.astype(np.uint8)
    assert np.array_equal(download_sparse(torch.from_numpy(values)), values)


@pytest.mark.parametrize(
    ("gpus", "mps", "name", "chosen"),
    [
        (2, True, "auto", ["cuda:0", "cuda:1"]),
        (2, False, "CUDA:1", ["cuda:1"]),
        (0, True, "auto", ["mps"]),
        (0, False, "auto", ["cpu"]),
        (1, True, "cpu", ["cpu"]),
    ],
)
def test_the_choice_of_device(monkeypatch, gpus, mps, name, chosen):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert list(map(str, choose_devices(name))) == chosen


@pytest.mark.parametrize(
    ("device", "precision", "cores", "side_px", "shares"),
    [
        ("cpu", "int8", 2, 3200, (2, 1)),
        ("cpu", "int8", 12, 3200, (6, 2)),
        ("cpu", "bfloat16", 64, 3200, (3, 21)),
        ("cpu", "bfloat16", 8, 1376, (5, 2)),
        ("cpu", "bfloat16", 2, 8544, (1, 2)),
        ("cpu", "float32", 8, 3200, (2, 4)),
        ("cuda", "int8", 16, 3200, (16, 1)),
    ],
)
def test_cores_share_blocks_once_memory_is_full(device, precision, cores, side_px, shares):
    assert share_cores(device, precision, cores, side_px) == shares


@pytest.mark.parametrize(
    ("build", "has_driver", "asks"),
    [
        ({"cuda": None, "hip": None}, True, False),
        ({"cuda": "13.0", "hip": None}, False, False),
        ({"cuda": "13.0", "hip": None}, True, True),
        ({"cuda": None, "hip": "7.0"}, False, True),
    ],
)
def test_torch_is_asked_for_a_gpu_only_where_it_could_use_one(build, has_driver, asks, monkeypatch):
    assert build.keys() <= vars(torch.version).keys()
    driver = mock.Mock(side_effect=None if has_driver else OSError)
    monkeypatch.setattr(machine, "sys", SimpleNamespace(modules={}, platform="linux"))
    monkeypatch.setattr(machine, "runpy", SimpleNamespace(run_path=lambda _: build))
    monkeypatch.setattr(machine, "ctypes", SimpleNamespace(CDLL=driver))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert machine.device_kind("auto") == ("cuda" if asks else "cpu")
    assert machine.device_kind("CUDA:0") == "cuda"


def test_a_damaged_or_foreign_model_is_a_clear_error(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(networks.locate("fast-unet").read_bytes()[:50_000])
    save_file({"weight": torch.zeros(3)}, tmp_path / "foreign.safetensors")
    torch.save({"weight": torch.zeros(3)}, tmp_path / "pickled.pt")
    networks.load("fast-unet").save(flipped := tmp_path / "flipped.safetensors")
    content = bytearray(flipped.read_bytes())
    content[-4000] ^= 1
    flipped.write_bytes(content)
    content = networks.locate("fast-unet").read_bytes()
    (tmp_path / "renamed.safetensors").write_bytes(content.replace(b"s.glance", b"s.glancf"))
    (tmp_path / "retyped.safetensors").write_bytes(content.replace(b'"I32"', b'"U32"', 1))
    huge = {"name": "x", "network": "unet", "options": {"width": 10**6}, "format_version": 1}
    tensors = load_file(networks.locate("fast-unet"))
    save_file(tensors, tmp_path / "huge.safetensors", {"geocrack": json.dumps(huge)})
    for path in tmp_path.iterdir():
        with pytest.raises(GeocrackError, match=f"{path.name}: not a geocrack model"):
            networks.load(path)


def test_a_model_of_format_version_1_opens_with_one_scale(tmp_path):
    old = networks.build("fast-unet", scales=1).eval()
    stored = {"name": "mine", "network": "fast-unet", "options": {}, "format_version": 1}
    save_file(old.state_dict(), tmp_path / "old.safetensors", {"geocrack": json.dumps(stored)})
    networks.load(tmp_path / "old.safetensors").save(tmp_path / "again.safetensors")
    rgb = torch.from_numpy(RGB[:96, :112]).permute(2, 0, 1)[None]
    for name in ("old", "again"):
        opened = networks.load(tmp_path / f"{name}.safetensors").network
        assert opened.REACH_PX == 128
        assert torch.allclose(opened(rgb).crack, old(rgb).crack, atol=0.01)
