"""From the options of `survey` to its axis and its units."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.condition.axes import Axis, FlatAxis, OutlineAxis
from geocrack.condition.inputs.centrelines import read_centrelines
from geocrack.condition.inputs.structure_axes import map_frame, tunnel_frame, wall_frame
from geocrack.condition.layout import LEAST_SURVEYED, Kind, Layout
from geocrack.condition.roads import Road
from geocrack.condition.standard import Standard
from geocrack.condition.unit_shapes import bands, equal_parts, positioned, squares, stretches
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.positions import parse_position
from geocrack.core.units import parse_length
from geocrack.geo.polygons import SLIVER_M2, polygonal, tiled
from geocrack.results.read import StoredResult
from geocrack.vector.overlays import Overlay, name_of, read_unit_polygons

_NEEDS = {
    **dict.fromkeys(("width", "width_field", "route_field", "start_field"), ("road",)),
    **dict.fromkeys(("lanes", "by_lane"), ("road",)),
    **dict.fromkeys(("start", "reverse"), ("road", "radius")),
    "id_field": ("units",),
    "crown": ("radius",),
}
"""Options that have a meaning only beside one of some others."""
_ONE_OF = [
    ("road", "origin", "radius"),
    ("units", "grid", "interval"),
    ("units", "grid", "by_lane"),
]
_MOST_LANES = 30
_BAND_M = 10
"""The length of a ring or bay under a standard that gives its units as an area."""
_SIZE_TOLERANCE = 0.4
"""A unit within this share of the standard's area is of its size. ASTM D6433 has 225 ± 90 m²."""


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """The options of `geocrack survey` that place its units, by name and as the user typed them."""

    road: Overlay | None = None
    width: str | None = None
    width_field: str | None = None
    route_field: str | None = None
    start_field: str | None = None
    lanes: int | None = None
    by_lane: bool = False
    interval: str | None = None
    start: str | None = None
    reverse: bool = False
    units: Overlay | None = None
    id_field: str | None = None
    grid: str | None = None
    origin: str | None = None
    radius: str | None = None
    crown: str | None = None

    def __post_init__(self) -> None:
        given = self.given.keys()
        for name, needs in _NEEDS.items():
            if name in given and not given & needs:
                wanted = " or ".join(map(_flag, needs))
                cause = f"it has no meaning without {wanted}"
                raise UsageError(_flag(name), cause, f"Add {wanted}")
        for names in _ONE_OF:
            if len(both := [_flag(name) for name in names if name in given]) > 1:
                raise UsageError(both[0], f"it cannot go with {both[1]}", "Give one of them")
        if "road" in given and not given & {"width", "width_field"}:
            remedy = "Add --width, such as 7m, or --width-field"
            raise UsageError("--road", "it needs a width", remedy)
        if self.lanes is not None and not 1 <= self.lanes <= _MOST_LANES:
            cause = f"{self.lanes} is not a count of lanes"
            raise UsageError("--lanes", cause, f"Give 1 to {_MOST_LANES}")
        for name in ("width", "interval", "grid", "radius"):
            self.metres(name)

    @property
    def given(self) -> dict[str, object]:
        """The options that were given. A file appears by its name alone, without its folder."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        given = {
            name: value
            for name, value in values.items()
            if value is not None and value is not False
        }
        for name in given.keys() & {"road", "units"}:
            is_table = hasattr(given[name], "geometry")
            given[name] = "a table in memory" if is_table else Path(given[name]).name
        return given

    def metres(self, name: str) -> float | None:
        """Return the length that the option `name` gives, or None if it was not given."""
        typed = getattr(self, name)
        return None if typed is None else parse_length(typed, _flag(name))

    @property
    def start_m(self) -> float:
        """The first chainage."""
        return parse_position(self.start or "0", "--start")


def with_recorded_road(typed: dict[str, Any], stored: StoredResult) -> dict[str, Any]:
    """Return the keywords of `LayoutOptions`, with a vehicle's path as the road if none is given.

    `geocrack mosaic` records that path in the orthomosaic, with the usual width of the imagery.
    """
    sources = [source for source in stored.summary["sources"] if source.get("centre_line")]
    if not sources or any(
        typed[name] is not None for name in ("road", "units", "origin", "radius")
    ):
        return typed
    lines = shapely.from_wkt([source["centre_line"] for source in sources])
    width_m = min(filter(None, (source.get("strip_width_m") for source in sources)), default=None)
    width = typed["width"] or (width_m and f"{width_m:.2f}m")
    return typed | {"road": GeoDataFrame(geometry=lines, crs=stored.crs), "width": width}


def lay_out(
    stored: StoredResult,
    standard: Standard,
    options: LayoutOptions,
    road: Road | None = None,
    polygons: GeoDataFrame | None = None,
) -> tuple[Layout, list[str]]:
    """Return the layout of a survey of `stored`, and any notices.

    `road` and `polygons` stand in for the files of `--road` and `--units`, if given.
    """
    if stored.seen.is_empty:
        cause = "its layer coverage is empty, so no ground was surveyed"
        raise GeocrackError(stored.folder, cause, "Check the image, or draw the coverage in QGIS")
    kind, axis, notices = ("road", road, []) if road else _axis(stored, standard, options)
    if polygons is None and options.units is not None:
        polygons, more = read_unit_polygons(options.units, stored.plane, options.id_field)
        notices = [*notices, *more]
    if axis is None:
        axis = OutlineAxis(stored.seen if polygons is None else polygons.union_all())
        outlined = "surveyed ground" if polygons is None else "units"
        notice = (
            f"With no --road, cracks are classified against the long sides of the {outlined}, and "
            "neither edge cracks nor wheel paths are known."
        )
        notices = [*notices, notice]

    coverage = tiled(stored.seen)
    units = _units(stored, coverage, axis, standard, options) if polygons is None else polygons
    layout = Layout(
        kind=kind,
        axis=axis,
        units=positioned(units, axis),
        coverage=coverage,
        radius_m=options.metres("radius"),
    )
    if layout.surveyed_m2.sum() <= SLIVER_M2:
        option = "road" if polygons is None else "units"
        name = name_of(getattr(options, option), _flag(option))
        cause = "its units miss the ground that the result covers"
        raise GeocrackError(name, cause, "Check that it is the right file, in the right CRS")
    samples = _sample_units(layout, stored, standard, options)
    return layout if samples is None else replace(layout, sample_units=samples), notices


def _axis(
    stored: StoredResult, standard: Standard, options: LayoutOptions
) -> tuple[Kind, Axis | None, list[str]]:
    """The kind of survey, its axis unless it is open ground, and any notices."""
    if options.road is not None:
        return "road", *read_centrelines(options.road, stored, standard, options)
    if radius_m := options.metres("radius"):
        return "tunnel", *tunnel_frame(stored, radius_m, options)
    if standard.surface == "tunnel":
        cause = "this standard is for tunnels, and needs to know where the springlines are"
        raise UsageError("--standard", cause, "Add --radius, such as 3.2m")
    if options.origin is not None or standard.surface == "wall":
        return "wall", *wall_frame(stored, options.origin)
    if options.interval is not None:
        cause = "it needs an axis to measure along"
        raise UsageError("--interval", cause, "Add --road, --origin or --radius, or use --grid")
    return "area", None, []


def _units(
    stored: StoredResult, coverage: NDArray, axis: Axis, standard: Standard, options: LayoutOptions
) -> GeoDataFrame:
    """The units of a survey that has no `--units`."""
    interval_m = options.metres("interval")
    radius_m = options.metres("radius")
    if size_m := options.metres("grid"):
        return squares(coverage, size_m, axis if isinstance(axis, FlatAxis) else map_frame(stored))
    if isinstance(axis, Road):
        return stretches(axis, standard, interval_m, options.by_lane)
    if isinstance(axis, FlatAxis) and (radius_m or interval_m):
        interval_m = interval_m or standard.geometry.interval_m or _BAND_M
        return bands(stored.corners, axis, interval_m, radius_m)
    return GeoDataFrame({"unit_id": ["All"]}, geometry=polygonal(np.array([stored.seen])))


def _sample_units(
    layout: Layout, stored: StoredResult, standard: Standard, options: LayoutOptions
) -> GeoDataFrame | None:
    """Units of the standard's own size, or None if the layout's are such units already."""
    usual_m2 = standard.geometry.usual_area_m2
    is_sized = standard.depends_on_unit_size
    if options.units is not None:
        is_usual = abs(layout.units.area.median() / usual_m2 - 1) <= _SIZE_TOLERANCE
        return _equal_units(layout, usual_m2) if is_sized and not is_usual else None

    usual = layout
    if options.grid or options.interval or options.by_lane:
        defaults = replace(options, grid=None, interval=None, by_lane=False)
        units = _units(stored, layout.coverage, layout.axis, standard, defaults)
        usual = replace(layout, units=positioned(units, layout.axis))
    if is_sized and layout.kind in ("area", "wall") and stored.seen.area >= 1.5 * usual_m2:
        return _equal_units(usual, usual_m2)
    if layout.road and usual.surveyed_fraction.max() < LEAST_SURVEYED:
        # The imagery may be too short for one of the standard's stretches, but not for the user's.
        is_long_enough = layout.surveyed_fraction.max() >= LEAST_SURVEYED
        return _equal_units(usual, usual_m2) if is_long_enough else None
    return None if usual is layout else usual.units


def _equal_units(layout: Layout, usual_m2: float) -> GeoDataFrame:
    """The surveyed part of a layout's units, cut anew. No part spans two sections of a road."""
    ground = GeoDataFrame(layout.units[["section"]], geometry=layout.surveyed).dissolve("section")
    rows = [
        (section, part)
        for section, area in ground.geometry[ground.area > SLIVER_M2].items()
        for part in equal_parts(area, usual_m2)
    ]
    units = GeoDataFrame(rows, columns=["section", "geometry"]).reset_index(names="unit_id")
    return positioned(units, layout.axis)
