"""Labels that come as lines and polygons: drawn in a GIS, or a result that was reviewed."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PureWindowsPath

import numpy as np
import shapely
from affine import Affine
from geopandas import GeoDataFrame, GeoSeries
from numpy.typing import ArrayLike
from rasterio.features import rasterize

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import REVIEW_STATES
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes
from geocrack.geo import Frame
from geocrack.geo.plane import is_on_earth
from geocrack.raster.base import Raster, outline
from geocrack.results.result import Result
from geocrack.training import Mark
from geocrack.vector.read import read_layers

LOOKED_AT_PX = 128
"""This close to a label, whoever drew it is trusted to have labelled every crack."""

_STROKE_PX = 3.5
"""How far a drawn line may lie from its crack."""
_CLEARED_PX = 6
_WIDEST_CRACK_PX = 300
_RESULT_FIELDS = ["review", "width_mean_px", "confidence", "source"]


class Shapes:
    """Areas in pixel coordinates, each with its mark. Later ones are painted over earlier ones.

    Unless they are `complete`, only the ground near them is known to be background.
    """

    def __init__(self, areas: ArrayLike, marks: ArrayLike, *, complete: bool) -> None:
        self._tree, self._complete = shapely.STRtree(areas), complete
        self._marks = np.asarray(marks, np.uint8)

    def holds(self, box: Box) -> set[Mark]:
        marks = self._marks[self._tree.query(outline(box), "intersects")]
        told = {Mark(mark) for mark in marks[marks >= Mark.REJECTED]}
        return told | {Mark.BACKGROUND} if told or self._complete else told

    def marks(self, box: Box) -> Bytes:
        near = np.sort(self._tree.query(outline(box.grown(LOOKED_AT_PX))))
        areas, marks = self._tree.geometries[near], self._marks[near]
        painted = list(zip(areas, marks.tolist(), strict=True))
        if self._complete:
            return burnt(painted, box, Mark.BACKGROUND)
        around = shapely.buffer(shapely.simplify(areas[marks >= Mark.REJECTED], 8), LOOKED_AT_PX)
        return burnt([(area, Mark.BACKGROUND) for area in around] + painted, box, Mark.UNKNOWN)

    def close(self) -> None:
        pass


def burnt(areas: Sequence[tuple[shapely.Geometry, int]], box: Box, fill: int) -> Bytes:
    plane = np.full(box.shape, fill, np.uint8)
    if areas := [(area, int(value)) for area, value in areas if not area.is_empty]:
        rasterize(areas, out=plane, transform=Affine.translation(box.left, box.top))
    return plane


def as_marked(geometries: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Drawn geometry as areas and their marks: a polygon is an outline, and a line is a stroke."""
    shapes = shapely.make_valid(np.asarray(geometries, object))
    width = 2 * shapely.area(shapes) / np.maximum(shapely.length(shapes), 1e-9)
    is_line = width < 1  # so thin a polygon would fall between the pixels
    shapes[is_line] = shapely.buffer(shapes[is_line], _STROKE_PX)
    return shapes, np.where(is_line, Mark.STROKE, Mark.OUTLINE)


@dataclass(frozen=True, eq=False)
class Layer:
    """A file of drawn cracks. A result's rows have `review` and `width_mean_px` too."""

    path: Path
    table: GeoDataFrame
    sources: dict[PurePath, Affine | None] = field(default_factory=dict)
    """The files that a result was made from, each with the transform that it was given."""

    def owners(self, pictures: Sequence[Path]) -> set[Path]:
        """The pictures that it names, or is named after. Folders tell namesakes apart."""
        found = set()
        for source in self.sources or [self.path]:
            namesakes = [picture for picture in pictures if picture.stem == source.stem]
            ranks = [_shared_tail(picture.absolute(), source) for picture in namesakes]
            best = [p for p, rank in zip(namesakes, ranks, strict=True) if rank == max(ranks)]
            if len(best) > 1:
                cause = f"it could belong to {best[0]} or to {best[1]}"
                raise GeocrackError(self.path, cause, "Give only the right one")
            found.update(best)
        return found

    @property
    def is_result(self) -> bool:
        return "review" in self.table

    @property
    def has_labels(self) -> bool:
        return not self.is_result or (self.table["review"] != "unreviewed").any()

    def on(self, view: Raster) -> tuple[np.ndarray, np.ndarray]:
        """Its areas in the view's pixels, with their marks."""
        frame, table = view.frame, self.table
        given = next(iter(self.sources.values()), None)
        if given and view.decoders[0].header.georeference is None:  # --gsd may have moved it
            frame = Frame(shape=frame.shape, transform=given)
        if frame.on_earth and is_on_earth(table.crs):
            table = table.to_crs(frame.crs)
        table = table[np.isfinite(table.bounds).all(axis=1)]
        shapes = shapely.transform(np.asarray(table.geometry.array), frame.to_pixels)
        inside = shapely.intersects(shapely.envelope(shapes), outline(view.box))
        table, shapes = table[inside], shapes[inside]
        if not self.is_result:
            if (2 * shapely.area(shapes) > _WIDEST_CRACK_PX * shapely.length(shapes)).any():
                cause = f"it has a polygon over {_WIDEST_CRACK_PX} px wide, which is no crack"
                raise GeocrackError(self.path, cause, "Give the labelled area with --aoi instead")
            return as_marked(shapes)
        # Whoever accepts the true cracks has not looked at the rest. Whoever only rejects has.
        accepts = ((self.table["review"] == "accepted") & self.table["is_found"]).any()
        states = {"accepted": Mark.STROKE, "rejected": Mark.REJECTED}
        marks = table["review"].map(states).fillna(Mark.UNKNOWN if accepts else Mark.STANDING)
        half = table["width_mean_px"].to_numpy(float, na_value=0).clip(0, 100) / 2
        is_stroke = marks.isin([Mark.STROKE, Mark.STANDING])
        reach = np.where(is_stroke, np.maximum(half + 1, _STROKE_PX), half + _CLEARED_PX)
        return shapely.buffer(shapes, reach, quad_segs=4), marks.to_numpy(np.uint8)


def _shared_tail(first: PurePath, second: PurePath) -> int:
    return sum(first.parts[-n:] == second.parts[-n:] for n in range(1, len(second.parts) + 1))


def read_layer(given: Path | GeoDataFrame | GeoSeries | Result) -> Layer:
    """Every line and polygon in a file, or the layer `cracks` of a result."""
    if isinstance(given, Result):
        return _reviewed(given.folder / "cracks.gpkg", given.cracks)
    if isinstance(given, Path):
        path, named = given, read_layers(given, _RESULT_FIELDS)
    else:
        table = given.to_frame() if isinstance(given, GeoSeries) else given
        path = Path(type(given).__name__)
        named = {"": GeoDataFrame(table.filter(_RESULT_FIELDS), geometry=given.geometry)}
    layers = [layer for layer in named.values() if len(layer)]
    if results := [layer for layer in named.values() if "review" in layer]:
        return _reviewed(path, results[0])
    crs = next((layer.crs for layer in layers if layer.crs), None)
    shapes = [
        shape
        for layer in layers
        for shape in (layer.to_crs(crs) if layer.crs else layer).geometry.force_2d()
        if shape and shape.length
    ]
    if not shapes:
        raise GeocrackError(path, "it holds no lines or polygons", "Draw the cracks, and save")
    return Layer(path, GeoDataFrame(geometry=shapes, crs=crs))


def _reviewed(path: Path, cracks: GeoDataFrame) -> Layer:
    """A line with no `confidence` was drawn, and so is a crack unless it was rejected."""
    cracks = cracks.reindex(columns=["geometry", *_RESULT_FIELDS])
    typed = cracks["review"].astype(object).fillna("").astype(str).str.strip().str.lower()
    cracks["review"] = typed.replace("", REVIEW_STATES[0])
    if unknown := set(cracks["review"]) - set(REVIEW_STATES):
        remedy = f"Use {', '.join(REVIEW_STATES)}"
        raise GeocrackError(path, f"{min(unknown)!r} is not a state of review", remedy)
    cracks["is_found"] = cracks["confidence"].notna()
    cracks.loc[~cracks["is_found"] & (cracks["review"] != "rejected"), "review"] = "accepted"
    named = cracks["source"].dropna().unique()
    sources: dict[PurePath, Affine | None] = {PureWindowsPath(str(name)): None for name in named}
    with suppress(OSError, ValueError, KeyError, TypeError):  # the file may have been moved alone
        listed = json.loads(path.with_name("summary.json").read_bytes())["sources"]
        if path.name == "cracks.gpkg":
            sources = {
                PureWindowsPath(file): Affine(*source["transform"])
                for source in listed
                for file in source["paths"]
            }
    return Layer(path, cracks.set_geometry(cracks.geometry.force_2d()), sources)
