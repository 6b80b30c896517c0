"""Runs any network's float weights with eager torch, on a GPU or a CPU. Both take the same path."""

import threading
from contextlib import nullcontext
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import TILE_PX, Box
from geocrack.core.pixels import CELL_PLANES, CELL_PX, Bytes, ImageWindow, ProbabilityMap
from geocrack.inference.fusing import for_inference
from geocrack.inference.preprocess import padded_pixels
from geocrack.inference.sliding_window import blended
from geocrack.networks import Logits, Network, Published

_LARGEST_PASS_PX = TILE_PX + 256
"""A default tile and its halo go through the network at once. Larger ones are split, for memory."""
_FAST_UNET_CPU_PASS_PX = 1024
"""On a CPU, fast-unet's float features must fit into the run's 1.5 GB."""
_SMALLEST_PASS_PX = 256
_CUDA_BATCH_PX = 1_000_000
_OTHER_BATCH_PX = 80_000
"""The pixels in one batch of a sliding window. Both were chosen by judgement."""

_OUT_OF_MEMORY_SIGNS = (
    "out of memory",  # torch's allocators, and the CUDA and MPS runtimes
    "_ALLOC_FAILED",  # cuDNN 8 and cuBLAS
    "_ALLOCATION_FAILED",  # cuDNN 9
    "_STATUS_NOT_INITIALIZED",  # either, with no room for its handle
    "unable to find an engine",  # torch, with no room for any of cuDNN's workspaces
    "Unable to find a valid cuDNN algorithm",
)


def halo_of(network: Network) -> int:
    """Return how far past a box the image can affect what a network finds in it."""
    return network.tile_px if isinstance(network, Published) else network.REACH_PX


def fastest_precision(device: torch.device) -> torch.dtype:
    """Return half precision where the hardware has it. Emulated, it is slower than float32."""
    if device.type != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether torch or a library under it has run out of a device's memory."""
    is_plain = isinstance(error, torch.OutOfMemoryError)
    return is_plain or any(sign in str(error) for sign in _OUT_OF_MEMORY_SIGNS)


def first_line(error: BaseException) -> str:
    """Return the cause in one of torch's errors, without its advice on debugging."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


class TorchBackend:
    """A network, ready to run on one device. Several threads may call it at once."""

    def __init__(
        self, network: Network, device: torch.device, precision: torch.dtype | None = None
    ) -> None:
        self.device = device
        self.precision = precision or fastest_precision(device)
        self.halo_px = halo_of(network)
        self._original = network
        self._network = for_inference(network, device, self.precision)
        is_cpu = device.type == "cpu"
        self._turn = nullcontext() if is_cpu else threading.Lock()
        is_fast_unet = not isinstance(network, Published)
        self._pass_px = _FAST_UNET_CPU_PASS_PX if is_cpu and is_fast_unet else _LARGEST_PASS_PX
        """The largest side that is run at once. It shrinks when the device runs out of memory."""

    def __call__(self, window: ImageWindow, box: Box) -> ProbabilityMap:
        """Return the probabilities in `box`, whose top and left are multiples of `CELL_PX`.

        `window` must reach `halo_px` past `box`, or to the raster's edge. If the device runs out
        of memory, the box is run in smaller parts.
        """
        grid = box.reduced(CELL_PX)
        crack = np.empty(box.shape, np.uint8)
        cells = np.empty((len(CELL_PLANES), *grid.shape), np.uint8)
        waiting = box.split(self._pass_px)
        while waiting:
            part = waiting.pop()
            try:
                part_crack, part_cells = self._run_until_finite(window, part)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    waiting += self._quartered(part)
                    continue
                if self.device.type == "cpu":  # then it is a bug
                    raise
                raise self._failure(f"it failed during the run ({first_line(error)})") from error
            crack[part.within(box)] = part_crack
            cells = cells[: len(part_cells)]
            cells[:, *part.reduced(CELL_PX).within(grid)] = part_cells
        return ProbabilityMap.of_valid_pixels(window, box, crack, cells)

    @torch.inference_mode()
    def run_once(self, window: ImageWindow, box: Box) -> tuple[Bytes, Bytes]:
        """Return the probabilities of the pixels and the cells of `box`, with no second attempt.

        Raises FloatingPointError if a logit is not finite, since NaN would round to "no crack".
        """
        with self._turn:
            if isinstance(self._network, Published):
                crack, cells = self._in_sliding_window(window, box)
            else:
                crack, cells = self._in_one_pass(window, box)
            return as_bytes(crack), as_bytes(cells)

    def _run_until_finite(self, window: ImageWindow, box: Box) -> tuple[Bytes, Bytes]:
        """Run a box, and again in float32 if half precision overflows."""
        try:
            return self.run_once(window, box)
        except FloatingPointError as error:
            if self.precision == torch.float32:
                remedy = "Use another --device or another --model"
                raise GeocrackError(f"--device {self.device}", str(error), remedy) from error
        return self._in_float32._run_until_finite(window, box)

    @cached_property
    def _in_float32(self) -> "TorchBackend":
        return TorchBackend(self._original, self.device, torch.float32)

    def _in_one_pass(self, window: ImageWindow, box: Box) -> tuple[Tensor, Tensor]:
        with_halo = box.grown(self.halo_px).clipped(window.box).snapped(self._network.STRIDE_PX)
        logits = self._logits(padded_pixels(window, with_halo)[None])
        crack = logits.crack[0, 0][box.within(with_halo)]
        cells = logits.cells[0, :, *box.reduced(CELL_PX).within(with_halo.reduced(CELL_PX))]
        return crack.float().sigmoid(), cells.float().sigmoid()

    def _in_sliding_window(self, window: ImageWindow, box: Box) -> tuple[Tensor, Tensor]:
        tile_px = self.halo_px
        with_halo = window.part(box.snapped(CELL_PX).grown(tile_px))
        batch_px = _CUDA_BATCH_PX if self.device.type == "cuda" else _OTHER_BATCH_PX
        batch_px = min(batch_px, self._pass_px**2 // 4)
        return blended(self._logits, with_halo, box, tile_px, batch_px)

    def _logits(self, images: Bytes) -> Logits:
        """Run the network on (N, H, W, 3) bytes."""
        on_device = torch.from_numpy(images.copy()).to(self.device)
        logits = self._network(on_device.permute(0, 3, 1, 2))
        if not all(head.sum(dtype=torch.float32).isfinite() for head in logits):
            raise FloatingPointError("the network gave values that are not numbers")
        return logits

    def _quartered(self, box: Box) -> list[Box]:
        """Split a box that did not fit into memory, and keep later ones as small."""
        if max(box.shape) <= _SMALLEST_PASS_PX:
            raise self._failure("it is out of memory")
        side_px = max(box.reduced(2 * CELL_PX).shape) * CELL_PX
        self._pass_px = min(self._pass_px, max(side_px, _SMALLEST_PASS_PX))
        return box.split(side_px)

    def _failure(self, cause: str) -> GeocrackError:
        remedy = "Close other programs that use the GPU, or run again with --device cpu"
        return GeocrackError(f"--device {self.device}", cause, remedy)


def as_bytes(probability: Tensor) -> Bytes:
    """Round probabilities, in place, to the bytes of a `ProbabilityMap`."""
    return probability.mul_(255).add_(0.5).to(torch.uint8).cpu().numpy()
