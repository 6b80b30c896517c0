"""Pictures of parts of a result, from the imagery of its own map, so the source may have moved."""

import base64
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from geocrack.core.pixels import Bytes, Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.frame import transformer
from geocrack.geo.plane import GroundPlane
from geocrack.geo.shortcut import in_cells
from geocrack.results.imagery.store import Tiles

_BLANK = 228
_STEPS = (1, 2, 4)
"""The reductions at which a crack still shows."""
_ROWS = 32_000
"""The most that OpenCV remaps at once."""
_KEPT = 256
"""Reduced tiles that stay decoded, since a comparison looks at each several times."""
_CELL_PX, _INSET = 32, (0.5, 0.5, -0.5, -0.5)
_Levels = dict[int, tuple[Ints, Ints]]
"""By picture: some of its tiles, and the top, left, bottom and right of them all."""


class Imagery:
    def __init__(
        self,
        folder: Path,
        sources: list[dict[str, Any]],
        plane: GroundPlane,
        crs: CRS | None = None,
    ) -> None:
        """`crs` is that of the result's layers, if it is not the plane's."""
        self._sources, self._plane, self._crs = sources, plane, crs or plane.crs
        self.tiles = Tiles(folder)
        self._kept_grey = lru_cache(_KEPT)(self.tiles.grey)

    def crop(self, corners: Floats, size_px: tuple[int, int]) -> str | None:
        """A JPEG as a data URL, given its top left, top right and bottom left on the plane."""
        canvas = np.full((size_px[1], size_px[0], 3), _BLANK, np.uint8)
        view, step, *boxes = self.tiles.table.T
        for index in np.unique(view)[::-1]:  # the finest picture is the first, and goes on top
            with suppress(CRSError):  # one of several pictures, in a CRS that has only a name
                origin, *ends = self._to_pixels(self._to_map(corners, index), index)
                steps = ((ends - origin) / np.array(size_px)[:, None]).T
                reach = np.array([origin, *ends, ends[0] + ends[1] - origin])
                meets = _meets(boxes, _bounds(reach))
                tiles = np.flatnonzero(meets & (view == index) & (step <= _STEPS[-1]))
                for tile in tiles[np.argsort(-step[tiles], kind="stable")]:
                    self._paint(canvas, tile, origin, steps)
        if (canvas == _BLANK).all():
            return None
        jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 82])[1]
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"

    @cached_property
    def pixel_m(self) -> float:
        """The largest pixel of the tiles that `profiles` reads. 0 if there are none."""
        sizes_mm = [
            self._sources[view].get("pixel_mm", 0) * self.tiles.table[tiles[0], 1]
            for view, (tiles, _) in self._whole.items()
        ]
        return float(max(sizes_mm, default=0)) / 1000

    def profiles(self, xy: Floats, steps: Floats, multiples: Floats, closely: bool) -> Floats:
        """The grey levels at multiples of a step from each point on the plane, or NaN.

        `closely` reads full-size tiles, which a large picture has only around its cracks.
        """
        grey = np.full((len(xy), len(multiples)), np.nan, np.float32)
        on_map: dict[str, tuple[Floats, Floats]] = {}
        for view, (tiles, bounds) in reversed((self._close if closely else self._whole).items()):
            with suppress(CRSError):
                if (crs := self._sources[view]["crs"]) not in on_map:
                    both = self._to_map(np.hstack([xy, xy + steps]).reshape(-1, 2), view)
                    on_map[crs] = both, shapely.get_coordinates(shapely.box(*_bounds(both)))
                both, around = on_map[crs]
                if not _meets(bounds, _bounds(self._to_pixels(around, view))):
                    continue
                both = self._to_pixels(both, view)
                middles, moves = both[::2], both[1::2] - both[::2]
                reach = np.abs(moves) * np.abs(multiples).max()
                for tile, rows in self._under(tiles, middles - reach, middles + reach).items():
                    image = self.tiles.grey(tile) if closely else self._kept_grey(tile)
                    if image is not None:
                        found = self._grey_at(tile, image, middles[rows], moves[rows], multiples)
                        grey[rows] = np.where(np.isnan(found), grey[rows], found)
        return grey

    @cached_property
    def _whole(self) -> _Levels:
        """The finest level that covers more than the cracks."""
        return self._widest(_STEPS)

    @cached_property
    def _close(self) -> _Levels:
        return self._widest(_STEPS[:1])

    def _widest(self, steps: tuple[int, ...]) -> _Levels:
        view, step, top, left, bottom, right = (table := self.tiles.table).T
        areas = (bottom - top) * (right - left).astype(float)
        found: _Levels = {}
        for index, rows in pd.Series(view).groupby(view).indices.items():
            levels = [rows[step[rows] == each] for each in steps]
            if len(tiles := max(levels, key=lambda level: areas[level].sum())):
                found[index] = tiles, np.r_[table[tiles, 2:4].min(0), table[tiles, 4:].max(0)]
        return found

    def _under(self, tiles: Ints, low: Floats, high: Floats) -> dict[int, Ints]:
        """For each of some tiles, the boxes that meet it, given their corners in pixels."""
        tiles = tiles[_meets(self.tiles.table[tiles, 2:].T, _bounds(np.vstack([low, high])))]
        top, left, bottom, right = self.tiles.table[tiles, 2:].T
        tree = shapely.STRtree(shapely.box(left, top, right, bottom))
        # Most boxes are alike but for a few pixels, and each would cost a geometry.
        cells = np.hstack([np.floor(low / _CELL_PX), np.ceil(high / _CELL_PX)])
        starts = np.flatnonzero(np.r_[True, (cells[1:] != cells[:-1]).any(axis=1)])
        group, tile = tree.query(shapely.box(*(cells[starts] * _CELL_PX + _INSET).T))
        order = np.argsort(tile, kind="stable")
        group, tile = group[order], tile[order]
        rows, taken = Runs(np.diff(starts, append=len(cells))).gather(group)
        lasts = np.flatnonzero(np.diff(tile, append=-1))
        parts = np.split(rows, taken.last[lasts] + 1)
        return dict(zip(tiles[tile[lasts]].tolist(), parts, strict=False))

    def _grey_at(
        self, tile: int, image: Bytes, middles: Floats, moves: Floats, multiples: Floats
    ) -> Floats:
        _, step, top, left, bottom, right = self.tiles.table[tile].tolist()
        starts = ((middles - (left, top)) / step).astype(np.float32).T[..., None]
        x, y = starts + (moves / step).astype(np.float32).T[..., None] * np.float32(multiples)
        grey = _sampled(image, x, y).astype(np.float32)
        is_off = (x < 0) | (y < 0) | (x >= (right - left) / step) | (y >= (bottom - top) / step)
        if self.tiles.is_masked[tile]:
            is_off |= _sampled(cv2.compare(image, 0, cv2.CMP_EQ), x, y) > 0
        grey[is_off] = np.nan
        return grey

    def _to_map(self, xy: Floats, index: int) -> Floats:
        """In a picture's own CRS."""
        name, xy = self._sources[index]["crs"], in_cells(self._plane.xy_to_layer, xy)
        crs = self._crs if name == self._sources[0]["crs"] else CRS(name)
        if crs != self._plane.crs:
            xy = np.column_stack(transformer(self._plane.crs, crs).transform(*xy.T))
        return xy

    def _to_pixels(self, xy: Floats, index: int) -> Floats:
        matrix = np.reshape(self._sources[index]["transform"], (2, 3))
        return (xy - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T

    def _paint(self, canvas: Bytes, tile: int, origin: Floats, steps: Floats) -> None:
        """`steps` is the matrix from a step on the canvas to one in the picture."""
        if (image := self.tiles.colour(tile)) is None:
            return
        ground = self.tiles.ground(tile)
        image = np.dstack([image, np.full_like(image[..., 0], 255) if ground is None else ground])
        _, step, top, left, _, _ = self.tiles.table[tile]
        stored = np.array(image.shape[1::-1])
        size = np.ceil(stored * min(step / np.linalg.norm(steps, axis=0).min(), 1)).astype(int)
        image = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
        scale = size / stored / step
        # With a rim of one pixel, so that no seam shows between tiles.
        shift = (origin + steps.sum(axis=1) / 2 - (left, top)) * scale + 0.5
        warped = cv2.warpAffine(
            cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE),
            np.column_stack([steps * scale[:, None], shift]),
            canvas.shape[1::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        np.copyto(canvas, warped[..., :3], where=warped[..., 3:] == 255)


def _bounds(xy: Floats) -> Floats:
    """Left, top, right and bottom."""
    return np.array([extreme(axis) for extreme in (np.min, np.max) for axis in xy.T])


def _meets(boxes: Ints | list[Ints], bounds: Floats) -> Flags:
    (top, left, bottom, right), (west, north, east, south) = boxes, bounds
    return (left < east) & (right > west) & (top < south) & (bottom > north)


def _sampled(image: Bytes, x: Floats, y: Floats) -> Bytes:
    """At places that are measured from the corner of the first pixel."""
    parts = [(x[at : at + _ROWS] - 0.5, y[at : at + _ROWS] - 0.5) for at in range(0, len(x), _ROWS)]
    how = cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    return np.concatenate([cv2.remap(image, *xy, *how) for xy in parts])
