"""A picture in, probabilities out, by torch."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import TILE_PX, Box, hull
from geocrack.core.pixels import CELL_PX, Bytes, Flags, Handover, ImageWindow, ProbabilityMap
from geocrack.inference.bands import bands_in, on_ground, pixels_in
from geocrack.inference.devices import fastest_precision, has_onednn
from geocrack.inference.emulating import Emulator
from geocrack.inference.fusing import for_inference, pack
from geocrack.inference.launching import Launcher, Outputs, Replayer
from geocrack.inference.probabilities import Found, as_bytes, downloaded, from_logits
from geocrack.inference.sliding_window import blended
from geocrack.networks import Logits, Network, Published, QuantisedUNet

_SMALLEST_PART_PX = 256
_PART_PX = {"cpu": 1024, "mps": 2560, "cuda": 1 << 20}
_BLENDED_PART_PX = TILE_PX + 96
"""Blending tiles takes 12 bytes a pixel. A default block and its halo fit in one part."""
_BATCH_PX = {"cpu": 80_000, "mps": 80_000, "cuda": 1_000_000}
"""Of tiles."""
_FRAME_STEP_PX = {"cpu": CELL_PX, "mps": CELL_PX, "cuda": 896}
"""On CUDA there are few shapes, since planning one takes as long as running it ten times."""


def halo_of(network: Network | QuantisedUNet) -> int:
    """How far past a box the picture bears on what is found in it."""
    return network.tile_px if isinstance(network, Published) else network.REACH_PX


def _framed(seen: Box, reach: Box, step_px: int) -> Box:
    """`seen` at a round size. It grows past `reach`, and so never where the raster ends first."""
    top, left, bottom, right = seen
    rows, columns = (-side % step_px for side in seen.shape)
    if bottom >= reach.bottom:
        bottom += rows
    elif top <= reach.top:
        top -= rows
    if right >= reach.right:
        right += columns
    elif left <= reach.left:
        left -= columns
    return Box(top, left, bottom, right)


class Predictor:
    """A network made ready for one device. Several threads may call it at once."""

    def __init__(
        self,
        network: Network | QuantisedUNet,
        device: torch.device,
        precision: torch.dtype | None = None,
    ) -> None:
        self.device = device
        self.precision = precision or fastest_precision(device)
        self.halo_px = halo_of(network)
        self._stride_px = 0 if isinstance(network, Published) else network.STRIDE_PX
        """Zero for a network that must see tiles."""
        self._part_px = _PART_PX[device.type] if self._stride_px else _BLENDED_PART_PX
        """The largest side run at once. It shrinks when the device runs out of memory."""
        self._probabilities: Callable[[Tensor], Outputs] = self._from_floats
        if isinstance(network, QuantisedUNet):
            self._probabilities, self._has_cells = Emulator(network, device), True
        else:
            self._network = for_inference(network, device, self.precision)
            if has_onednn(device, self.precision):
                pack(self._network)
            self._has_cells = network.cells is not None
        self._replayer = Replayer(self._probabilities, device)
        self._launcher = Launcher(device) if device.type == "cuda" else None

    def __call__(
        self,
        patch: ImageWindow,
        box: Box,
        wanted: Flags | None = None,
        handover: Handover | None = None,
    ) -> ProbabilityMap:
        """The evidence in `box`, whose top and left are multiples of `CELL_PX`.

        It does not depend on how a raster is cut if `patch` reaches `halo_px` past `box`, or to
        the raster's edge. It may be zero in the cells that are not `wanted`.
        """
        crack = np.zeros(box.shape, np.uint8)
        grid = box.reduced(CELL_PX)
        cells = np.zeros((2 * self._has_cells, *grid.shape), np.uint8)
        wanted = np.ones(grid.shape, bool) if wanted is None else wanted
        waiting = box.split(self._part_px)
        while waiting:
            part = waiting.pop()
            try:
                own = wanted[part.reduced(CELL_PX).within(grid)]
                for band, (pixels, kinds) in self._run(patch, part, own):
                    crack[band.within(box)] = pixels
                    cells[:, *band.reduced(CELL_PX).within(grid)] = kinds
            except RuntimeError as error:  # MPS and the CUDA runtime raise plain ones
                if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
                    raise
                if self._launcher:
                    self._launcher.in_turn(self._replayer.forget)
                waiting += self._halves(part)
        return on_ground(patch, box, crack, cells)

    def _halves(self, part: Box) -> list[Box]:
        if max(part.shape) <= _SMALLEST_PART_PX:
            remedy = "Close other programs that use it, or add --device cpu"
            raise GeocrackError(f"--device {self.device}", "it is out of memory", remedy)
        side_px = -(-max(part.shape) // (2 * CELL_PX)) * CELL_PX
        self._part_px = min(self._part_px, max(side_px, _SMALLEST_PART_PX))
        return part.split(side_px)

    @torch.inference_mode()
    def _run(self, patch: ImageWindow, box: Box, wanted: Flags) -> Iterator[tuple[Box, Found]]:
        """The part of `box` that is wanted, if any, with its bytes."""
        if not self._stride_px:
            yield box, self._launched(partial(self._blended, patch, box))
        elif bands := bands_in(box, wanted, 0):
            own, whole = hull(bands).clipped(box), patch.box.snapped(self._stride_px)
            seen = own.grown(self.halo_px).snapped(self._stride_px).clipped(whole)
            pinned = self._staged(pixels_in(patch, seen)[None])
            yield own, self._launched(partial(self._at_once, pinned, seen, own))

    def _launched(self, work: Callable[[], Outputs]) -> Found:
        return self._launcher(work) if self._launcher else downloaded(*work())

    def _blended(self, patch: ImageWindow, box: Box) -> Outputs:
        tile_px = self.halo_px
        seen = box.snapped(CELL_PX).grown(tile_px).clipped(patch.box)
        rgb = patch.rgb[seen.within(patch.box)]
        batch_px = min(_BATCH_PX[self.device.type], self._part_px**2 // 4)
        return tuple(map(as_bytes, blended(self._logits, rgb, seen, box, tile_px, batch_px)))

    def _at_once(self, pinned: Tensor, seen: Box, box: Box) -> Outputs:
        """On a GPU, halos cost less than the many small steps that would spare them."""
        frame = _framed(seen, box.grown(self.halo_px), _FRAME_STEP_PX[self.device.type])
        pictures = torch.zeros(1, *frame.shape, 3, dtype=torch.uint8, device=self.device)
        pictures[:, *seen.within(frame)] = self._sent(pinned)
        crack, cells = (self._replayer if self._launcher else self._probabilities)(pictures)
        rows, columns = box.reduced(CELL_PX).within(frame.reduced(CELL_PX))
        return crack[0][box.within(frame)], cells[:, rows, columns]

    def _from_floats(self, pictures: Tensor) -> Outputs:
        return tuple(from_logits(each[0]) for each in self._network(pictures.permute(0, 3, 1, 2)))

    def _logits(self, pictures: Bytes) -> Logits:
        return self._network(self._sent(self._staged(pictures)).permute(0, 3, 1, 2))

    def _staged(self, pictures: Bytes) -> Tensor:
        if self.device.type != "cuda":
            return torch.from_numpy(pictures if min(pictures.strides) >= 0 else pictures.copy())
        pinned = torch.empty(pictures.shape, dtype=torch.uint8, pin_memory=True)
        pinned.numpy()[:] = pictures
        return pinned

    def _sent(self, atomic_folder: Tensor) -> Tensor:
        """MPS may free the pixels before a copy that does not block has read them."""
        return atomic_folder.to(self.device, non_blocking=self.device.type == "cuda")
