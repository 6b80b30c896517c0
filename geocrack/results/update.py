"""Making every file of a result agree with its GeoPackage again, after a review."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from geocrack.core.fields import FORMAT_VERSION, LAYERS
from geocrack.geo.polygons import repaired
from geocrack.results.atomic import revised_files
from geocrack.results.digests import TABLES_PREFIX, digest
from geocrack.results.edits import read_edits, read_summary
from geocrack.results.exports import EXPORTS
from geocrack.results.files import Summary, write_json
from geocrack.results.findings import ResultLayers, conform_to_layer
from geocrack.results.geopackage import upgrade_geopackage
from geocrack.results.imagery.opening import open_imagery
from geocrack.results.kinds import OutputKind
from geocrack.results.manifest import MANIFEST, is_unchanged, read_manifest
from geocrack.results.read_layers import read_layer, with_standard_fields
from geocrack.results.result import Result
from geocrack.results.saving import file_state, save_edits
from geocrack.results.webmap.index import revise_index
from geocrack.results.write import with_relative_paths, write_derived_files

_GEOPACKAGE = "cracks.gpkg"
_DERIVED = (
    r"((cracks|areas)(_\d+)?\.(?!gpkg)\w+|map\.html|summary\.json|thumbnail\.jpg|map_tiles/.*)"
)
"""The files that follow from the GeoPackage, and the tiles of 0.5.0, which move to the store."""
_ALWAYS_WRITTEN = ("cracks.geojson", "map.html", "summary.json")
_INDEX_FILES = ("index.html", "index.csv", "summary.json", "map.js", "map.css")
_NO_IMAGERY = (
    "The folder imagery is missing, or part of it. The map shows what is left, and lines are "
    "measured only where that or the input is still there."
)


def batch_members(folder: Path) -> list[Path]:
    """Return the folders of the results that are still in a batch, or none if it is no batch."""
    if not (folder / "index.csv").exists():
        return []
    members = (folder / row["folder"] for row in _index_of(folder)["results"] if row["folder"])
    return [each for each in members if each.parent == folder and (each / _GEOPACKAGE).exists()]


def update_results(
    root: Path,
    folders: Sequence[Path],
    formats: Sequence[str] = (),
    *,
    is_replaceable: bool = False,
    on_updated: Callable[[Result, list[str]], object],
) -> None:
    """Save the measurements of results in their GeoPackages, and write their other files again.

    `root` is a batch that holds the `folders`, or else the only one of them. `formats` are added to
    those that each has. `--overwrite` goes on refusing to replace an edited GeoPackage, unless it
    `is_replaceable`. `on_updated` is called with each result and its notices.
    """
    in_batch = folders[0] != root
    listed = read_manifest(root / MANIFEST)
    prefixes = {folder: f"{folder.name}/" if in_batch else "" for folder in folders}
    # A folder that was copied by hand may have lost its hidden manifest.
    known = listed or [prefix + name for prefix in prefixes.values() for name in _ALWAYS_WRITTEN]
    wanted = set(prefixes.values())
    matches = map(re.compile(("([^/]+/)" if in_batch else "()") + _DERIVED).fullmatch, known)
    replaced = {match[0] for match in matches if match and match[1] in wanted}
    replaced |= set(_INDEX_FILES if in_batch else ())

    kind = OutputKind.BATCH if in_batch else OutputKind.RESULT
    with revised_files(root, kind, replaced) as revision:
        summaries = {}
        for folder, prefix in prefixes.items():
            path = folder / _GEOPACKAGE
            summary = read_summary(path)
            is_old = summary["format_version"] < FORMAT_VERSION
            recorded = listed.get(prefix + _GEOPACKAGE, TABLES_PREFIX)
            is_pristine = is_replaceable or (is_old and is_unchanged(path, recorded))
            former = [name for name in EXPORTS if f"{prefix}cracks.{name}" in replaced]
            present = [name for name in former if (folder / f"cracks.{name}").exists()]
            result, notices = _update(
                folder, summary, revision.staging / prefix, [*formats, *present], in_batch
            )
            revision.digests[prefix + _GEOPACKAGE] = digest(path) if is_pristine else recorded
            summaries[folder.name] = result.summary
            on_updated(result, notices)
        if in_batch:
            revise_index(revision.staging, _index_of(root), summaries)


def _index_of(batch: Path) -> Summary:
    try:
        index = json.loads((batch / "summary.json").read_bytes())
    except (OSError, ValueError):
        index = {}
    return {"results": []} | index


def _update(
    folder: Path, summary: Summary, staging: Path, formats: list[str], in_batch: bool
) -> tuple[Result, list[str]]:
    """Update one GeoPackage where it lies, and write what follows from it into `staging`."""
    path = folder / _GEOPACKAGE
    state = file_state(path)
    edits = read_edits(path, summary)
    store = open_imagery(folder, summary, edits.crs, must_save=True)
    stations = save_edits(path, edits, summary, state)
    if summary["format_version"] < FORMAT_VERSION:
        upgrade_geopackage(path, summary, edits.crs)
        summary = summary | {
            "format_version": FORMAT_VERSION,
            "width_method": "0.5.0",  # which `compare` must not set against today's
            "sources": [_without_absolute_paths(each, folder) for each in summary["sources"]],
            "has_imagery": bool(store.sources) or store.is_missing,
        }
    check = edits.spot_check
    summary = summary | {
        "updated": datetime.now(UTC).isoformat(timespec="seconds"),
        "spot_check": check and check.summary(summary["pixel_mm"] is not None),
    }

    layers = _read_layers(path, stations, summary, edits.plane.crs)
    staging.mkdir(exist_ok=True)
    written = write_derived_files(staging, layers, store, formats, in_batch=in_batch)
    write_json(staging / "summary.json", written)
    notices = [
        *edits.notices,
        *(each for each in written["notices"] if each not in summary["notices"]),
    ]
    if store.is_missing:
        notices.append(_NO_IMAGERY)
    result = Result(
        folder=folder,
        summary=written,
        cracks=layers.cracks,
        coverage=layers.coverage,
        station_table=layers.stations,
    )
    return result, notices


def _without_absolute_paths(source: Summary, folder: Path) -> Summary:
    """0.5.0 gave an input's path as it was typed."""
    is_found = all(Path(path).is_absolute() or Path(path).exists() for path in source["paths"])
    return with_relative_paths(source, folder) if is_found else source


def _read_layers(
    path: Path, stations: pd.DataFrame, summary: Summary, crs: CRS | None
) -> ResultLayers:
    """Return what a GeoPackage holds once it is up to date, with every layer in `crs`."""

    def parts(name: str) -> Iterable[GeoDataFrame]:
        for part in read_layer(path, name):
            part = with_standard_fields(part, name, path)
            yield part.to_crs(crs) if part.crs and crs else part.set_crs(crs, allow_override=True)

    def polygons(name: str) -> GeoDataFrame:
        table = pd.concat(parts(name))
        table = table.set_geometry(repaired(table.geometry))
        return conform_to_layer(LAYERS[name], table[shapely.area(table.geometry.array) > 0])

    cracks = pd.concat(parts("cracks"))
    cracks = cracks[shapely.length(cracks.geometry.array) > 0].reset_index(drop=True)
    if (cracks.geom_type != "LineString").any():
        cracks = cracks.set_geometry(cracks.line_merge())
    return ResultLayers(
        cracks=conform_to_layer(LAYERS["cracks"], cracks),
        stations=conform_to_layer(LAYERS["stations"], stations),
        coverage=polygons("coverage").reset_index(drop=True),
        areas=polygons("areas"),
        summary=summary,
    )
