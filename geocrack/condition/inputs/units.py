"""From the options of `survey` to its units and axis."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray

from geocrack.condition.axes import Axis, FlatAxis, OutlineAxis
from geocrack.condition.inputs.centrelines import read_road
from geocrack.condition.inputs.structure_axes import map_frame, tunnel_frame, wall_frame
from geocrack.condition.layout import Kind, Layout, grid_units, placed
from geocrack.condition.roads import Road, breaks
from geocrack.condition.standard import Standard
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.positions import parse_position
from geocrack.core.units import parse_length
from geocrack.geo.polygons import SLIVER_M2, polygonal, tiled
from geocrack.results.read import StoredResult
from geocrack.vector.overlays import Overlay, name_of, read_units

MOST_UNITS = 200_000
_NEEDS = {
    **dict.fromkeys(("width", "width_field", "route_field", "start_field"), ("road",)),
    **dict.fromkeys(("lanes", "by_lane"), ("road",)),
    **dict.fromkeys(("start", "reverse"), ("road", "radius")),
    "id_field": ("units",),
    "crown": ("radius",),
}
_ONE_OF = [
    ("road", "origin", "radius"),
    ("units", "grid", "interval"),
    ("units", "grid", "by_lane"),
]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """As the user typed them. Each is the option of `geocrack survey` with that name."""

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
        given = self.given
        for name, needs in _NEEDS.items():
            if name in given and not given.keys() & needs:
                wanted = " or ".join(map(_flag, needs))
                raise UsageError(
                    _flag(name), f"it has no meaning without {wanted}", f"Add {wanted}"
                )
        for names in _ONE_OF:
            if len(both := [_flag(name) for name in names if name in given]) > 1:
                raise UsageError(both[0], f"it cannot go with {both[1]}", "Give one of them")
        if "road" in given and not given.keys() & {"width", "width_field"}:
            raise UsageError(
                "--road", "it needs a width", "Add --width, such as 7m, or --width-field"
            )
        if self.lanes is not None and not 1 <= self.lanes <= 30:
            raise UsageError("--lanes", f"{self.lanes} is not a count of lanes", "Give 1 to 30")
        for name in ("width", "interval", "grid", "radius"):
            self.metres(name)

    @property
    def given(self) -> dict[str, object]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: "a table in memory" if hasattr(value, "geometry") else value
            for name, value in values.items()
            if value is not None and value is not False
        }

    def metres(self, name: str) -> float | None:
        typed = getattr(self, name)
        return None if typed is None else parse_length(typed, _flag(name))

    @property
    def start_m(self) -> float:
        return parse_position(self.start or "0", "--start")


def lay_out(
    stored: StoredResult, standard: Standard, options: LayoutOptions, notices: list[str]
) -> Layout:
    if stored.seen.is_empty:
        cause = "its layer coverage is empty, so no ground was seen"
        raise GeocrackError(stored.folder, cause, "Check the picture, or draw the coverage in QGIS")
    coverage, radius_m = tiled(stored.seen), options.metres("radius")
    kind: Kind = "area"
    axis: Axis | None = None
    if options.road is not None:
        kind, axis = "road", read_road(options.road, stored, standard, options, notices)
    elif radius_m:
        kind, axis = "tunnel", tunnel_frame(stored, radius_m, options, notices)
    elif options.origin is not None or standard.surface == "wall":
        kind, axis = "wall", wall_frame(stored, options.origin, notices)
    elif options.interval is not None:
        cause = "it needs an axis to measure along"
        raise UsageError("--interval", cause, "Add --road, --origin or --radius, or use --grid")

    if options.units is not None:
        units = read_units(options.units, stored.plane, options.id_field, notices)
    elif size_m := options.metres("grid"):
        frame = axis if isinstance(axis, FlatAxis) else map_frame(stored)
        _refuse_too_many("--grid", stored.seen.area / size_m**2)
        units = _numbered_cells(grid_units(coverage, size_m, frame))
    elif isinstance(axis, Road):
        units = _stretches(axis, standard, options)
    elif isinstance(axis, FlatAxis) and (radius_m or options.interval):
        interval_m = options.metres("interval") or standard.geometry.interval_m or 10
        units = _bands(stored, axis, interval_m)
    else:
        coverage = polygonal(np.array([stored.seen]))
        units = GeoDataFrame({"unit_id": ["All"]}, geometry=coverage)

    if axis is None:
        axis = OutlineAxis(stored.seen if options.units is None else units.union_all())
        outlined = "ground seen" if options.units is None else "units"
        notices.append(
            f"With no --road, cracks are typed against the long sides of the {outlined}, "
            "and neither edge cracks nor wheel paths are known."
        )
    layout = Layout(
        kind=kind, axis=axis, units=_positioned(units, axis), coverage=coverage, radius_m=radius_m
    )
    if shapely.area(layout.seen).sum() <= SLIVER_M2:
        overlay, option = (
            (options.road, "--road") if options.units is None else (options.units, "--units")
        )
        cause = "its units miss the ground that the result covers"
        raise GeocrackError(
            name_of(overlay, option), cause, "Check that it is the right file, in the right CRS"
        )
    return layout


def _refuse_too_many(option: str, count: float) -> None:
    if count > MOST_UNITS:
        cause = f"it makes about {count:,.0f} units, and the limit is {MOST_UNITS:,}"
        raise UsageError(option, cause, "Give a larger size")


def _numbers(values: pd.Series, least_digits: int) -> pd.Series:
    """Padded, so that ids sort in order."""
    return values.astype(str).str.zfill(max(len(str(values.max())), least_digits))


def _numbered_cells(cells: GeoDataFrame) -> GeoDataFrame:
    column, row = (_numbers(cells[name] - cells[name].min() + 1, 2) for name in ("column", "row"))
    return cells.assign(unit_id="C" + column + "R" + row)


def _stretches(road: Road, standard: Standard, options: LayoutOptions) -> GeoDataFrame:
    widths_m = road.width_m / (road.lanes if options.by_lane else 1)
    intervals_m = [
        options.metres("interval") or standard.geometry.interval_for(w) for w in widths_m
    ]
    lengths_m = np.array([section.line.length for section in road.sections])
    _refuse_too_many("--interval", (lengths_m / intervals_m).sum())
    units = road.units(intervals_m, options.by_lane)
    stretch = units.groupby(["section", "start_m"]).ngroup()
    number = _numbers(stretch.groupby(units["route"]).rank(method="dense").astype(int), 3)
    lane = "-L" + units["lane"].astype(int).astype(str) if options.by_lane else ""
    return units.assign(unit_id=units["route"] + "-" + number + lane)


def _bands(stored: StoredResult, frame: FlatAxis, interval_m: float) -> GeoDataFrame:
    """The rings of a tunnel or the bays of a wall, across all of the picture."""
    along_m, across_m, _ = frame.locate(stored.corners, np.empty(0, int))
    length_m = float(np.ptp(along_m))
    _refuse_too_many("--interval", length_m / interval_m)
    edges_m = along_m.min() + breaks(length_m, interval_m)
    bands = placed(shapely.box(edges_m[:-1], across_m.min(), edges_m[1:], across_m.max()), frame)
    ids = "U" + _numbers(pd.Series(np.arange(len(bands)) + 1), 3)
    return GeoDataFrame({"unit_id": ids}, geometry=bands)


def _positioned(units: GeoDataFrame, axis: Axis) -> GeoDataFrame:
    """With all the fields of a layout's units. Chainage that is missing comes from the axis."""
    polygons: NDArray = np.asarray(units.geometry.array)
    columns = ["unit_id", "route", "section", "lane", "start_m", "end_m"]
    table = pd.DataFrame(units).reindex(columns=columns).reset_index(drop=True)
    if isinstance(axis, Road) and "section" not in units:
        inside = shapely.get_coordinates(shapely.point_on_surface(polygons))
        table["section"] = axis.nearest_section(inside)
        table["route"] = [axis.sections[section].route for section in table["section"]]
    table["section"] = table["section"].fillna(0).astype(int)
    xy, owner = shapely.get_coordinates(polygons, return_index=True)
    place = axis.locate(xy, table["section"].to_numpy()[owner])
    along_m, across_m = (pd.Series(values).groupby(owner) for values in place[:2])
    table["start_m"] = table["start_m"].fillna(along_m.min()).astype(float).round(6)
    table["end_m"] = table["end_m"].fillna(along_m.max()).astype(float).round(6)
    if isinstance(axis, FlatAxis):
        table["bottom_m"], table["top_m"] = across_m.min().round(6), across_m.max().round(6)
    return GeoDataFrame(table, geometry=polygons)
