"""A GPU is used only if it works. Here torch lists one that it cannot use."""

import pytest
import torch
from support.slabs import draw, save

import geocrack
from geocrack.inference import choose_devices

has_gpu = torch.cuda.is_available()


@pytest.fixture
def unusable_gpu(monkeypatch):
    if has_gpu:
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


@pytest.fixture
def image(tmp_path):
    return save(tmp_path / "slab.tif", draw(0, [2, 5, 20], shape=(500, 650))[0])


def test_auto_goes_on_with_the_cpu_and_says_so(unusable_gpu, image, tmp_path):
    summary = geocrack.segment(image, tmp_path / "out").summary
    assert summary["settings"]["device"] == "cpu"
    assert summary["totals"]["cracks"] == 3
    assert any("cuda:0 cannot be used" in notice for notice in summary["notices"])


def test_a_gpu_that_was_asked_for_must_work(unusable_gpu):
    with pytest.raises(geocrack.GeocrackError, match="failed on a trial tile"):
        choose_devices("CUDA:0")


@pytest.mark.skipif(has_gpu, reason="auto means the GPU")
def test_auto_means_the_cpu_on_a_mac(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_devices("auto") == (("cpu",), ())


@pytest.mark.parametrize("name", ["gpu", "cuda:x", "cuda:99"])
def test_an_unknown_device_is_named_in_the_error(name):
    with pytest.raises(geocrack.GeocrackError, match=f"--device {name}"):
        choose_devices(name)


@pytest.mark.skipif(not has_gpu, reason="needs a CUDA device")
@pytest.mark.parametrize("model", ["fast-unet", "cascade-lite"])
def test_a_gpu_finds_the_cpu_s_cracks(image, tmp_path, model):
    cpu, gpu = (
        geocrack.segment(image, tmp_path / device, model=model, device=device).summary
        for device in ("cpu", "cuda")
    )
    assert gpu["settings"]["device"] == "cuda"
    assert gpu["totals"]["length_px"] == pytest.approx(cpu["totals"]["length_px"], rel=0.005)
