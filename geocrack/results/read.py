"""A result as its reviewer left it, in true ground metres."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from numpy.typing import NDArray
from pyproj import CRS

from geocrack.core.errors import GeocrackError
from geocrack.core.fields import FORMAT_VERSION, LAYERS, REVIEW_STATES
from geocrack.core.pixels import Floats, Ints
from geocrack.geo.frame import IDENTITY, UNPLACED, as_matrix
from geocrack.geo.plane import GroundPlane, is_on_earth
from geocrack.geo.polylines import PackedLines
from geocrack.geo.shortcut import CELL_M, in_cells
from geocrack.results.read_layers import NOT_A_RESULT, read_layer, read_numbers

if TYPE_CHECKING:
    from geocrack.results.result import Result

_ONE = "Give one of the results inside its folder"
_WIDTHS = ["crack_id", "along_m", "width_mm"]
_USED = ["stored_id", "source", "length_m", "width_mean_mm", "width_max_mm", "width_error_mm"]
_USED += ["width_resolved", "confidence", "sealed", "review", "edited"]
_YES = ("1", "1.0", "true", "True", "TRUE", "yes", "Yes", "YES")
"""A layer that was saved again by another program may hold its flags as text."""
_RESHAPED = 0.005
"""A line whose length is off its `length_m` by this share has been edited."""
_STATION_REACH_PX = 3
_ROWS = {"cracks": 50_000, "stations": 500_000}
"""Read at a time, so that no layer is held twice."""


@dataclass(frozen=True, kw_only=True)
class StoredResult:
    """A result's layers, with geometry in `plane` and no CRS. `plane.to_layer` is the way back."""

    folder: Path
    summary: dict[str, Any] = field(repr=False)
    crs: CRS | None
    """Of `coverage` as it is stored. A reviewer may have saved `cracks` in another."""
    plane: GroundPlane
    lines: NDArray | PackedLines = field(repr=False)
    """One for each row of `cracks`."""
    cracks: pd.DataFrame = field(repr=False)
    """The rows that were not rejected, with `length_m` measured from their geometry.

    `crack_id` is unique: a row whose id was null or taken gets a new one, and `stored_id` keeps
    what it had. `edited` marks rows that were drawn, split or reshaped. A missing width is null.
    """
    coverage: GeoDataFrame = field(repr=False)
    rejected: NDArray = field(repr=False)
    """The lines that a reviewer rejected."""
    notices: list[str]
    layer: Callable[..., GeoDataFrame] = field(repr=False)
    """Reads a layer as it is stored, given its name and any options of pyogrio's."""
    stations: Callable[[], Iterable[pd.DataFrame]] = field(repr=False)
    """Reads the numbers of `stations` in one part or more, indexed by `fids`."""

    @property
    def is_unplaced(self) -> bool:
        """Whether its coordinates are a photo's columns and minus its rows."""
        return bool(self.summary["sources"][0].get("transform") == list(UNPLACED[:6]))

    @cached_property
    def seen(self) -> shapely.Geometry:
        """All of `coverage`, as one area."""
        return shapely.union_all(self.coverage.geometry.array)

    @cached_property
    def corners(self) -> Floats:
        """Of the picture, in the plane. With several pictures, points round the ground seen."""
        source, *others = self.summary["sources"]
        if others:
            return shapely.get_coordinates(self.seen.convex_hull)
        pixels = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * (
            source["width_px"],
            source["height_px"],
        )
        matrix = np.reshape(source["transform"], (2, 3))
        return self.plane.xy_to_metres(pixels @ matrix[:, :2].T + matrix[:, 2])

    def widths(self) -> pd.DataFrame:
        """The `crack_id`, `along_m` and `width_mm` of the stations that still lie on `cracks`.

        They are sorted. Points are read only to find them again on lines that were edited.
        """
        cracks = self.cracks
        rows = cracks.loc[cracks["edited"], ["crack_id", "stored_id"]].dropna()
        unedited, kept, moved = pd.Index(cracks["crack_id"][~cracks["edited"]]), [], []
        for part in self.stations():
            kept.append(part.loc[unedited.get_indexer(part["crack_id"]) >= 0, _WIDTHS])
            kept[-1] = kept[-1].reset_index(drop=True)
            moved.append(part.index[part["crack_id"].isin(rows["stored_id"])])
        if len(fids := np.concatenate(moved)):
            pairs = _in_metres(self.layer("stations", fids=fids), self.plane)
            pairs = pairs.rename(columns={"crack_id": "stored_id"}).reset_index(names="station")
            pairs = pairs.merge(rows.reset_index(names="row"), on="stored_id")
            lines, points = self.lines[pairs["row"].to_numpy()], pairs.geometry.array
            pairs["along_m"] = shapely.line_locate_point(lines, points)
            pairs["gap_m"] = shapely.distance(lines, points)
            near = pairs[pairs["gap_m"] <= _STATION_REACH_PX * self.summary["pixel_mm"] / 1000]
            kept.append(near.sort_values("gap_m").drop_duplicates("station")[_WIDTHS])
        table = pd.DataFrame(pd.concat(kept, ignore_index=True))
        del kept
        table = table.astype({"crack_id": "int64", "along_m": float, "width_mm": float})
        ids, along_m = table["crack_id"].to_numpy(), table["along_m"].to_numpy()
        follows = (ids[1:] > ids[:-1]) | ((ids[1:] == ids[:-1]) & (along_m[1:] >= along_m[:-1]))
        return table if follows.all() else table.sort_values(_WIDTHS[:2], ignore_index=True)


def read_result(
    result: "str | PathLike[str] | Result", beside: GroundPlane | None = None, packed: bool = False
) -> StoredResult:
    """Open a result folder, its GeoPackage, or what `segment` returned.

    If the result and `beside` are both on Earth, it is read into that plane.
    """

    def on_disk(path: Path, summary: dict[str, Any], notices: list[str]) -> StoredResult:
        stations = partial(read_numbers, path, "stations", _WIDTHS, _ROWS["stations"])
        return _stored(path, summary, partial(read_layer, path), stations, notices, beside, packed)

    if isinstance(result, str | PathLike):
        path = Path(result)
        path = path / "cracks.gpkg" if path.is_dir() else path
        return on_disk(path, _read_summary(path), [])
    if not hasattr(result, "cracks"):
        raise GeocrackError(getattr(result, "folder", "RESULT"), "it is not one result", _ONE)
    path = result.folder / "cracks.gpkg"
    if result.is_edited_on_disk():
        notice = f"{path} has been edited, and was read in place of the layers in memory."
        return on_disk(path, result.summary, [notice])

    def held(
        name: str, fids: Ints | None = None, skip_features: int = 0, **options: Any
    ) -> GeoDataFrame:
        table = getattr(result, name).reset_index(drop=True)
        table = table[skip_features:][: options.get("max_features")]
        return (table if fids is None else table.loc[fids]).copy()

    stations = partial(_parts, held, "stations")
    return _stored(path, result.summary, held, stations, [], beside, packed)


def _stored(
    path: Path,
    summary: dict[str, Any],
    layer: Callable[..., GeoDataFrame],
    stations: Callable[[], Iterable[pd.DataFrame]],
    notices: list[str],
    beside: GroundPlane | None,
    packed: bool,
) -> StoredResult:
    if summary.get("pixel_mm") is None:
        raise GeocrackError(
            path.parent,
            "it has no scale, so its cracks are in pixels",
            "Run `geocrack segment` or `geocrack trace` again with --gsd, such as --gsd 2mm",
        )
    parts = _parts(layer, "cracks", columns=["crack_id", *_USED])
    first, coverage = next(parts), layer("coverage")
    plane = _plane(path, summary, first, coverage)
    if beside and beside.centre and plane.centre:
        plane = beside
    crs, coverage = coverage.crs, _in_metres(coverage, plane)
    coverage.geometry = coverage.make_valid(method="structure", keep_collapsed=False)
    coverage["area_m2"] = coverage.area
    for name in ("pixel_mm", "smallest_width_mm"):  # a polygon drawn in QGIS has neither
        sizes_mm = coverage.reindex(columns=[name])[name].astype(float)
        coverage[name] = sizes_mm.where(sizes_mm > 0, summary[name])
    tables, rejected = [], []
    lines: list[Any] = []
    for part in chain([first], parts):
        part = _reviewed(path, _in_metres(part, plane))
        is_rejected = part["review"] == "rejected"
        rejected.append(part.loc[is_rejected, ["stored_id", "geometry"]])
        part = _as_lines(part[~is_rejected])
        tables.append(pd.DataFrame(part[_USED]))
        lines.append((PackedLines.of if packed else np.asarray)(np.asarray(part.geometry.array)))
    struck = pd.concat(rejected)
    return StoredResult(
        folder=path.parent,
        summary=summary,
        crs=crs,
        plane=plane,
        lines=PackedLines.joined(lines) if packed else np.concatenate(lines),
        cracks=_numbered(pd.concat(tables, ignore_index=True), struck["stored_id"].max()),
        coverage=coverage[coverage["area_m2"] > 0].reset_index(drop=True),
        rejected=np.asarray(struck.geometry.array),
        notices=notices,
        layer=layer,
        stations=stations,
    )


def _read_summary(geopackage: Path) -> dict[str, Any]:
    path = geopackage.with_name("summary.json")
    if geopackage.suffix.lower() != ".gpkg" and geopackage.exists():
        raise GeocrackError(geopackage, "it is not a result", NOT_A_RESULT)
    if not geopackage.exists():
        if geopackage.with_name("index.csv").exists():
            raise GeocrackError(geopackage.parent, "it holds a result for each picture", _ONE)
        raise GeocrackError(geopackage, "it does not exist", NOT_A_RESULT)
    try:
        summary = json.loads(path.read_bytes())
        version = summary["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = "it is damaged" if path.exists() else "it does not exist"
        raise GeocrackError(path, cause, "Keep a result's files together, as written") from error
    if version != FORMAT_VERSION:
        cause = f"its format is version {version}, and this geocrack reads {FORMAT_VERSION}"
        raise GeocrackError(path, cause, "Upgrade geocrack")
    return summary


def _parts(layer: Callable[..., GeoDataFrame], name: str, **options: Any) -> Iterator[GeoDataFrame]:
    """At least one, which may be empty."""
    for start in count(0, _ROWS[name]):
        part = layer(name, skip_features=start, max_features=_ROWS[name], **options)
        if len(part) or not start:
            yield part
        if len(part) < _ROWS[name]:
            return


def _plane(path: Path, summary: dict[str, Any], *layers: GeoDataFrame) -> GroundPlane:
    crs, source = layers[0].crs, (summary.get("sources") or [{}])[0]
    if source.get("metres_per_unit"):
        return GroundPlane(crs=crs, matrix=as_matrix(source["metres_per_unit"]))
    if not is_on_earth(crs):
        cause = "nothing says how long a unit of its coordinates is"
        raise GeocrackError(path, cause, "Make the result again, with --gsd if it asks for one")
    samples = [layer.geometry.array[:: len(layer) // 1000 + 1] for layer in layers]
    xy: Floats = np.concatenate([shapely.get_coordinates(sample) for sample in samples])
    if not len(xy):
        raise GeocrackError(path, "it covers no ground", "Check the picture, and any --aoi")
    return GroundPlane.around(xy, crs, as_matrix(source.get("stretch", IDENTITY)))


def _in_metres(table: GeoDataFrame, plane: GroundPlane) -> GeoDataFrame:
    if table.crs and plane.crs and table.crs != plane.crs:
        table = table.to_crs(plane.crs)
    geometries = shapely.transform(np.asarray(table.geometry.array), partial(_projected, plane))
    return GeoDataFrame(table.drop(columns=table.geometry.name), geometry=geometries)


def _projected(plane: GroundPlane, xy: Floats) -> Floats:
    if plane.centre is None:
        return plane.xy_to_metres(xy)
    north = np.diff(plane.xy_to_layer(np.array([(0, 0), (0, CELL_M)])), axis=0)
    return in_cells(plane.xy_to_metres, xy, float(np.linalg.norm(north)))


def _reviewed(path: Path, cracks: GeoDataFrame) -> GeoDataFrame:
    """With every field, and with `review` in its own words."""
    cracks = cracks.assign(
        **{name: np.nan for name in LAYERS["cracks"].fields if name not in cracks}
    )
    codes, typed = pd.factorize(cracks["review"], use_na_sentinel=False)
    states = [(str(s).strip().lower() if pd.notna(s) else "") or REVIEW_STATES[0] for s in typed]
    if unknown := set(states) - set(REVIEW_STATES):
        cause = f"its field review holds {min(unknown)!r}"
        raise GeocrackError(path, cause, f"Use {', '.join(REVIEW_STATES)}")
    cracks["review"] = np.array(states, object)[codes]
    codes, names = pd.factorize(cracks["source"], use_na_sentinel=False)
    cracks["source"] = np.asarray(names, object)[codes]  # one text for each, not one for each row
    cracks["stored_id"] = cracks["crack_id"].astype(float)
    return cracks


def _as_lines(cracks: GeoDataFrame) -> GeoDataFrame:
    """A row for each LineString, with its own length, and fields of their types."""
    cracks = cracks[cracks.length > 0]
    if (shapely.get_type_id(cracks.geometry.array) != shapely.GeometryType.LINESTRING).any():
        cracks = cracks.set_geometry(cracks.line_merge()).explode()
    cracks = cracks.reset_index(drop=True)
    length_m = cracks.length
    cracks["edited"] = ~np.isclose(length_m, cracks["length_m"].astype(float), rtol=_RESHAPED)
    cracks["length_m"] = length_m
    for name in ("sealed", "width_resolved"):
        cracks[name] = cracks[name].isin([True, *_YES])
    for name in ("width_mean_mm", "width_max_mm", "width_error_mm"):
        cracks[name] = cracks[name].astype(float).where(lambda width: width >= 0)
    return cracks


def _numbered(cracks: pd.DataFrame, last_rejected: float) -> pd.DataFrame:
    ids = cracks["stored_id"]
    last_id = np.nanmax([0, ids.max(), last_rejected])
    unnamed = ids.isna() | ids.duplicated()
    cracks["edited"] |= unnamed | ids.duplicated(keep=False)
    cracks["crack_id"] = ids.mask(unnamed, last_id + unnamed.cumsum()).astype("int64")
    return cracks
