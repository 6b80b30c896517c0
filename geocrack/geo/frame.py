"""Where an image's pixels lie, and how large they are on the ground."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from affine import Affine
from numpy.typing import ArrayLike
from pyproj import CRS, Transformer

from geocrack.core.pixels import Floats

Matrix = tuple[tuple[float, float], tuple[float, float]]

UNPLACED = Affine(1, 0, 0, 0, -1, 0)
"""(column, -row), where QGIS draws an image that has no georeference."""
UPRIGHT: Matrix = ((1.0, 0.0), (0.0, -1.0))
IDENTITY: Matrix = ((1.0, 0.0), (0.0, 1.0))

_NODES = 33
"""The points along each side of an image at which the pixel's size is worked out exactly."""


@dataclass(frozen=True, kw_only=True)
class Frame:
    """The link between an image's pixels, its map coordinates and true ground metres.

    Scale comes from `step_m` if that is set, and otherwise from the ellipsoid of a CRS that is on
    Earth. With neither, there is no scale: map units are never assumed to be metres.
    """

    shape: tuple[int, int]
    """Rows and columns."""
    transform: Affine = UNPLACED
    """From pixel coordinates to `crs`."""
    crs: CRS | None = None
    step_m: Matrix | None = None
    """Metres right and up (rows) for a step in x and in y (columns), where that is constant."""
    stretch: Matrix = IDENTITY
    """From metres in the image's plane to metres along a surface that slopes out of it."""
    upright: Matrix = UPRIGHT
    """From steps in the stored pixels to right and up, by a photo's EXIF orientation."""
    scale_source: str = "none"
    """Where the scale came from, such as "--gsd" or "flight height"."""
    scale_error: float = 0.0
    """A relative 90% bound on the scale."""
    approximate: bool = False
    """Whether the place on the map is only as good as a drone's GPS and compass."""

    @cached_property
    def on_earth(self) -> bool:
        """Whether its CRS places it on Earth."""
        return self.crs is not None and (self.crs.is_geographic or self.crs.is_projected)

    @property
    def scaled(self) -> bool:
        """Whether the size of a pixel on the ground is known."""
        return self.step_m is not None or self.on_earth

    @property
    def to_upright(self) -> Floats:
        """`upright` as an array."""
        return np.array(self.upright)

    @cached_property
    def pixel_mm(self) -> float | None:
        """The side of a square with the ground area of the central pixel."""
        if not self.scaled:
            return None
        return float(np.sqrt(abs(np.linalg.det(self.central_step_m))) * 1000)

    @property
    def central_step_m(self) -> Floats:
        """`jacobian_m` at the image's centre."""
        return self.jacobian_m([[self.shape[1] / 2, self.shape[0] / 2]])[0]

    def to_map(self, xy: ArrayLike) -> Floats:
        """(n, 2) pixel coordinates as map coordinates."""
        return _apply(self.transform, xy)

    def to_pixels(self, xy: ArrayLike) -> Floats:
        """(n, 2) map coordinates as pixel coordinates."""
        return _apply(~self.transform, xy)

    def jacobian_m(self, xy: ArrayLike) -> Floats:
        """Ground metres for a step of one pixel at each of (n, 2) points, or NaN with no scale.

        In the (n, 2, 2) result, rows are east and north (right and up, off the map), and columns
        are steps in x and in y.
        """
        points = np.asarray(xy, dtype=np.float64).reshape(-1, 2)
        if self.step_m is None and self.on_earth:
            return _interpolate(self._lattice, points / self.shape[::-1] * (_NODES - 1))
        step_m = np.array(self.stretch) @ np.array(self.step_m or np.full((2, 2), np.nan))
        return np.tile(step_m, (len(points), 1, 1))

    @cached_property
    def _lattice(self) -> Floats:
        """`jacobian_m` on a fixed lattice, so that no length depends on what it is asked with."""
        assert self.crs is not None
        rows, columns = self.shape
        x, y = np.meshgrid(np.linspace(0, columns, _NODES), np.linspace(0, rows, _NODES))
        nodes = np.column_stack([x.ravel(), y.ravel()])
        reach_px = max(rows, columns) / 1000 + 1  # one tiny pixel would drown in rounding
        steps = [
            _ground_offset_m(self.crs, self.to_map(nodes - step), self.to_map(nodes + step))
            for step in np.eye(2) * reach_px
        ]
        lattice = np.array(self.stretch) @ np.stack(steps, axis=-1) / (2 * reach_px)
        known = np.isfinite(lattice).all(axis=(1, 2))
        if known.any() and not known.all():  # corners that lie off the Earth
            gaps = np.linalg.norm(nodes[~known, None] - nodes[None, known], axis=-1)
            lattice[~known] = lattice[known][gaps.argmin(axis=1)]
        return lattice.reshape(_NODES, _NODES, 2, 2)


def as_matrix(array: ArrayLike) -> Matrix:
    """Return a 2 x 2 array as nested tuples, which a frozen dataclass can hash."""
    (a, b), (c, d) = np.asarray(array, dtype=float).tolist()
    return (a, b), (c, d)


def linear_part(transform: Affine) -> Floats:
    """Return the 2 x 2 matrix of an affine transform, without its shift."""
    return np.array([[transform.a, transform.b], [transform.d, transform.e]])


@lru_cache(maxsize=64)
def transformer(source: CRS, target: CRS) -> Transformer:
    """Return a cached transformer between two systems, with easting or longitude first in both."""
    return Transformer.from_crs(source, target, always_xy=True)


def _apply(transform: Affine, xy: ArrayLike) -> Floats:
    points = np.asarray(xy, dtype=np.float64).reshape(-1, 2)
    return points @ linear_part(transform).T + (transform.c, transform.f)


def _ground_offset_m(crs: CRS, start: Floats, end: Floats) -> Floats:
    """Metres east and north on the ellipsoid, between (n, 2) points in `crs`."""
    geodetic, geod = crs.geodetic_crs, crs.get_geod()
    assert geodetic is not None and geod is not None
    degrees = np.degrees(geodetic.axis_info[0].unit_conversion_factor)  # some count in grads
    first, second = (
        np.multiply(transformer(crs, geodetic).transform(*points.T), degrees)
        for points in (start, end)
    )
    forward, back, distance_m = geod.inv(first[0], first[1], second[0], second[1])
    heading = np.exp(1j * np.radians(forward)) - np.exp(1j * np.radians(back))  # midway
    azimuth = np.angle(heading)
    return np.column_stack([np.sin(azimuth), np.cos(azimuth)]) * distance_m[:, None]


def _interpolate(lattice: Floats, xy: Floats) -> Floats:
    """Bilinear values of a square lattice of matrices, at (n, 2) lattice coordinates."""
    cell = np.clip(np.nan_to_num(xy), 0, _NODES - 2).astype(np.intp)
    across, down = (xy - cell).T[:, :, None]
    values, index = lattice.reshape(-1, 4), cell[:, 1] * _NODES + cell[:, 0]
    top, bottom = values.take(index, axis=0), values.take(index + _NODES, axis=0)
    top += (values.take(index + 1, axis=0) - top) * across
    bottom += (values.take(index + _NODES + 1, axis=0) - bottom) * across
    top += (bottom - top) * down
    return top.reshape(-1, 2, 2)
