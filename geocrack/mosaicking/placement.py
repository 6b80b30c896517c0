"""From a block of photos to a scene: a map of the ground, or an upright elevation of a face."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pyproj import CRS

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Floats
from geocrack.geo.frame import transformer
from geocrack.geo.photo import utm_zone
from geocrack.mosaicking import scales
from geocrack.mosaicking.doming import without_dome
from geocrack.mosaicking.gps_fit import GpsFit, fit_to_gps, gimbal_up, pictures_up
from geocrack.mosaicking.ground import MainPlane, fit_surface, main_plane
from geocrack.mosaicking.layout import STEEPEST_SLOPE
from geocrack.mosaicking.options import MosaicOptions
from geocrack.mosaicking.photos import Photo, PhotoSet
from geocrack.mosaicking.reconstruction import Block, adjusted
from geocrack.mosaicking.scene import LOCAL_GRID, MeasuredScale, Scene, Surface

# These were chosen by judgement.
_STEEPEST_GROUND_DEG = 15
"""A map shortens such a slope by 3.5%. Anything steeper is drawn on its own plane."""
_LEAST_SHARE_ON_SURFACE = 0.25
_GOOD_VERTICAL = 0.03
"""GPS that gives the scale this well gives the vertical to about a degree."""


class NotFlatError(GeocrackError):
    """The pictures show no surface that a mosaic could be measured on."""

    @classmethod
    def of(cls, subject: object) -> "NotFlatError":
        remedy = "Give pictures of one nearly flat face at a time, or use a photogrammetry suite"
        return cls(str(subject), "the surface is not flat enough for a mosaic", remedy)


@dataclass(frozen=True, eq=False)
class Positions:
    """GPS positions in metres east, north and up from `origin`. What is not known is NaN."""

    places: Floats
    crs: CRS = LOCAL_GRID
    origin: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(cls, fixes: Floats) -> "Positions":
        """Project (n, 3) longitudes, latitudes and altitudes into the UTM zone of their middle."""
        known = fixes[np.isfinite(fixes[:, 0])]
        if not len(known):
            return cls(fixes)
        lon, lat, _ = known[np.argsort(known[:, 0])[len(known) // 2]]
        crs = utm_zone(lon, lat)
        project = transformer(CRS.from_epsg(4326), crs).transform
        east, north = map(round, project(lon, lat))
        places = np.column_stack([*project(fixes[:, 0], fixes[:, 1]), fixes[:, 2]])
        places[~np.isfinite(places)] = np.nan
        return cls(places - (east, north, 0), crs, (east, north))


def place(block: Block, pictures: PhotoSet, positions: Positions, options: MosaicOptions) -> Scene:
    """Find a block's surface, its scale, and which way is up."""
    photos = pictures.photos
    block, plane, gps = _with_gps(block, pictures, positions, options)
    is_ground = _is_ground(plane, gps, options)
    rotation = gps.rotation if gps and is_ground else _face_axes(block, plane, photos, gps)
    block = block.moved(1, rotation, -rotation @ block.centres.mean(axis=0))
    surface, is_on_surface = fit_surface(block.points, plane.seeds, plane.distance)
    slopes = surface.slope(block.points[is_on_surface, :2])
    if (slopes < STEEPEST_SLOPE).sum() < _LEAST_SHARE_ON_SURFACE * len(block.points):
        raise NotFlatError.of(photos[block.views[0].number].path.parent)

    scale, notices = scales.best_of(_scales(block, plane, surface, photos, gps, options))
    metres = scale.metres if scale else 1.0
    if scale:
        scale = replace(scale, error=math.hypot(scale.error, _stretch_error(block, slopes)))
    shift = np.zeros(3)
    if gps and is_ground:
        places = positions.places[[view.number for view in block.views]]
        shift[:2] = (places - metres * block.centres)[gps.is_kept, :2].mean(axis=0)
    else:
        shift[:2] = -metres * block.points[is_on_surface, :2].min(axis=0)
    origin = metres * np.array(surface.origin) + shift[:2]
    return Scene(
        views=block.moved(metres, np.eye(3), shift).views,
        pictures=pictures,
        surface=Surface(metres * surface.heights, tuple(origin), metres * surface.spacing),
        kind="ground" if is_ground else "face",
        scale=scale,
        crs=positions.crs if is_ground else LOCAL_GRID,
        origin=positions.origin if is_ground else (0.0, 0.0),
        notices=tuple(notices),
    )


def _with_gps(
    block: Block, pictures: PhotoSet, positions: Positions, options: MosaicOptions
) -> tuple[Block, MainPlane, GpsFit | None]:
    """The block, adjusted to its GPS positions if they are good enough to give it a scale."""

    def fitted(block: Block) -> tuple[Block, MainPlane, GpsFit | None]:
        plane = main_plane(block)
        if plane is None:
            raise NotFlatError.of(pictures.photos[block.views[0].number].path.parent)
        gps = fit_to_gps(block, plane, pictures.photos, positions.places, options.surface)
        return block, plane, gps if gps and gps.scale_error < scales.WEAKEST_SCALE else None

    block, plane, gps = fitted(block)
    if gps is None or block.model is None or gps.is_kept.sum() < 3:
        return block, plane, gps
    numbers = [view.number for view, kept in zip(block.views, gps.is_kept, strict=True) if kept]
    places = positions.places[numbers]
    # With no altitudes, a flight is taken to be roughly level.
    deviation_m = gps.deviation_m * np.array([1, 1, 1 if np.isfinite(places).all() else 10])
    if not np.isfinite(places).all():
        places[:, 2] = 0
    priors = {number: (each, deviation_m) for number, each in zip(numbers, places, strict=True)}
    adjust = partial(adjusted, photos=pictures.photos, workspace=pictures.workspace, priors=priors)
    distance_m = gps.scale * plane.distance
    block, dome_error = without_dome(
        adjust(block.model), distance_m, pictures.photos, partial(adjust, keeps_lenses=True)
    )
    block, plane, gps = fitted(block)
    return block, plane, gps and replace(gps, scale_error=math.hypot(gps.scale_error, dome_error))


def _is_ground(plane: MainPlane, gps: GpsFit | None, options: MosaicOptions) -> bool:
    """Whether the mosaic goes on the map."""
    if gps is None:
        if options.surface == "ground":
            cause = "the photos have no GPS positions that are good enough to place them"
            raise GeocrackError("--surface ground", cause, "Give --track, or leave it out")
        return False
    is_level = gps.rotation[2] @ plane.normal > math.cos(math.radians(_STEEPEST_GROUND_DEG))
    return options.surface == "ground" or (options.surface == "auto" and bool(is_level))


def _face_axes(
    block: Block, plane: MainPlane, photos: Sequence[Photo], gps: GpsFit | None
) -> Floats:
    """Right, up and towards the cameras. A soffit or floor has no up, and takes the photos'."""
    up = gps.rotation[2] if gps and gps.scale_error < _GOOD_VERTICAL else gimbal_up(block, photos)
    if up is None or abs(up @ plane.normal) > math.cos(math.radians(10)):
        up = pictures_up(block)
    right = np.cross(up, plane.normal)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(plane.normal, right), plane.normal])


def _scales(
    block: Block,
    plane: MainPlane,
    surface: Surface,
    photos: Sequence[Photo],
    gps: GpsFit | None,
    options: MosaicOptions,
) -> list[MeasuredScale]:
    laser = scales.from_laser(block, surface, photos)
    found = [laser if laser and laser.error < scales.WEAKEST_SCALE else None]
    if gps:
        found.append(MeasuredScale(source="GPS", metres=gps.scale, error=gps.scale_error))
    if options.known_length:
        found.append(scales.from_known_length(block, surface, photos, options.known_length))
    if options.distance_m:
        found.append(scales.from_distance(block, plane, photos, options.distance_m))
    return [scale for scale in found if scale]


def _stretch_error(block: Block, slopes: Floats) -> float:
    """How wrong a length may be in one direction, even if the scale is right.

    A slope is shortened, and a wrong focal length stretches the scene along the camera's axis.
    """
    shortening = math.hypot(1, min(np.percentile(slopes, 90), STEEPEST_SLOPE)) - 1
    tilt_sine_squared = 1 - np.median([view.rotation[2, 2] for view in block.views]) ** 2
    return math.hypot(shortening, block.focal_error * tilt_sine_squared)
