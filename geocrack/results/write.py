"""Writing all the files of one result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from geopandas import GeoDataFrame
from pandas import DataFrame
from pyproj import CRS

from geocrack.core.fields import LAYERS, REVIEW_STATES
from geocrack.results.disk import relative_path
from geocrack.results.exports import EXPORTS, check_formats, write_geojson
from geocrack.results.files import Summary, write_json
from geocrack.results.findings import ResultLayers, conform_to_layer, empty_layer
from geocrack.results.geopackage import write_result_geopackage
from geocrack.results.imagery.store import ImagerySource, ImageryStore
from geocrack.results.imagery.write import finish_imagery
from geocrack.results.input_folders import note_folder
from geocrack.results.picture import THUMBNAIL, write_pictures, write_thumbnail
from geocrack.results.placed_photo import write_placed_photo
from geocrack.results.webmap.crack_map import write_map


def write_result(
    folder: Path,
    *,
    cracks: GeoDataFrame,
    stations: DataFrame,
    coverage: GeoDataFrame,
    summary: Summary,
    areas: GeoDataFrame | None = None,
    imagery: Sequence[ImagerySource] = (),
    destination: Path | None = None,
    formats: Iterable[str] = (),
    in_batch: bool = False,
) -> Summary:
    """Write a result into `folder`, which holds the files that `tile_imagery` gave for `imagery`.

    `stations` has columns `x` and `y` in place of a geometry. `areas` needs only a geometry and a
    `type`, and is numbered here. `destination` is where the folder will be moved to, if anywhere.

    Returns the summary as written. It has gained its totals, `has_imagery` and any notices of
    `write_derived_files`, and its inputs' paths are relative to the result.
    """
    destination = destination or folder
    result = ResultLayers(
        cracks=conform_to_layer(LAYERS["cracks"], cracks),
        stations=conform_to_layer(LAYERS["stations"], stations),
        coverage=conform_to_layer(LAYERS["coverage"], coverage),
        areas=_complete_areas(areas, cracks.crs),
        summary=summary,
    )
    folder.mkdir(parents=True, exist_ok=True)
    store = finish_imagery(folder, imagery)
    write_result_geopackage(folder / "cracks.gpkg", result)
    if store.levels and imagery[0].frame.approximate:
        write_placed_photo(folder / "photo.vrt", summary, store, destination)
    summary = write_derived_files(folder, result, store, formats, in_batch=in_batch)
    summary |= {
        "sources": [with_relative_paths(source, destination) for source in summary["sources"]],
        "has_imagery": bool(imagery),
    }
    write_json(folder / "summary.json", summary)
    return summary


def write_derived_files(
    folder: Path,
    result: ResultLayers,
    store: ImageryStore,
    formats: Iterable[str],
    *,
    in_batch: bool,
) -> Summary:
    """Write the map, the GeoJSON and the `EXPORTS` named in `formats`, without rejected rows.

    A result `in_batch` gets a thumbnail, and its map shares the code beside the batch's index.
    Returns the summary with its totals, and a notice for each format that had to be left out.
    """
    kept = result.without_rejected()
    totals = result.summary.get("totals", {}) | result.totals()
    notices = [*result.summary["notices"]]
    kept = replace(kept, summary=result.summary | {"totals": totals})

    write_map(folder / "map.html", kept, store, in_batch=in_batch)
    if in_batch:
        write_thumbnail(folder / THUMBNAIL, kept, store)
    if kept.is_on_earth:
        write_geojson(folder / "cracks.geojson", kept)
    for name in check_formats(formats):
        export = EXPORTS[name]
        if export.needs_earth and not kept.is_on_earth:
            notices.append(f"No {export.description} was written: it needs a place on Earth.")
        elif export.write:
            export.write(folder / f"cracks.{name}", kept)
        else:
            write_pictures(folder / f"cracks.{name}", kept, store)
    return kept.summary | {"notices": list(dict.fromkeys(notices))}


def with_relative_paths(source: Summary, folder: Path) -> Summary:
    """Return one of a summary's `sources`, with its paths as seen from the result's `folder`."""
    paths = map(str, source.get("paths", []))
    return source | {"paths": [path if "://" in path else _way_to(path, folder) for path in paths]}


def _way_to(path: str, folder: Path) -> str:
    way = relative_path(Path(path), folder)
    if "/" not in way:
        note_folder(Path(path).parent)
    return way


def _complete_areas(areas: GeoDataFrame | None, crs: CRS | None) -> GeoDataFrame:
    if areas is None:
        return empty_layer("areas", crs)
    usual = {"area_id": range(1, len(areas) + 1), "review": REVIEW_STATES[0]}
    missing = {name: values for name, values in usual.items() if name not in areas}
    return conform_to_layer(LAYERS["areas"], areas.assign(**missing))
