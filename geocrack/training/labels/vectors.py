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

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import REVIEW_STATES
from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes
from geocrack.geo import Frame
from geocrack.geo.plane import is_on_earth
from geocrack.raster import Image
from geocrack.raster.base import outline
from geocrack.results.result import Result
from geocrack.training.label_mask import Label
from geocrack.training.labels.images import paint
from geocrack.vector.read import read_layers

LOOKED_AT_PX = 128
"""This close to a label, whoever drew it is trusted to have labelled every crack."""

_STROKE_PX = 3.5
"""How far a drawn line may lie from its crack."""
_REJECTED_MARGIN_PX = 6
"""How far beyond its own width a rejected line is taken to be free of cracks."""
_WIDEST_CRACK_PX = 300
_RESULT_FIELDS = ["review", "width_mean_px", "confidence", "source"]


class VectorLabels:
    """A `LabelSource` of areas in pixel coordinates, each with its label and the last on top.

    Unless they are `complete`, only the pixels near them are known to be background.
    """

    def __init__(self, areas: ArrayLike, labels: ArrayLike, *, complete: bool) -> None:
        self._tree = shapely.STRtree(areas)
        self._labels = np.asarray(labels, np.uint8)
        self._complete = complete

    def labels_in(self, box: Box) -> set[Label]:
        """The kinds of label in a window. An empty set means that nobody labelled it."""
        labels = self._labels[self._tree.query(outline(box), "intersects")]
        drawn = {Label(label) for label in labels[labels >= Label.REJECTED]}
        return drawn | {Label.BACKGROUND} if drawn or self._complete else set()

    def label_mask(self, box: Box) -> Bytes:
        """The label mask of a window."""
        near = np.sort(self._tree.query(outline(box.grown(LOOKED_AT_PX))))
        areas, labels = self._tree.geometries[near], self._labels[near]
        on_top = list(zip(areas, labels.tolist(), strict=True))
        if self._complete:
            return paint(on_top, box, Label.BACKGROUND)
        around = shapely.buffer(shapely.simplify(areas[labels >= Label.REJECTED], 8), LOOKED_AT_PX)
        return paint([(area, Label.BACKGROUND) for area in around] + on_top, box, Label.UNKNOWN)

    def close(self) -> None:
        """It has no file open."""


def as_labelled_areas(geometries: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Drawn cracks as areas and their labels: a polygon is an outline, and a line is a stroke."""
    shapes = shapely.make_valid(np.asarray(geometries, object))
    width = 2 * shapely.area(shapes) / np.maximum(shapely.length(shapes), 1e-9)
    is_line = width < 1  # so thin a polygon would fall between the pixels
    shapes[is_line] = shapely.buffer(shapes[is_line], _STROKE_PX)
    return shapes, np.where(is_line, Label.STROKE, Label.OUTLINE)


@dataclass(frozen=True, eq=False)
class LabelLayer:
    """The cracks of one file, in its own CRS. A result's rows also have their state of review."""

    path: Path
    table: GeoDataFrame
    sources: dict[PurePath, Affine | None] = field(default_factory=dict)
    """The files that a result was made from, each with the transform that it was given."""

    @property
    def has_labels(self) -> bool:
        """False for a result that nobody has reviewed."""
        return "review" not in self.table or (self.table["review"] != "unreviewed").any()

    def named_images(self, images: Sequence[Path]) -> set[Path]:
        """The images that it names, or is named after. Their folders tell namesakes apart."""
        found = set()
        for source in self.sources or [self.path]:
            namesakes = [image for image in images if image.stem == source.stem]
            ranks = [_shared_tail(image.absolute(), source) for image in namesakes]
            best = [x for x, rank in zip(namesakes, ranks, strict=True) if rank == max(ranks)]
            if len(best) > 1:
                cause = f"it could belong to {best[0]} or to {best[1]}"
                raise GeocrackError(self.path, cause, "Give only the right one")
            found.update(best)
        return found

    def areas_on(self, image: Image) -> tuple[np.ndarray, np.ndarray]:
        """Its areas in an image's pixel coordinates, and their labels."""
        frame, table = image.frame, self.table
        transform = next(iter(self.sources.values()), None)
        if transform and image.decoders[0].header.georeference is None:  # as with --gsd
            frame = Frame(shape=frame.shape, transform=transform)
        if frame.on_earth and is_on_earth(table.crs):
            table = table.to_crs(frame.crs)
        table = table[np.isfinite(table.bounds).all(axis=1)]
        shapes = shapely.transform(np.asarray(table.geometry.array), frame.to_pixels)
        inside = shapely.intersects(shapely.envelope(shapes), outline(image.box))
        shapes = shapes[inside]
        if "review" in table:
            return self._reviewed_areas(table[inside], shapes)
        if (2 * shapely.area(shapes) > _WIDEST_CRACK_PX * shapely.length(shapes)).any():
            cause = f"it has a polygon over {_WIDEST_CRACK_PX} px wide, which is no crack"
            raise GeocrackError(self.path, cause, "Give the labelled area with --aoi instead")
        return as_labelled_areas(shapes)

    def _reviewed_areas(
        self, rows: GeoDataFrame, lines: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # Whoever accepts the true cracks has not looked at the rest. Whoever only rejects has.
        accepts = ((self.table["review"] == "accepted") & self.table["confidence"].notna()).any()
        labels = rows["review"].map({"accepted": Label.STROKE, "rejected": Label.REJECTED})
        labels = labels.fillna(Label.UNKNOWN if accepts else Label.UNREVIEWED)
        half_px = rows["width_mean_px"].to_numpy(float, na_value=0).clip(0, 100) / 2
        is_crack = labels.isin([Label.STROKE, Label.UNREVIEWED])
        reach = np.where(
            is_crack, np.maximum(half_px + 1, _STROKE_PX), half_px + _REJECTED_MARGIN_PX
        )
        return shapely.buffer(lines, reach, quad_segs=4), labels.to_numpy(np.uint8)


def _shared_tail(first: PurePath, second: PurePath) -> int:
    """How many parts two paths share at their ends."""
    return sum(first.parts[-n:] == second.parts[-n:] for n in range(1, len(second.parts) + 1))


def read_label_layer(given: Path | GeoDataFrame | GeoSeries | Result) -> LabelLayer:
    """Read the cracks of a reviewed result, or else every line and polygon of a file or table."""
    if isinstance(given, Result):
        return _read_review(given.folder / "cracks.gpkg", given.cracks)
    if isinstance(given, Path):
        path = given
        layers = list(read_layers(given).values())
    else:
        path = Path(type(given).__name__)
        layers = [given.to_frame("geometry") if isinstance(given, GeoSeries) else given]
    layers = [_with_result_fields(layer) for layer in layers]
    # A result's `areas` are reviewed too, but say nothing of where single cracks run.
    if reviews := [x for x in layers if "review" in x and "area_id" not in x]:
        if not all(other.equals(reviews[0]) for other in reviews):
            cause = "it has several layers of reviewed cracks, and they differ"
            raise GeocrackError(path, cause, "Keep the one that holds your review")
        return _read_review(path, reviews[0])
    crs = next((layer.crs for layer in layers if len(layer) and layer.crs), None)
    shapes = [
        shape
        for layer in layers
        for shape in (layer.to_crs(crs) if layer.crs and crs else layer).geometry.force_2d()
        if shape and shape.length
    ]
    if not shapes:
        raise GeocrackError(path, "it holds no lines or polygons", "Draw the cracks, and save")
    return LabelLayer(path, GeoDataFrame(geometry=shapes, crs=crs))


def _with_result_fields(layer: GeoDataFrame) -> GeoDataFrame:
    """The layer with only those of a result's fields that it has, in any letter case."""
    names = {str(name).strip().lower(): name for name in layer.columns}
    fields = {name: layer[names[name]] for name in (*_RESULT_FIELDS, "area_id") if name in names}
    return GeoDataFrame(fields, geometry=layer.geometry.rename("geometry"))


def _read_review(path: Path, cracks: GeoDataFrame) -> LabelLayer:
    """A line with no `confidence` was drawn by the reviewer, so it is a crack unless rejected."""
    cracks = cracks.reindex(columns=["geometry", *_RESULT_FIELDS])
    typed = cracks["review"].astype(object).fillna("").astype(str).str.strip().str.lower()
    cracks["review"] = typed.replace("", REVIEW_STATES[0])
    if unknown := set(cracks["review"]) - set(REVIEW_STATES):
        remedy = f"Use {', '.join(REVIEW_STATES)}"
        raise GeocrackError(path, f"{min(unknown)!r} is not a state of review", remedy)
    cracks.loc[cracks["confidence"].isna() & (cracks["review"] != "rejected"), "review"] = (
        "accepted"
    )
    names = cracks["source"].dropna().unique()
    sources = _sources_in_summary(path) or {PureWindowsPath(str(name)): None for name in names}
    return LabelLayer(path, cracks.set_geometry(cracks.geometry.force_2d()), sources)


def _sources_in_summary(geopackage: Path) -> dict[PurePath, Affine | None]:
    """The images of a result with their transforms, unless its GeoPackage was moved or renamed."""
    sources: dict[PurePath, Affine | None] = {}
    if geopackage.name != "cracks.gpkg":
        return sources
    with suppress(OSError, ValueError, KeyError, TypeError):
        for source in json.loads(geopackage.with_name("summary.json").read_bytes())["sources"]:
            for name in source["paths"]:
                in_place = geopackage.parent / name
                path = in_place.resolve() if in_place.exists() else PureWindowsPath(name)
                sources[path] = Affine(*source["transform"])
    return sources
