"""Writing all the files of one result."""

from collections.abc import Iterable, Sequence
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
from geocrack.results.imagery.store import ImagerySource
from geocrack.results.imagery.write import finish_imagery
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
    views: Sequence[ImagerySource] = (),
    helpers: object = None,
) -> Summary:
    """Write a result into `folder`, which holds the files that `tile_imagery` gave for `imagery`.

    `stations` has columns `x` and `y` in place of a geometry. `areas` needs only a geometry and a
    `type`, and is numbered here. `destination` is where the folder will be moved to, if anywhere.
    `formats` names the `EXPORTS` to write beside the usual files.

    Returns the summary as written. Its inputs' paths are then relative to the result, and it has
    gained `has_imagery` and a notice for each format that this result cannot be given in.
    """
    destination = destination or folder
    imagery = imagery or views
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
    write_map(folder / "map.html", result, store)
    if result.is_on_earth:
        write_geojson(folder / "cracks.geojson", result)
    if store.levels and imagery[0].frame.approximate:
        write_placed_photo(folder / "photo.vrt", summary, store, destination)
    notices = _write_exports(folder, result, formats)
    summary = summary | {
        "notices": [*summary["notices"], *notices],
        "sources": [_with_relative_paths(source, destination) for source in summary["sources"]],
        "has_imagery": bool(imagery),
    }
    write_json(folder / "summary.json", summary)
    return summary


def _complete_areas(areas: GeoDataFrame | None, crs: CRS | None) -> GeoDataFrame:
    if areas is None:
        return empty_layer("areas", crs)
    usual = {"area_id": range(1, len(areas) + 1), "review": REVIEW_STATES[0]}
    missing = {name: values for name, values in usual.items() if name not in areas}
    return conform_to_layer(LAYERS["areas"], areas.assign(**missing))


def _write_exports(folder: Path, result: ResultLayers, formats: Iterable[str]) -> list[str]:
    """Write the cracks in other formats, and return a notice for each that had to be left out."""
    notices = []
    for name in check_formats(formats):
        export = EXPORTS[name]
        if export.needs_earth and not result.is_on_earth:
            notices.append(f"No {export.description} was written: it needs a place on Earth.")
        else:
            export.write(folder / f"cracks.{name}", result)
    return notices


def _with_relative_paths(source: Summary, folder: Path) -> Summary:
    paths = [
        path if "://" in path else relative_path(Path(path), folder)
        for path in map(str, source.get("paths", []))
    ]
    return source | {"paths": paths}
