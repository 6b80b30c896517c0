"""Views with a pose and a lens, over a surface: all that is needed to draw a mosaic.

In a scene, x runs to the mosaic's right, y to its top, and z from the surface towards the cameras.
A camera's own x runs right, y down and z ahead. The top left pixel's centre is at (0.5, 0.5).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np
import pycolmap
import shapely
from pyproj import CRS
from scipy.ndimage import map_coordinates

from geocrack.core.pixels import Bytes, Floats

LOCAL_GRID = CRS.from_wkt('LOCAL_CS["Local grid",UNIT["metre",1]]')
_INTERSECTION_STEPS = 4


class Pictures(Protocol):
    """The photos or video frames that views refer to by number."""

    def loaders(self, numbers: Sequence[int]) -> Iterator[Callable[[], Bytes]]:
        """Give a function that returns the RGB pixels for each of `numbers`, which must ascend."""

    def thumbnail(self, number: int) -> Bytes:
        """Return a small grey copy."""


@dataclass(frozen=True, eq=False)
class Lens:
    """A focal length and distortion, in one of COLMAP's camera models."""

    camera: pycolmap.Camera

    @classmethod
    def of(cls, model: str, size: Sequence[int], focal_px: float, *distortion: float) -> "Lens":
        """Make a lens whose axis passes through the middle of a picture of (columns, rows)."""
        width, height = map(int, size)
        parameters = [focal_px, width / 2, height / 2, *distortion]
        return cls(pycolmap.Camera(model=model, width=width, height=height, params=parameters))

    @property
    def size(self) -> Floats:
        return np.array([self.camera.width, self.camera.height], float)

    @property
    def focal_px(self) -> float:
        return float(self.camera.focal_length)

    def rays(self, pixels: Floats) -> Floats:
        """Return the (..., 3) directions, with a z of 1, in which (..., 2) pixels look."""
        flat = np.asarray(self.camera.cam_from_img(np.reshape(pixels, (-1, 2))))
        flat = flat.reshape(np.shape(pixels))
        return np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1)

    def pixels(self, rays: Floats) -> Floats:
        """Return where (..., 3) directions meet the picture's plane, or NaN behind the camera."""
        pixels = np.asarray(self.camera.img_from_cam(rays.reshape(-1, 3)))
        return pixels.reshape(*rays.shape[:-1], 2)

    @cached_property
    def widest_slope(self) -> float:
        """The tangent of the angle to a corner. Far past it, a distortion polynomial folds back."""
        diagonal = np.linspace(0, 0.5, 50)[:, None] * self.size
        return float(np.nanmax(np.linalg.norm(self.rays(diagonal)[:, :2], axis=1)))


@dataclass(frozen=True, eq=False, kw_only=True)
class View:
    """One picture, and where it was taken from."""

    number: int
    lens: Lens
    rotation: Floats
    """From the scene's axes to the camera's, so its rows are the camera's axes."""
    centre: Floats
    blur: float = 1.0
    """Larger for a picture with less fine detail. Only ratios between views mean anything."""

    def project(self, points: Floats) -> Floats:
        """Return the pixels of (..., 3) points, or NaN for those far outside the picture."""
        rays = (points - self.centre) @ self.rotation.T
        pixels = self.lens.pixels(rays)
        reach = 1.15 * self.lens.widest_slope * rays[..., 2]
        pixels[np.hypot(rays[..., 0], rays[..., 1]) > reach] = np.nan
        return pixels

    def moved(self, scale: float, rotation: Floats, shift: Floats) -> "View":
        """Return this view in axes in which a point p becomes scale * rotation @ p + shift."""
        centre = scale * rotation @ self.centre + shift
        return replace(self, rotation=self.rotation @ rotation.T, centre=centre)


@dataclass(frozen=True, eq=False)
class Surface:
    """Heights on a square grid, whose first index runs along x. By default, the plane z = 0."""

    heights: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    origin: tuple[float, float] = (0.0, 0.0)
    spacing: float = 1.0

    def height(self, xy: Floats) -> Floats:
        nodes = np.moveaxis((np.nan_to_num(xy) - self.origin) / self.spacing, -1, 0)
        return map_coordinates(self.heights, nodes, float, order=1, mode="nearest")

    def points(self, xy: Floats) -> Floats:
        """Return the (..., 3) points of the surface at (..., 2) places."""
        return np.concatenate([xy, self.height(xy)[..., None]], axis=-1)

    def slope(self, xy: Floats) -> Floats:
        """Return the rise over the run, in the steepest direction."""
        steps = np.eye(2) * self.spacing / 2
        rises = [self.height(xy + step) - self.height(xy - step) for step in steps]
        return np.hypot(rises[0], rises[1]) / self.spacing

    def seen_at(self, view: View, pixels: Floats) -> Floats:
        """Return the points of the surface that (..., 2) pixels show, or NaN above its horizon."""
        rays = view.lens.rays(pixels) @ view.rotation
        rays = rays / np.where(rays[..., 2:] < -1e-3, -rays[..., 2:], np.nan)
        xy = np.broadcast_to(view.centre[:2], pixels.shape)
        for _ in range(_INTERSECTION_STEPS):
            xy = view.centre[:2] + rays[..., :2] * (view.centre[2] - self.height(xy))[..., None]
        return self.points(xy)


@dataclass(frozen=True, kw_only=True)
class MeasuredScale:
    """How many metres one unit is, where that is known from, and its relative 90% bound."""

    source: str
    metres: float
    error: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """Everything that one mosaic is drawn from. With a `scale`, its unit is the metre."""

    views: list[View]
    """In the order of their numbers."""
    pictures: Pictures
    surface: Surface
    kind: str
    """"ground", "face" or "strip"."""
    scale: MeasuredScale | None
    crs: CRS = LOCAL_GRID
    origin: tuple[float, float] = (0.0, 0.0)
    """The coordinates in `crs` of the scene's zero."""
    centre_line: shapely.LineString | None = None
    fixed_parts: Bytes | None = None
    """In a thumbnail, what travels with the camera, such as a bonnet or a printed date."""
    notices: tuple[str, ...] = ()


@lru_cache(maxsize=16)
def unit_lattice(columns: int, rows: int) -> Floats:
    """Return the centres of `columns` by `rows` equal cells of the unit square, as (x, y)."""
    x, y = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    return np.stack([x, y], axis=-1)
