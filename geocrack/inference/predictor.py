"""A picture in, probabilities out."""

from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box, hull
from geocrack.core.pixels import CELL_PX, Bytes, Evidence, Flags, Handover, Patch
from geocrack.inference.devices import BAND_BYTES, fastest_precision, has_onednn
from geocrack.inference.fusing import for_inference, pack
from geocrack.inference.launching import Launcher, Outputs, Replayer
from geocrack.inference.layering import layers_of
from geocrack.inference.probabilities import Found, as_bytes, downloaded, from_logits, from_squares
from geocrack.inference.sweeping import sweep
from geocrack.inference.tiles import blended
from geocrack.networks import FastUNet, Logits, Network

_SMALLEST_PART_PX = 256
_BLENDED_PART_PX = 2304
"""Blending tiles takes 12 bytes a pixel."""
_BATCH_PX = {"cpu": 80_000, "mps": 80_000, "cuda": 1_000_000}
"""Of tiles."""
_SLICE_PX = 256
_BAND_COST_PX = 150_000
"""A band's many small steps take as long as this many pixels."""
_WIDTH_STEP_PX = 128
"""Bands have few widths, since oneDNN compiles each convolution for each."""
_FRAME_STEP_PX = 960
"""On CUDA there are few shapes too, since planning one takes as long as running it ten times."""


def halo_of(network: Network) -> int:
    """How far past a box the picture bears on what is found in it."""
    return network.REACH_PX if isinstance(network, FastUNet) else network.tile_px


def _bands(box: Box, wanted: Flags, most_px: int) -> list[Box]:
    """Bands of whole cells that hold all that are `wanted`, and as few others as pays.

    They are counted from the bottom, since the rows at the top may have been handed over.
    """
    box, bands = box.snapped(CELL_PX), list[Box]()
    for bottom in range(box.shape[0], 0, -_SLICE_PX):
        top = max(bottom - _SLICE_PX, 0)
        columns = np.flatnonzero(wanted[top // CELL_PX : bottom // CELL_PX].any(axis=0))
        if len(columns):
            left, right = int(columns[0]) * CELL_PX, int(columns[-1] + 1) * CELL_PX
            width_px = right - left + (left - right) % _WIDTH_STEP_PX
            left = min(left, box.shape[1] - width_px)
            piece = Box(top, left, bottom, left + width_px).shifted(*box[:2]).clipped(box)
            joined = hull([*bands[-1:], piece])
            apart_px = sum(band.area_px for band in (*bands[-1:], piece))
            if joined.area_px <= min(most_px, apart_px + _BAND_COST_PX):
                bands[-1:] = [joined]
            else:
                bands.append(piece)
    return bands[::-1]


def _framed(seen: Box, reach: Box) -> Box:
    """`seen` at a round size. It grows past `reach`, and so never where the raster ends first."""
    top, left, bottom, right = seen
    rows, columns = (-side % _FRAME_STEP_PX for side in seen.shape)
    if bottom >= reach.bottom:
        bottom += rows
    elif top <= reach.top:
        top -= rows
    if right >= reach.right:
        right += columns
    elif left <= reach.left:
        left -= columns
    return Box(top, left, bottom, right)


def _pixels(patch: Patch, box: Box, shrink: int) -> Bytes:
    """The last row and column of a raster go on to fill their cells."""
    if box.clipped(patch.box) == box:
        rgb = patch.rgb[box.within(patch.box)]
    else:
        last = Box(patch.box.bottom - 1, patch.box.right - 1, *box[2:])
        grown = hull([box, last])  # the box may lie wholly past the last pixel
        inside = grown.clipped(patch.box)
        top, left, bottom, right = np.abs(np.subtract(grown, inside)).tolist()
        rgb = patch.rgb[inside.within(patch.box)]
        rgb = cv2.copyMakeBorder(rgb, top, bottom, left, right, cv2.BORDER_REPLICATE)
        rgb = rgb[box.within(grown)]
    if shrink > 1:
        rgb = cv2.resize(rgb, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return rgb


class Predictor:
    """A network made ready for one device. Several threads may call it at once."""

    def __init__(
        self, network: Network, device: torch.device, precision: torch.dtype | None = None
    ) -> None:
        self.device = device
        self.precision = precision or fastest_precision(device)
        self.halo_px = halo_of(network)
        self._part_px = 1 << 20 if isinstance(network, FastUNet) else _BLENDED_PART_PX
        """The largest side run at once. It shrinks when the device runs out of memory."""
        self._network = for_inference(network, device, self.precision)
        packed, self._layers = has_onednn(device, self.precision), []
        self._replayer = Replayer(self._probabilities, device)
        self._launcher = None
        if device.type == "cuda":
            self._launcher = Launcher(device)
        elif isinstance(self._network, FastUNet):
            self._layers = layers_of(self._network, packed)
        elif packed:
            pack(self._network)
        self._has_cells = network.cells is not None

    def __call__(
        self, patch: Patch, box: Box, wanted: Flags | None = None, handover: Handover | None = None
    ) -> Evidence:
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
                for band, (pixels, kinds) in self._run(patch, part, own, handover or Handover()):
                    crack[band.within(box)] = pixels
                    cells[:, *band.reduced(CELL_PX).within(grid)] = kinds
            except RuntimeError as error:  # MPS and the CUDA runtime raise plain ones
                if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
                    raise
                if self._launcher:
                    self._launcher.in_turn(self._replayer.forget)
                waiting += self._halves(part)
        if patch.valid is not None:
            crack *= patch.valid[box.within(patch.box)].view(np.uint8)
        sealed, surface = cells if self._has_cells else (None, None)
        return Evidence(box=box, crack=crack, sealed=sealed, surface=surface)

    def _halves(self, part: Box) -> list[Box]:
        if max(part.shape) <= _SMALLEST_PART_PX:
            remedy = "Close other programs that use it, or add --device cpu"
            raise GeocrackError(f"--device {self.device}", "it is out of memory", remedy)
        side_px = -(-max(part.shape) // (2 * CELL_PX)) * CELL_PX
        self._part_px = min(self._part_px, max(side_px, _SMALLEST_PART_PX))
        return part.split(side_px)

    @torch.inference_mode()
    def _run(
        self, patch: Patch, box: Box, wanted: Flags, handover: Handover
    ) -> Iterator[tuple[Box, Found]]:
        """Parts of `box`, each with its bytes."""
        if not isinstance(self._network, FastUNet):
            yield box, self._launched(partial(self._blended, patch, box, self._network.tile_px))
            return
        stride_px = self._network.STRIDE_PX
        whole = patch.box.snapped(stride_px)
        bands = _bands(box, wanted, BAND_BYTES[self.device.type] // self.precision.itemsize)
        if self._layers:

            def pixels(part: Box, shrink: int) -> Tensor:
                return self._upload(_pixels(patch, part, shrink)[None])

            known = handover.features.get(box, {})
            handover.features = {handover.next_box: known}
            found = sweep(self._layers, pixels, bands, whole, known, handover.next_box)
            for band, (crack, cells) in zip(bands, found, strict=True):
                own, kinds = band.clipped(box), from_logits(cells[0]).cpu().numpy()
                yield own, (from_squares(crack[0])[own.within(band)], kinds)
        elif bands:
            own = hull(bands).clipped(box)
            seen = own.grown(self.halo_px).snapped(stride_px).clipped(whole)
            pinned = self._staged(_pixels(patch, seen, 1)[None])
            yield own, self._launched(partial(self._at_once, pinned, seen, own))

    def _launched(self, work: Callable[[], Outputs]) -> Found:
        return self._launcher(work) if self._launcher else downloaded(*work())

    def _blended(self, patch: Patch, box: Box, tile_px: int) -> Outputs:
        seen = box.snapped(CELL_PX).grown(self.halo_px).clipped(patch.box)
        rgb = patch.rgb[seen.within(patch.box)]
        batch_px = min(_BATCH_PX[self.device.type], self._part_px**2 // 4)
        return tuple(map(as_bytes, blended(self._logits, rgb, seen, box, tile_px, batch_px)))

    def _at_once(self, pinned: Tensor, seen: Box, box: Box) -> Outputs:
        """On CUDA, halos cost less than the many small steps that would spare them."""
        frame = _framed(seen, box.grown(self.halo_px))
        pictures = torch.zeros(1, *frame.shape, 3, dtype=torch.uint8, device=self.device)
        pictures[:, *seen.within(frame)] = pinned.to(self.device, non_blocking=True)
        crack, cells = self._replayer(pictures)
        rows, columns = box.reduced(CELL_PX).within(frame.reduced(CELL_PX))
        return crack[0][box.within(frame)], cells[:, rows, columns]

    def _probabilities(self, pictures: Tensor) -> Outputs:
        return tuple(from_logits(each[0]) for each in self._network(pictures.permute(0, 3, 1, 2)))

    def _logits(self, pictures: Bytes) -> Logits:
        return self._network(self._upload(pictures))

    def _staged(self, pictures: Bytes) -> Tensor:
        if self.device.type != "cuda":
            return torch.from_numpy(pictures if min(pictures.strides) >= 0 else pictures.copy())
        pinned = torch.empty(pictures.shape, dtype=torch.uint8, pin_memory=True)
        pinned.numpy()[:] = pictures
        return pinned

    def _upload(self, pictures: Bytes) -> Tensor:
        pixels = self._staged(pictures).to(self.device, non_blocking=self.device.type == "cuda")
        return pixels.permute(0, 3, 1, 2)
