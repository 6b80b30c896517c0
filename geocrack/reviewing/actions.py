"""What a reviewer can do, as the page sends it, and the changes that each action comes to.

Rows are written much as QGIS would write them, so that `update` treats both alike. Nothing is ever
deleted, since training and the spot check both learn from rejected lines.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel, ConfigDict, Field
from shapely.ops import substring

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import AREA_TYPES, CRACK_TYPES, LAYERS, REVIEW_STATES
from geocrack.results.line_measurer import LineMeasurer
from geocrack.results.spot_check import lengths_in
from geocrack.reviewing.file import Change, ChangedElsewhereError, ReviewFile
from geocrack.reviewing.squares import deal_square
from geocrack.tracing.snapping import DRAWING_ERROR_PX

Coordinate = Annotated[float, Field(gt=-1e11, lt=1e11)]
Point = tuple[Coordinate, Coordinate]
"""On the page's plane, whose unit is about a pixel."""

_SHORTEST_PX = 3
_LONGEST_DRAWN_PX = 50_000
_REACH_SHARE = 0.3
"""How far a crack may stray from a straight line between two clicks, by length. By judgement."""
_JOINING_PX = 3
"""An end that is drawn this near another line is put on it."""
_SAME_OUTLINE = 0.95


@dataclass(frozen=True, kw_only=True)
class Workbench:
    """What an action works with."""

    file: ReviewFile
    measurer: LineMeasurer
    is_scaled: bool
    stamp: dict[str, str]
    """`reviewer` and `reviewed`: who acts, and when."""

    def rows(self, layer: str, fids: list[int]) -> pd.DataFrame:
        """Return some rows of a layer."""
        table = self.file.tables[layer]
        places = table.index.get_indexer(pd.unique(np.array(fids, np.int64)))
        if (places < 0).any():
            raise ChangedElsewhereError
        return table.iloc[places]

    def next_id(self, layer: str, field: str) -> int:
        """Return a number that no row of a layer has in `field`."""
        return int(np.nan_to_num(self.file.tables[layer][field].max())) + 1

    def in_metres(self, points: list[Point]) -> np.ndarray:
        """Return points of the page in the metres of the file's `ground`."""
        return np.array(points) * self.file.ground.pixel_m

    def insert(self, layer: str, values: dict[str, Any], like: int | None = None) -> Change:
        """Return the change that adds one stamped row."""
        return Change("insert", layer, pd.DataFrame([values | self.stamp]), like)

    def update(self, layer: str, fids: Any, values: dict[str, Any]) -> Change:
        """Return the change that gives some rows the same values, and stamps them."""
        return Change("update", layer, pd.DataFrame([values | self.stamp] * len(fids), fids))


class Message(BaseModel):
    """Anything that the page sends."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Values(Message):
    """The fields that a reviewer sets. One that is left out stays, and None clears it."""

    review: Literal[REVIEW_STATES] = "accepted"  # type: ignore[valid-type]
    type: Literal[(*CRACK_TYPES, *AREA_TYPES)] | None = None  # type: ignore[valid-type]
    severity: str | None = Field(None, max_length=100)
    note: str | None = Field(None, max_length=10_000)
    sealed: bool = False
    width_mean_mm: float | None = Field(None, gt=0, le=10_000)
    width_error_mm: float | None = Field(None, ge=0, le=10_000)

    def for_layer(self, layer: str) -> dict[str, Any]:
        """Return those that were set and that `layer` has."""
        values = self.model_dump(exclude_unset=True, include=set(LAYERS[layer].fields))
        if "width_mean_mm" in values:  # the imagery's bound says nothing of a gauged width
            gauged = np.array([self.width_mean_mm, self.width_error_mm], float)
            values["width_mean_mm"], values["width_error_mm"] = gauged
            values["width_resolved"] = self.width_mean_mm is not None
        return values


class SetFields(Message):
    """Accept, reject or describe some cracks and areas, by fid."""

    name: Literal["set"]
    cracks: list[int] = []
    areas: list[int] = []
    values: Values

    def changes(self, bench: Workbench) -> list[Change]:
        """Return what is to be saved."""
        if self.areas and "type" in self.values.model_fields_set and not self.values.type:
            raise GeocrackError("The area", "it needs a type", "Choose one, or reject it")
        return [
            bench.update(layer, bench.rows(layer, fids).index, self.values.for_layer(layer))
            for layer, fids in (("cracks", self.cracks), ("areas", self.areas))
            if fids
        ]


class AddArea(Message):
    """Add an area, as drawn or as the outline of a pattern that is to be overruled."""

    name: Literal["area"]
    rings: list[Annotated[list[Point], Field(min_length=3)]] = Field(min_length=1)
    values: Values
    replaces: list[int] = []
    """Areas that it stands in for. One with the same outline is changed, and the rest rejected."""

    def changes(self, bench: Workbench) -> list[Change]:
        """Return what is to be saved."""
        rings = [shapely.Polygon(bench.in_metres(ring)) for ring in self.rings]
        outline = shapely.Polygon()
        for ring in shapely.make_valid(rings, method="structure", keep_collapsed=False):
            outline ^= ring
        if outline.area < (_SHORTEST_PX * bench.file.ground.pixel_m) ** 2:
            raise GeocrackError("The area", "it encloses nothing", "Click three corners or more")
        values = {"review": "accepted", **self.values.for_layer("areas")}
        if not values.get("type"):
            raise GeocrackError("The area", "it needs a type", "Choose one")

        others = bench.rows("areas", self.replaces)
        shapes = shapely.make_valid(others["placed"].to_numpy())
        shared_m2 = shapely.area(shapely.intersection(shapes, outline))
        is_same = shared_m2 > _SAME_OUTLINE * np.fmax(shapely.area(shapes), outline.area)
        if is_same.any():
            return [bench.update("areas", others.index[is_same], values)]
        row = {
            "area_id": bench.next_id("areas", "area_id"),
            "area_m2": outline.area if bench.is_scaled else np.nan,
            "geometry": bench.file.ground.to_layer(outline),
        }
        # One that reaches beyond the outline stays, since the new area outranks it where they meet.
        is_within = shared_m2 > _SAME_OUTLINE * shapely.area(shapes)
        is_struck = is_within & (values["review"] == "rejected")
        struck = [bench.update("areas", others.index[is_struck], values)] if is_struck.any() else []
        return [*struck, bench.insert("areas", row | values)]


class AddLine(Message):
    """Add a missed crack, which follows the dark line between the points unless it is not to."""

    name: Literal["line"]
    points: list[Point] = Field(min_length=2, max_length=1000)
    follow: bool = True

    def changes(self, bench: Workbench) -> list[Change]:
        """Return what is to be saved."""
        ground = bench.file.ground
        steps_px = np.hypot(*np.diff(self.points, axis=0).T)
        if not _SHORTEST_PX <= steps_px.sum() <= _LONGEST_DRAWN_PX:
            cause = f"it must be {_SHORTEST_PX} to {_LONGEST_DRAWN_PX:,} pixels long"
            raise GeocrackError("The line", cause, "Click the two ends of one crack")
        drawn = shapely.LineString(bench.in_metres(self.points))
        line = drawn
        if self.follow:
            reach_px = max(_REACH_SHARE * steps_px.max(), DRAWING_ERROR_PX)
            found = bench.measurer.measure(ground.to_layer([drawn]), True, reach_px)
            line = ground.to_metres(found.cracks.geometry.iloc[0])
        line, network_id = _joined(line, drawn, bench)
        cracks, stations = bench.measurer.measure(ground.to_layer([line]))

        crack_id = bench.next_id("cracks", "crack_id")
        row = cracks.iloc[0].to_dict() | {
            "crack_id": crack_id,
            "network_id": network_id,
            "confidence": np.nan,
            "review": "accepted",
            "edited": True,
        }
        points = shapely.points(stations[["x", "y"]].to_numpy())
        stations = stations[[*LAYERS["stations"].fields]].assign(crack_id=crack_id, geometry=points)
        return [bench.insert("cracks", row), Change("insert", "stations", stations)]


def _joined(
    line: shapely.LineString, drawn: shapely.LineString, bench: Workbench
) -> tuple[shapely.LineString, float]:
    """Return a line whose ends meet any cracks that they were drawn on, and its network."""
    reach_m = _JOINING_PX * bench.file.ground.pixel_m
    table = bench.file.tables["cracks"]
    near = table.iloc[shapely.STRtree([drawn.buffer(reach_m)]).query(table["placed"].to_numpy())[0]]
    near = near[near["review"] != "rejected"]
    xy = shapely.get_coordinates(line)
    networks = [bench.next_id("cracks", "network_id")]
    for end in (0, -1) if len(near) else ():
        gaps_m = shapely.distance(near["placed"].to_numpy(), shapely.get_point(drawn, end))
        if gaps_m.min() <= reach_m:
            other = near.iloc[gaps_m.argmin()]
            xy[end] = shapely.shortest_line(other["placed"], shapely.Point(xy[end])).coords[0]
            networks.append(other["network_id"])
    return shapely.LineString(xy), np.nanmin(networks)


class Split(Message):
    """Cut a crack in two at a point. The longer part keeps its number."""

    name: Literal["split"]
    crack: int
    point: Point
    trim: bool = False
    """Whether the shorter part is rejected."""

    def changes(self, bench: Workbench) -> list[Change]:
        """Return what is to be saved."""
        ground = bench.file.ground
        crack = bench.rows("cracks", [self.crack]).iloc[0]
        line = shapely.line_merge(crack["geometry"], directed=True)
        if line.geom_type != "LineString":
            raise GeocrackError("The crack", "it is in several parts", "Run `geocrack update`")
        clicked = shapely.Point(bench.in_metres([self.point])[0])
        nearest = shapely.Point(shapely.shortest_line(crack["placed"], clicked).coords[0])
        along = line.project(ground.to_layer(nearest))
        parts = [substring(line, 0, along), substring(line, along, line.length)]
        parts.sort(key=lambda part: part.length)
        shares = shapely.length(parts) / line.length
        if shares[0] * crack["placed"].length < _SHORTEST_PX * ground.pixel_m:
            raise GeocrackError("The point", "it is at the crack's end", "Click further along it")
        shorter = {"geometry": parts[0], "crack_id": bench.next_id("cracks", "crack_id")}
        longer = {"geometry": parts[1]}
        if self.trim:
            shorter["review"] = "rejected"
        return [
            bench.update("cracks", [self.crack], longer),
            bench.insert("cracks", shorter, like=self.crack),
        ]


class NextSquare(Message):
    """Close the spot check's open square, accepting what is left in it, and deal another."""

    name: Literal["square"]

    def changes(self, bench: Workbench) -> list[Change]:
        """Return what is to be saved."""
        file = bench.file
        squares = file.tables["spot_checks"]
        cracks = file.placed("cracks")
        changes = []
        for fid, square in squares.loc[~squares["checked"], "placed"].iloc[:1].items():
            shapely.prepare(square)
            is_inside = shapely.covers(square, cracks.geometry.array)
            left = cracks.index[is_inside & (cracks["review"] == "unreviewed")]
            changes.append(bench.update("spot_checks", [fid], {"checked": True}))
            changes += [bench.update("cracks", left, {"review": "accepted"})] if len(left) else []
        if squares["checked"].eq(False).sum() < 2 and (dealt := deal_square(file)):
            square, chance = dealt
            before = lengths_in(np.array([square]), cracks, file.placed("areas")).iloc[0]
            row = {"geometry": file.ground.to_layer(square), "chance": chance, "checked": False}
            changes.append(bench.insert("spot_checks", row | before.drop("detected_m").to_dict()))
        return changes


class Look(Message):
    """Change nothing, but save what has been viewed."""

    name: Literal["look"]

    def changes(self, bench: Workbench) -> list[Change]:
        """Return what is to be saved."""
        return []


class Undo(Message):
    """Take back the last action."""

    name: Literal["undo"]


class Request(Message):
    """An action, from a page that shows the file as it was at `revision`."""

    revision: int
    action: SetFields | AddArea | AddLine | Split | NextSquare | Look | Undo = Field(
        discriminator="name"
    )
    viewed: list[tuple[Coordinate, Coordinate, Coordinate, Coordinate]] = []
    """The left, top, right and bottom of each view that was close up, since the last action."""
