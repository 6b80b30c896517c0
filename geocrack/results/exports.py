"""Writing a result's cracks in formats other than GeoPackage."""

import importlib.util
import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyogrio
import shapely
from geopandas import GeoDataFrame

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.fields import LAYERS
from geocrack.core.pixels import Floats
from geocrack.geo.frame import transformer
from geocrack.results.disk import write_error
from geocrack.results.files import reporting_gdal_errors, template, write_csv, write_text
from geocrack.results.findings import LINES_AT_ONCE, ResultLayers
from geocrack.results.geopackage import write_layer
from geocrack.results.webmap.plane import WGS84
from geocrack.vector.paths import pyogrio_path

SHAPEFILE_NAMES = {
    "width_mean_mm": "w_mean_mm",
    "width_max_mm": "w_max_mm",
    "width_error_mm": "w_err_mm",
    "width_resolved": "w_resolved",
    "width_reason": "w_reason",
    "width_mean_px": "w_mean_px",
    "orientation_deg": "orient_deg",
}
"""A Shapefile's field names have at most ten characters."""

_DXF_UNITS = {1: 6, 0.001: 4, 0.01: 5, 0.3048: 2, 0.0254: 1}
"""AutoCAD's code for a unit of so many metres. It has none for survey feet, 2 ppm longer."""
_NOT_IN_XML = dict.fromkeys(set(range(32)) - set(b"\t\n\r"), "?")


def write_geojson(path: Path, result: ResultLayers) -> None:
    """Write the cracks in longitude and latitude, as RFC 7946 specifies.

    pandas encodes the fields and Shapely the lines. For 100,000 cracks that takes 1.5 s, and
    GDAL's GeoJSON driver 4.6 s.
    """
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write('{"type":"FeatureCollection","name":"cracks","features":[')
        separator = "\n"
        for cracks in _parts_in_degrees(result):
            fields = cracks.drop(columns="geometry").to_json(orient="records", lines=True)
            lines = shapely.to_geojson(cracks.geometry.array)
            for record, line in zip(fields.splitlines(), lines, strict=True):
                file.write(separator)
                file.write(f'{{"type":"Feature","properties":{record},"geometry":{line}}}')
                separator = ",\n"
        file.write("\n]}\n")


def _parts_in_degrees(result: ResultLayers) -> Iterator[GeoDataFrame]:
    """Yield the cracks a few at a time, in rounded longitudes and latitudes."""
    # Nine decimals of a degree are 0.11 mm, which would lengthen lines from finer pixels.
    decimals = 9 if result.finest_pixel_mm >= 0.5 else 11
    to_degrees = transformer(result.crs, WGS84).transform

    def rounded_degrees(xy: Floats) -> Floats:
        return np.column_stack(to_degrees(*xy.T)).round(decimals)

    for start in range(0, len(result.cracks), LINES_AT_ONCE):
        cracks = result.cracks.iloc[start : start + LINES_AT_ONCE]
        lines = shapely.transform(np.asarray(cracks.geometry.array), rounded_degrees)
        yield cracks.set_geometry(lines, crs=WGS84)


def _write_shapefile(path: Path, result: ResultLayers) -> None:
    table = result.cracks.rename(columns=SHAPEFILE_NAMES)
    write_layer(table, path, geometry_type="LineString", encoding="UTF-8")
    with reporting_gdal_errors(path), pyogrio_path(path) as written:  # it too fails in silence
        if pyogrio.read_dataframe(written).geometry.count() != len(table):
            raise write_error(path, "rows are missing")


def _write_csv(path: Path, result: ResultLayers) -> None:
    """Write the fields and each crack's midpoint. A whole line would overflow a cell."""
    middles = shapely.line_interpolate_point(result.cracks.geometry.array, 0.5, normalized=True)
    fields = result.cracks.drop(columns="geometry")
    write_csv(path, fields.assign(x=shapely.get_x(middles), y=shapely.get_y(middles)))


def _write_kml(path: Path, result: ResultLayers) -> None:
    fields = LAYERS["cracks"].fields
    rows = result.cracks[list(fields)].astype(object)
    records = rows.where(rows.notna(), None).to_dict("records")
    lines = (
        " ".join(f"{longitude},{latitude}" for longitude, latitude in line.coords)
        for cracks in _parts_in_degrees(result)
        for line in cracks.geometry
    )
    text = template("cracks.kml").render(
        name=result.summary["name"],
        fields=fields,
        symbols=result.legend.symbols,
        cracks=zip(records, result.legend.classify(result.cracks), lines, strict=True),
    )
    write_text(path, text.translate(_NOT_IN_XML))


def _write_dxf(path: Path, result: ResultLayers) -> None:
    """Write polylines on a CAD layer for each class of the legend."""
    from ezdxf.filemanagement import new

    cracks = result.cracks
    if len(cracks) and cracks.crs is not None and cracks.crs.is_geographic:
        cracks = cracks.to_crs(cracks.estimate_utm_crs())  # CAD cannot measure in degrees
    has_unit = result.is_scaled and cracks.crs is not None
    unit_m = round(cracks.crs.axis_info[0].unit_conversion_factor, 5) if has_unit else 0
    drawing = new("R2010", units=_DXF_UNITS.get(unit_m, 0))
    if cracks.crs is not None:
        drawing.header.custom_vars.append("CRS", cracks.crs.name)

    symbols = result.legend.symbols
    classes = result.legend.classify(cracks)
    unresolved = ~cracks["width_resolved"].to_numpy() & (classes < len(result.legend.widths))
    for line, index, is_unresolved in zip(cracks.geometry, classes, unresolved, strict=True):
        words = f"cracks {symbols[index].label}" + (" unresolved" if is_unresolved else "")
        layer = words.upper().replace(" ", "_")
        if layer not in drawing.layers:
            drawing.layers.add(layer, true_color=int(symbols[index].colour[1:], 16))
        points = shapely.get_coordinates(line).tolist()
        drawing.modelspace().add_lwpolyline(points, format="xy", dxfattribs={"layer": layer})
    if len(cracks):
        low, high = np.reshape(cracks.total_bounds, (2, 2))
        drawing.set_modelspace_vport(height=1.1 * max(high - low), center=tuple((low + high) / 2))
    drawing.saveas(path)


def _write_parquet(path: Path, result: ResultLayers) -> None:
    content = io.BytesIO()  # Arrow cannot open every name that Python can
    texts = [name for name, field in LAYERS["cracks"].fields.items() if field.dtype == "str"]
    result.cracks.astype(dict.fromkeys(texts, "string")).to_parquet(content)
    path.write_bytes(content.getbuffer())


class ExportFormat(NamedTuple):
    """A format that `--format` can ask for."""

    description: str
    write: Callable[[Path, ResultLayers], None]
    package: str | None = None
    """What it needs from the `formats` extra."""
    needs_earth: bool = False


EXPORTS = {
    "shp": ExportFormat("Shapefile", _write_shapefile),
    "dxf": ExportFormat("DXF", _write_dxf, package="ezdxf"),
    "csv": ExportFormat("CSV", _write_csv),
    "kml": ExportFormat("KML", _write_kml, needs_earth=True),
    "parquet": ExportFormat("GeoParquet", _write_parquet, package="pyarrow"),
}
"""By name, which is also the suffix of the file."""


def check_formats(names: Iterable[str]) -> tuple[str, ...]:
    """Return the names as keys of `EXPORTS`. Call it before inference, so a typo fails early."""
    if isinstance(names, str):
        remedy = f"Write formats={names.replace(',', ' ').split()!r}"
        raise UsageError(f"formats={names!r}", "it must be a list of names, not a string", remedy)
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
