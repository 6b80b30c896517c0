"""All the files of one result."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from operator import call
from pathlib import Path

from geopandas import GeoDataFrame
from pandas import DataFrame

from geocrack.core.fields import LAYERS
from geocrack.results.exports import EXPORTS, check_formats, write_geojson
from geocrack.results.files import Summary, gdal_folder, write_json
from geocrack.results.findings import Findings, conform_to_layer
from geocrack.results.geopackage import write_findings
from geocrack.results.imagery.write import Backdrop
from geocrack.results.placed_photo import write_placed_photo
from geocrack.results.webmap.crack_map import write_map


def write_result(
    folder: Path,
    *,
    cracks: GeoDataFrame,
    stations: DataFrame,
    coverage: GeoDataFrame,
    summary: Summary,
    views: list[Backdrop] | None = None,
    imagery: Iterable[Backdrop] = (),
    destination: Path | None = None,
    formats: Iterable[str] = (),
    helpers: Executor | None = None,
) -> Summary:
    """Write a result into `folder`, which already holds the views' `tile_imagery`.

    Returns the summary as written: it gains a notice for each format that this result cannot take.
    `helpers` write other files while this thread writes the GeoPackage.
    """
    views = views or list(imagery)
    exports = {name: EXPORTS[name] for name in check_formats(formats)}
    notices = list(summary["notices"])
    findings = Findings(
        cracks=conform_to_layer(LAYERS["cracks"], cracks),
        stations=conform_to_layer(LAYERS["stations"], stations),
        coverage=conform_to_layer(LAYERS["coverage"], coverage),
        summary=summary | {"notices": notices},
    )
    writers: dict[str, Callable[[Path, Findings], None]] = {}
    if findings.on_earth:
        writers["geojson"] = write_geojson
    for name, export in exports.items():
        if export.needs_earth and not findings.on_earth:
            notices.append(f"No {export.description} was written: it needs a place on Earth.")
        else:
            writers[name] = export.write
    folder.mkdir(parents=True, exist_ok=True)
    with gdal_folder(folder) as target:
        jobs = [partial(write_map, folder / "map.html", findings, views)]
        jobs += [partial(write, target / f"cracks.{x}", findings) for x, write in writers.items()]
        written = helpers.map(call, jobs) if helpers else map(call, jobs)
        write_findings(target / "cracks.gpkg", findings)
        list(written)
    is_placed_photo = views and views[0].frame.approximate
    if is_placed_photo:
        write_placed_photo(folder / "photo.vrt", summary["sources"][0])
    write_json(folder / "summary.json", findings.summary)
    return findings.summary
