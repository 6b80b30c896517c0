"""The frame of a raster that carries map coordinates."""

from dataclasses import dataclass, replace

import numpy as np
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import ProjError

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Floats
from geocrack.core.units import format_length
from geocrack.geo.frame import Frame, as_matrix, linear_part
from geocrack.geo.scale import GSD_ERROR, Scale

LARGEST_MISFIT = 0.01
"""How far control points may lie from a flat fit, as a share of the distance that they span."""
_NOTABLE_ERROR = 0.03


@dataclass(frozen=True, slots=True, kw_only=True)
class Georeference:
    """A file's map coordinates, with the source of their scale and its relative 90% bound."""

    transform: Affine
    crs: CRS | None
    source: str = "georeference"
    error: float = 0.0

    @classmethod
    def fit(cls, name: str, pixels: Floats, places: Floats, crs: CRS | None) -> "Georeference":
        """The affine transform through (n, 2) control points, if one fits them."""
        remedy = "Rectify it first, with gdalwarp or the QGIS Georeferencer"
        sides = [points - points.mean(axis=0) for points in (pixels, places)]
        if not np.isfinite(sides).all() or min(np.linalg.matrix_rank(sides, rtol=1e-6)) < 2:
            raise GeocrackError(name, "it needs three control points that are not in line", remedy)
        linear = np.linalg.lstsq(sides[0], sides[1])[0]
        misfit_px = np.linalg.norm(sides[1] @ np.linalg.pinv(linear) - sides[0], axis=1).max()
        misfit = float(misfit_px / np.linalg.norm(np.ptp(pixels, axis=0)))
        if misfit > LARGEST_MISFIT:
            raise GeocrackError(
                name, f"its control points miss a flat fit by up to {misfit_px:.0f} px", remedy
            )
        (a, d), (b, e) = linear.tolist()
        c, f = (places.mean(axis=0) - pixels.mean(axis=0) @ linear).tolist()
        # A perspective that moves the corners by 1% of the diagonal changes the scale by 10%.
        return cls(
            transform=Affine(a, b, c, d, e, f), crs=crs, source="control points", error=10 * misfit
        )

    @property
    def is_stand_in(self) -> bool:
        """Whether this is what OpenDroneMap writes when it has no positions."""
        a, _, c, _, e, f = self.transform[:6]
        near_origin = max(abs(c), abs(f)) < 20_000  # open sea, far outside the zone
        return (
            near_origin
            and bool(np.allclose([a, -e], 0.1))
            and self.crs is not None
            and self.crs.to_epsg() == 32630
        )


def frame_of_raster(
    shape: tuple[int, int], georeference: Georeference, scale: Scale
) -> tuple[Frame, list[str]]:
    """The frame, and notices of whatever in the georeference could not be believed."""
    linear = linear_part(georeference.transform)
    side = np.sqrt(abs(np.linalg.det(linear)))
    bare = Frame(shape=shape, transform=georeference.transform, upright=as_matrix(linear / side))
    frame = replace(
        bare, crs=georeference.crs, scale_source=georeference.source, scale_error=georeference.error
    )
    notices = []
    if georeference.is_stand_in:
        frame = bare
        notices.append(
            "Its georeference is only the stand-in that OpenDroneMap writes without GPS."
        )
    elif frame.crs is not None and frame.on_earth:
        if not _is_measurable(frame):
            notices.append(
                f"Its CRS ({frame.crs.name}) is ignored: its coordinates lie outside it."
            )
            frame = bare
    elif unit_m := _local_unit_m(frame.crs):
        frame = replace(frame, step_m=as_matrix(linear * unit_m))
    else:
        frame = bare
        notices.append(f"A pixel is {side:.6g} map units, but no CRS says what the unit is.")

    if scale.gsd_m is not None:
        step = np.array(frame.upright)
        if frame.pixel_mm is not None:
            step = frame.central_step_m / (frame.pixel_mm / 1000)
            notices.append(
                f"--gsd {format_length(scale.gsd_m)} replaces the "
                f"{format_length(frame.pixel_mm / 1000)} pixel of its georeference."
            )
        step_m = as_matrix(step * scale.gsd_m)
        frame = replace(frame, step_m=step_m, scale_source="--gsd", scale_error=GSD_ERROR)
        return frame, notices
    if frame.scale_error > _NOTABLE_ERROR:
        notices.append(f"Its scale (±{frame.scale_error:.0%}) comes from {frame.scale_source}.")
    if scale.distance_m is not None:
        notices.append("--distance is for photos, and was not used.")
    return frame, notices


def _is_measurable(frame: Frame) -> bool:
    try:
        with np.errstate(invalid="ignore"):
            return (frame.pixel_mm or 0) > 0
    except ProjError:
        return False


def _local_unit_m(crs: CRS | None) -> float | None:
    if crs is None or not crs.axis_info:
        return None
    axis = crs.axis_info[0]
    is_local = any(system.is_engineering for system in [crs, *crs.sub_crs_list])
    is_unnamed = axis.unit_name.lower() in ("", "unknown", "unnamed", "unity")
    if not is_local or (is_unnamed and axis.unit_conversion_factor == 1):
        return None
    return axis.unit_conversion_factor
