"""Making every file of a result agree with its GeoPackage again, after a review."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.fields import FORMAT_VERSION, LAYERS
from geocrack.results.atomic import revised_files
from geocrack.results.edits import read_edits, read_summary
from geocrack.results.exports import EXPORTS
from geocrack.results.files import Summary, write_json
from geocrack.results.findings import ResultLayers, conform_to_layer
from geocrack.results.geopackage import upgrade_geopackage
from geocrack.results.imagery.opening import open_imagery
from geocrack.results.manifest import MANIFEST, is_unchanged, read_manifest
from geocrack.results.read_layers import read_layer, with_standard_fields
from geocrack.results.result import Result
from geocrack.results.saving import file_state, save_edits
from geocrack.results.webmap.index import revise_index
from geocrack.results.write import with_relative_paths, write_derived_files

_DERIVED = re.compile(
    r"(cracks|areas)(_\d+)?\.(?!gpkg)\w+|map\.html|summary\.json|thumbnail\.jpg|map_tiles/.*"
)
"""The files that follow from the GeoPackage, and the tiles of 0.5.0, which move to the store."""
_ALWAYS_WRITTEN = ("cracks.geojson", "map.html", "summary.json")
_INDEX_FILES = ("index.html", "index.csv", "summary.json", "map.js", "map.css")
_NO_IMAGERY = (
    "The folder imagery is missing, or part of it. The map shows what is left, and lines are "
    "measured only where that or the input is still there."
)


def batch_of(folder: Path) -> Path | None:
    """Return the batch that the result in `folder` is a member of, if any."""
    if (folder / MANIFEST).exists():
        return None
    is_listed = f"{folder.name}/cracks.gpkg" in read_manifest(folder.parent / MANIFEST)
    return folder.parent if is_listed else None


def update_result(
    folder: Path, formats: Iterable[str] = (), *, is_replaceable: bool = False
) -> tuple[Result, list[str]]:
    """Save a result's measurements in its GeoPackage, and write its other files again.

    `formats` are added to those that it has. `--overwrite` goes on refusing to replace an edited
    GeoPackage, unless it `is_replaceable`. Returns the result and any notices.
    """
    path = folder / "cracks.gpkg"
    summary = read_summary(path)
    batch = batch_of(folder)
    prefix = f"{folder.name}/" if batch else ""
    listed = {
        name.removeprefix(prefix): digest
        for name, digest in read_manifest((batch or folder) / MANIFEST).items()
        if name.startswith(prefix)
    }
    # A folder that was copied by hand may have lost its hidden manifest.
    derived = [name for name in listed or _ALWAYS_WRITTEN if _DERIVED.fullmatch(name)]
    present = [name for name in derived if (folder / name).exists()]
    formats = [*formats, *(name for name in EXPORTS if f"cracks.{name}" in present)]
    is_old = summary["format_version"] < FORMAT_VERSION
    is_replaceable |= is_old and is_unchanged(path, listed.get(path.name, ""))
    replaced = [*(prefix + name for name in derived), *(_INDEX_FILES if batch else ())]

    with revised_files(batch or folder, replaced, path, is_replaceable) as staging:
        state = file_state(path)
        edits = read_edits(path, summary)
        store = open_imagery(folder, summary, edits.crs, must_save=True)
        save_edits(path, edits, summary, state)
        if is_old:
            summary["width_method"] = "0.5.0"  # which `compare` must not set against today's
            upgrade_geopackage(path, summary, edits.crs)
            summary["sources"] = [
                _without_absolute_paths(each, folder) for each in summary["sources"]
            ]
        summary["format_version"] = FORMAT_VERSION
        summary["has_imagery"] = bool(store.sources) or store.is_missing
        summary["updated"] = datetime.now(UTC).isoformat(timespec="seconds")
        notices = [*edits.notices, *[_NO_IMAGERY] * store.is_missing]
        layers = _read_layers(path, summary, edits.plane.crs)

        (staging / prefix).mkdir(exist_ok=True)
        written = write_derived_files(
            staging / prefix, layers, store, formats, in_batch=bool(batch)
        )
        write_json(staging / prefix / "summary.json", written)
        if batch:
            index = json.loads((batch / "summary.json").read_bytes())
            revise_index(staging, index, {folder.name: written})
    result = Result(
        folder=folder,
        summary=written,
        cracks=layers.cracks,
        coverage=layers.coverage,
        station_table=layers.stations,
    )
    return result, notices + [each for each in written["notices"] if each not in summary["notices"]]


def _without_absolute_paths(source: Summary, folder: Path) -> Summary:
    """0.5.0 gave an input's path as it was typed."""
    is_found = all(Path(path).is_absolute() or Path(path).exists() for path in source["paths"])
    return with_relative_paths(source, folder) if is_found else source


def _read_layers(path: Path, summary: Summary, crs: CRS | None) -> ResultLayers:
    """Return what a GeoPackage holds once it is up to date, with every layer in `crs`."""

    def parts(name: str) -> Iterable[GeoDataFrame]:
        for part in read_layer(path, name):
            part = with_standard_fields(part, name, path)
            yield part.to_crs(crs) if part.crs and crs else part.set_crs(crs, allow_override=True)

    def polygons(name: str) -> GeoDataFrame:
        table = pd.concat(parts(name))
        table = table.set_geometry(table.make_valid(method="structure", keep_collapsed=False))
        return conform_to_layer(LAYERS[name], table[shapely.area(table.geometry.array) > 0])

    cracks = pd.concat(parts("cracks"))
    cracks = cracks[shapely.length(cracks.geometry.array) > 0].reset_index(drop=True)
    if (cracks.geom_type != "LineString").any():
        cracks = cracks.set_geometry(cracks.line_merge())
    stations = (
        pd.DataFrame(part.drop(columns="geometry")).assign(x=part.geometry.x, y=part.geometry.y)
        for part in parts("stations")
    )
    return ResultLayers(
        cracks=conform_to_layer(LAYERS["cracks"], cracks),
        stations=conform_to_layer(LAYERS["stations"], pd.concat(stations, ignore_index=True)),
        coverage=polygons("coverage").reset_index(drop=True),
        areas=polygons("areas"),
        summary=summary,
    )
