"""Where torch runs a network, and in what precision."""

import re

import torch

from geocrack.core.errors import GeocrackError, UsageError


def choose_devices(name: str = "auto") -> list[torch.device]:
    """`auto` takes every CUDA device, then MPS, then the CPU. One that is named must be there."""
    wanted = name.strip().lower()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        raise UsageError(f"--device {name}", "not a device", "Use auto, cpu, cuda, cuda:N or mps")
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if wanted == "auto":
        wanted = present[0].partition(":")[0]
    chosen = [torch.device(each) for each in present if wanted in (each, each.partition(":")[0])]
    if not chosen:
        cause = f"torch {torch.__version__} finds no such device here"
        remedy = f"Use --device {' or '.join(present)}, or install a build of torch for your GPU"
        raise GeocrackError(f"--device {name}", cause, remedy)
    return chosen


def fastest_precision(device: torch.device) -> torch.dtype:
    """Half precision where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type != "cpu":
        return torch.float16
    has_it = torch.cpu.get_capabilities().get("avx512_bf16")
    # The second heeds ONEDNN_MAX_CPU_ISA, with which a user can imitate or match an older CPU.
    is_allowed = has_it and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if is_allowed else torch.float32


def has_onednn(device: torch.device, precision: torch.dtype) -> bool:
    """Whether oneDNN's own x86 kernels can run a network."""
    is_x86 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))
    is_native = precision in (torch.float32, fastest_precision(device))
    return is_x86 and is_native and torch.backends.mkldnn.is_available()
