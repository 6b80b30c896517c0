"""Looking at a result's imagery by position on the ground: grey profiles, and pictures."""

import base64
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from pyproj import CRS

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.frame import transformer
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.results.files import Summary
from geocrack.results.imagery.opening import open_imagery
from geocrack.results.imagery.store import BASE_STEPS

_BACKGROUND_GREY = 228
_PICTURE_QUALITY = 82
_MOST_REMAP_ROWS = 32_000
"""OpenCV's `remap` takes fewer than 32,767 rows at once."""
_CACHED_TILES = 256
"""How many base tiles stay decoded, since a comparison looks at each several times."""
_SNAP_PX = 32
"""Profiles within the same squares of this side share one search for their tiles."""


class ResultImagery:
    """A result's stored imagery, addressed in the metres of a ground plane.

    It can be pickled, and needs neither the result's input nor its web page.
    """

    def __init__(self, folder: Path, summary: Summary, plane: GroundPlane, crs: CRS | None) -> None:
        """Open the imagery of the result in `folder`, whose layers are in `crs`."""
        self.store = open_imagery(folder, summary, crs)
        self._plane = plane
        self._base_steps = {source: self.store.base_step(source) for source in self.store.levels}
        sizes_mm = [
            step * summary["sources"][source].get("pixel_mm", 0)
            for source, step in self._base_steps.items()
        ]
        self.pixel_m = max(sizes_mm, default=0) / 1000
        """The largest pixel of the base levels, or 0 if there is no imagery."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cached_grey"}

    @property
    def is_missing(self) -> bool:
        """Whether the result had imagery of which some, or all, is no longer there."""
        return self.store.is_missing

    def is_copy_of(self, other: "ResultImagery") -> bool:
        """Return whether both results were made from the same image."""
        return self.store.is_copy_of(other.store)

    def profiles(self, xy: Floats, steps: Floats, multiples: Floats, closely: bool) -> Floats:
        """Return the grey levels at `multiples` of a step from each point, or NaN where unknown.

        `xy` and `steps` are (n, 2), in metres, and the result is (n, len(multiples)). `closely`
        reads full-size tiles, which a large input has only around its cracks.
        """
        grey = np.full((len(xy), len(multiples)), np.nan, np.float32)
        read_grey = self._grey if closely else self._cached_grey
        ends = np.hstack([xy, xy + steps]).reshape(-1, 2)
        for source, pixels in self._in_pixels_of_each_source(ends):
            level = self.store.levels[source].get(1 if closely else self._base_steps[source])
            if level is None:
                continue
            middles = pixels[::2]
            moves = pixels[1::2] - middles
            reach = np.abs(moves) * np.abs(multiples).max()
            for row, which in self._profiles_by_tile(level, middles - reach, middles + reach):
                if (image := read_grey(row)) is not None:
                    found = self._sample(row, image, middles[which], moves[which], multiples)
                    grey[which] = np.where(np.isnan(found), grey[which], found)
        return grey

    def crop(self, corners: Floats, size_px: tuple[int, int]) -> str | None:
        """Return `picture` as a JPEG data URL."""
        if (rgb := self.picture(corners, size_px)) is None:
            return None
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _PICTURE_QUALITY])[1]
        return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"

    def picture(self, corners: Floats, size_px: tuple[int, int]) -> Bytes | None:
        """Return a picture in RGB, or None if there is no imagery there.

        `corners` are its top left, top right and bottom left, and `size_px` its width and height.
        """
        canvas = np.full((size_px[1], size_px[0], 3), _BACKGROUND_GREY, np.uint8)
        for source, (origin, *ends) in self._in_pixels_of_each_source(corners):
            canvas_to_pixels = ((ends - origin) / np.array(size_px)[:, None]).T
            box = _box_around(np.array([origin, *ends, ends[0] + ends[1] - origin]))
            shows_more = np.linalg.norm(canvas_to_pixels, axis=0).min() < self._base_steps[source]
            for step, level in reversed(self.store.levels[source].items()):
                if step == self._base_steps[source] or (shows_more and step in BASE_STEPS):
                    for row in self.store.meeting(level, box):
                        self._paint(canvas, row, origin, canvas_to_pixels)
        return None if (canvas == _BACKGROUND_GREY).all() else canvas

    def _in_pixels_of_each_source(self, xy: Floats) -> Iterator[tuple[int, Floats]]:
        """Yield each source near some points, with the points in its pixels. The finest is last."""
        if not len(xy) or not self.store.levels:
            return
        in_layer = self._plane.xy_to_layer(xy)
        by_crs: dict[CRS | None, Floats] = {}
        for source in reversed(self.store.levels):
            frame = self.store.sources[source].frame
            if frame.crs not in by_crs:
                by_crs[frame.crs] = reproject(in_layer, self._plane.crs, frame.crs)
            yield source, frame.to_pixels(by_crs[frame.crs])

    def _profiles_by_tile(
        self, level: Ints, low: Floats, high: Floats
    ) -> Iterator[tuple[int, Ints]]:
        """Yield each tile of a level with the profiles that cross it, given their boxes."""
        tiles = self.store.meeting(level, _box_around(np.vstack([low, high])))
        if not len(tiles):
            return
        top, left, bottom, right = self.store.table[tiles, 2:6].T
        tree = shapely.STRtree(shapely.box(left, top, right, bottom))
        # Neighbouring profiles have nearly the same box, and a geometry for each would be slow.
        snapped = np.hstack([np.floor(low / _SNAP_PX), np.ceil(high / _SNAP_PX)]) * _SNAP_PX
        run_starts = np.flatnonzero(np.r_[True, (snapped[1:] != snapped[:-1]).any(axis=1)])
        runs = Runs(np.diff(run_starts, append=len(snapped)))
        inset = np.array([0.5, 0.5, -0.5, -0.5])  # so that a box does not meet what it only touches
        run, tile = tree.query(shapely.box(*(snapped[run_starts] + inset).T))
        order = np.argsort(tile, kind="stable")
        profiles, gathered = runs.gather(run[order])
        last_of_tile = np.flatnonzero(np.diff(tile[order], append=-1))
        groups = np.split(profiles, gathered.last[last_of_tile] + 1)
        yield from zip(tiles[tile[order][last_of_tile]].tolist(), groups, strict=False)

    @cached_property
    def _cached_grey(self) -> Callable[[int], Bytes | None]:
        return lru_cache(_CACHED_TILES)(self._grey)

    def _grey(self, row: int) -> Bytes | None:
        """Return a tile's grey levels, which are 0 on nodata and only there."""
        if not (decoded := self.store.read_tile(row, grey=True)):
            return None
        image, mask = decoded
        image = cv2.max(image, 1)
        return image if mask is None else image & mask

    def _sample(
        self, row: int, image: Bytes, middles: Floats, moves: Floats, multiples: Floats
    ) -> Floats:
        """Return profiles from one tile, with NaN off the tile and next to nodata."""
        _, step, box, is_masked = self.store.tile(row)
        starts = ((middles - (box.left, box.top)) / step).astype(np.float32)
        strides = (moves / step).astype(np.float32)
        x, y = starts.T[..., None] + strides.T[..., None] * np.float32(multiples)
        grey = _interpolate(image, x, y).astype(np.float32)
        height, width = box.shape
        is_unknown = (x < 0) | (y < 0) | (x >= width / step) | (y >= height / step)
        if is_masked:
            is_unknown |= _interpolate(cv2.compare(image, 0, cv2.CMP_EQ), x, y) > 0
        grey[is_unknown] = np.nan
        return grey

    def _paint(self, canvas: Bytes, row: int, origin: Floats, canvas_to_pixels: Floats) -> None:
        """Draw a tile on a canvas whose corner lies at `origin` in the input's pixels."""
        if not (decoded := self.store.read_tile(row)):
            return
        rgb, mask = decoded
        rgba = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
        if mask is not None:
            rgba[..., 3] = mask
        _, step, box, _ = self.store.tile(row)
        # Shrink it to the canvas's resolution first, or the warp would skip over thin cracks.
        stored_size = np.array(rgba.shape[1::-1])
        shrinking = min(step / np.linalg.norm(canvas_to_pixels, axis=0).min(), 1)
        size = np.ceil(stored_size * shrinking).astype(int)
        rgba = cv2.resize(rgba, size.tolist(), interpolation=cv2.INTER_AREA)
        # A rim of one pixel hides the seams between tiles.
        rgba = cv2.copyMakeBorder(rgba, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        scale = size / stored_size / step
        first_centre = origin + canvas_to_pixels.sum(axis=1) / 2
        shift = (first_centre - (box.left, box.top)) * scale + 0.5
        to_tile = canvas_to_pixels * scale[:, None]
        corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * rgba.shape[1::-1]
        whole = Box(0, 0, *canvas.shape[:2])
        part = _box_around(np.linalg.solve(to_tile, (corners - shift).T).T).clipped(whole)
        if not part.area_px:
            return
        warped = cv2.warpAffine(
            rgba,
            np.column_stack([to_tile, shift + to_tile @ (part.left, part.top)]),
            part.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        )
        is_opaque = (warped[..., 3] == 255).view(np.uint8)
        cv2.copyTo(cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB), is_opaque, canvas[part.within(whole)])


def reproject(xy: Floats, source: CRS | None, target: CRS | None) -> Floats:
    """Return (n, 2) points in another CRS, or as they are unless both systems are on Earth."""
    if source == target or not (is_on_earth(source) and is_on_earth(target)):
        return xy
    return np.column_stack(transformer(source, target).transform(*xy.T))


def _box_around(xy: Floats) -> Box:
    """Return the pixels around some points, or no pixels if a point is off the Earth."""
    x, y = xy.T
    edges = np.array([np.floor(y.min()), np.floor(x.min()), np.ceil(y.max()), np.ceil(x.max())])
    return Box(*map(int, edges)) if np.isfinite(edges).all() else Box(0, 0, 0, 0)


def _interpolate(image: Bytes, x: Floats, y: Floats) -> Bytes:
    """Return bilinear samples at places that are measured from the first pixel's corner."""
    parts = []
    for start in range(0, len(x), _MOST_REMAP_ROWS):
        rows = slice(start, start + _MOST_REMAP_ROWS)
        maps = x[rows] - 0.5, y[rows] - 0.5
        parts.append(cv2.remap(image, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
    return np.concatenate(parts)
