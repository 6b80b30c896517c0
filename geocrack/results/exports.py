"""The cracks in formats other than GeoPackage."""

import importlib.util
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from geopandas import GeoDataFrame

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.fields import LAYERS
from geocrack.geo.frame import transformer
from geocrack.results.files import template, write_csv, write_error, write_text, writing
from geocrack.results.findings import LINES_AT_ONCE, Findings
from geocrack.results.geopackage import write_layer
from geocrack.results.webmap.plane import WGS84

SHAPEFILE_NAMES = {
    "width_mean_mm": "w_mean_mm",
    "width_max_mm": "w_max_mm",
    "width_error_mm": "w_err_mm",
    "width_resolved": "w_resolved",
    "width_mean_px": "w_mean_px",
    "orientation_deg": "orient_deg",
}
_DXF_UNITS = {1: 6, 0.001: 4, 0.01: 5, 0.3048: 2, 0.0254: 1}
"""AutoCAD's code for a unit of so many metres. It has none for survey feet, 2 ppm longer."""


def _positions(findings: Findings, vertex: str, separator: str) -> Iterator[str]:
    """Each crack's longitudes and latitudes as text, with a pair put in each `vertex`."""
    # Nine decimals of a degree are 0.11 mm, which would lengthen lines from finer pixels.
    number = "%.9f" if findings.finest_pixel_mm >= 0.5 else "%.11f"
    vertex = vertex.format(number, number)
    to_degrees = transformer(findings.crs, WGS84).transform
    for first in range(0, len(findings.cracks), LINES_AT_ONCE):
        lines = findings.cracks.geometry.array[first : first + LINES_AT_ONCE]
        xy = np.column_stack(to_degrees(*shapely.get_coordinates(lines).T))
        for start, end in pairwise([0, *np.cumsum(shapely.get_num_coordinates(lines)).tolist()]):
            yield separator.join([vertex] * (end - start)) % tuple(xy[start:end].ravel().tolist())


def write_geojson(path: Path, findings: Findings) -> None:
    """RFC 7946. GDAL's driver takes several times as long."""
    table = findings.cracks.drop(columns="geometry")
    records = table.to_json(orient="records", lines=True).splitlines() if len(table) else []
    lines = _positions(findings, "[{},{}]", ",")
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write('{"type":"FeatureCollection","name":"cracks","features":[')
        for index, (record, line) in enumerate(zip(records, lines, strict=True)):
            file.write(",\n" if index else "\n")
            file.write(f'{{"type":"Feature","properties":{record},')
            file.write(f'"geometry":{{"type":"LineString","coordinates":[{line}]}}}}')
        file.write("\n]}\n")


def _write_shapefile(path: Path, findings: Findings) -> None:
    table = findings.cracks.rename(columns=SHAPEFILE_NAMES)
    write_layer(table, path, geometry_type="LineString", encoding="UTF-8")
    with writing(path):
        if len(GeoDataFrame.from_file(path).dropna(subset="geometry")) != len(table):
            raise write_error(path, "rows are missing")


def _write_csv(path: Path, findings: Findings) -> None:
    """With each crack's midpoint. A whole line would overflow a spreadsheet's cell."""
    cracks = findings.cracks
    middle = shapely.line_interpolate_point(cracks.geometry.array, 0.5, normalized=True)
    table = cracks.drop(columns="geometry").assign(x=shapely.get_x(middle), y=shapely.get_y(middle))
    write_csv(path, table)


def _write_kml(path: Path, findings: Findings) -> None:
    cracks, legend, fields = findings.cracks, findings.legend, LAYERS["cracks"].fields
    rows = cracks[list(fields)].astype(object)
    lines = _positions(findings, "{},{}", " ")
    records = rows.where(rows.notna(), None).to_dict("records")
    text = template("cracks.kml").render(
        name=findings.summary["name"],
        fields=fields,
        symbols=legend.symbols,
        cracks=zip(records, legend.classify(cracks), lines, strict=True),
    )
    not_in_xml = dict.fromkeys(set(range(32)) - {9, 10, 13}, "?")
    write_text(path, text.translate(not_in_xml))


def _write_dxf(path: Path, findings: Findings) -> None:
    from ezdxf.filemanagement import new

    cracks, symbols = findings.cracks, findings.legend.symbols
    if len(cracks) and cracks.crs is not None and cracks.crs.is_geographic:
        cracks = cracks.to_crs(cracks.estimate_utm_crs())  # CAD cannot measure in degrees
    has_unit = findings.scaled and cracks.crs is not None
    unit_m = round(cracks.crs.axis_info[0].unit_conversion_factor, 5) if has_unit else 0
    drawing = new("R2010", units=_DXF_UNITS.get(unit_m, 0))
    if cracks.crs is not None:
        drawing.header.custom_vars.append("CRS", cracks.crs.name)

    classes = findings.legend.classify(cracks)
    unresolved = ~cracks["width_resolved"].to_numpy() & (classes < len(findings.legend.widths))
    for line, index, is_estimate in zip(cracks.geometry, classes, unresolved, strict=True):
        words = f"cracks {symbols[index].label}" + (" unresolved" if is_estimate else "")
        layer = words.upper().replace(" ", "_")
        if layer not in drawing.layers:
            drawing.layers.add(layer, true_color=int(symbols[index].colour[1:], 16))
        points = shapely.get_coordinates(line).tolist()
        drawing.modelspace().add_lwpolyline(points, format="xy", dxfattribs={"layer": layer})
    if len(cracks):
        low, high = np.reshape(cracks.total_bounds, (2, 2))
        drawing.set_modelspace_vport(1.1 * max(high - low), tuple((low + high) / 2))
    drawing.saveas(path)


def _write_parquet(path: Path, findings: Findings) -> None:
    content = io.BytesIO()  # Arrow cannot open every name that Python can
    findings.cracks.astype({"source": "string", "review": "string"}).to_parquet(content)
    path.write_bytes(content.getbuffer())


class Export(NamedTuple):
    description: str
    write: Callable[[Path, Findings], None]
    package: str | None = None
    """What it needs from the `formats` extra."""
    needs_earth: bool = False


EXPORTS = {
    "shp": Export("Shapefile", _write_shapefile),
    "dxf": Export("DXF", _write_dxf, package="ezdxf"),
    "csv": Export("CSV", _write_csv),
    "kml": Export("KML", _write_kml, needs_earth=True),
    "parquet": Export("GeoParquet", _write_parquet, package="pyarrow"),
}
"""By name, which is also the suffix of the file."""


def check_formats(names: Iterable[str]) -> tuple[str, ...]:
    """The names as keys of `EXPORTS`. Call before inference, so that a typo fails early."""
    keys = tuple(dict.fromkeys(name.strip().lower().lstrip(".") for name in names))
    for key in keys:
        if key not in EXPORTS:
            remedy = f"Use one of {', '.join(EXPORTS)}"
            raise UsageError(f"--format {key}", "unknown format", remedy)
        package = EXPORTS[key].package
        if package and importlib.util.find_spec(package) is None:
            remedy = 'Install it with: pip install "geocrack[formats]"'
            raise GeocrackError(f"--format {key}", f"needs the package {package}", remedy)
    return keys
