"""Writing a result's cracks and areas in formats other than GeoPackage."""

import importlib.util
import io
import re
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
from geocrack.results.legend import SEALED, UNMEASURED, Symbol, area_symbol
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
    """Write the cracks, and any areas, in longitude and latitude, as RFC 7946 specifies.

    pandas encodes the fields and Shapely the lines. For 100,000 cracks that takes 1.5 s, and
    GDAL's GeoJSON driver 4.6 s.
    """
    for name, table in _tables(result).items():
        with path.with_stem(name).open("w", encoding="utf-8", newline="") as file:
            file.write(f'{{"type":"FeatureCollection","name":"{name}","features":[')
            separator = "\n"
            for part in _parts_in_degrees(table, result):
                fields = part.drop(columns="geometry").to_json(orient="records", lines=True)
                shapes = shapely.to_geojson(shapely.orient_polygons(part.geometry.array))
                for record, shape in zip(fields.splitlines(), shapes, strict=True):
                    file.write(separator)
                    file.write(f'{{"type":"Feature","properties":{record},"geometry":{shape}}}')
                    separator = ",\n"
            file.write("\n]}\n")


def _tables(result: ResultLayers) -> dict[str, GeoDataFrame]:
    """Return the layers to be exported, by name: the cracks, and the areas if there are any."""
    return {"cracks": result.cracks} | ({"areas": result.areas} if len(result.areas) else {})


def _parts_in_degrees(table: GeoDataFrame, result: ResultLayers) -> Iterator[GeoDataFrame]:
    """Yield one of a result's layers a few rows at a time, in rounded longitudes and latitudes."""
    # Nine decimals of a degree are 0.11 mm, which would lengthen lines from finer pixels.
    decimals = 9 if result.finest_pixel_mm >= 0.5 else 11
    to_degrees = transformer(result.crs, WGS84).transform

    def rounded_degrees(xy: Floats) -> Floats:
        return np.column_stack(to_degrees(*xy.T)).round(decimals)

    for start in range(0, len(table), LINES_AT_ONCE):
        part = table.iloc[start : start + LINES_AT_ONCE]
        shapes = shapely.transform(np.asarray(part.geometry.array), rounded_degrees)
        yield part.set_geometry(shapes, crs=WGS84)


def _write_shapefile(path: Path, result: ResultLayers) -> None:
    for name, table in _tables(result).items():
        file = path.with_stem(name)
        kind = "LineString" if name == "cracks" else "Polygon"
        write_layer(
            table.rename(columns=SHAPEFILE_NAMES), file, geometry_type=kind, encoding="UTF-8"
        )
        with reporting_gdal_errors(file), pyogrio_path(file) as written:  # it too fails in silence
            if pyogrio.read_dataframe(written).geometry.count() != len(table):
                raise write_error(file, "rows are missing")


def _write_csv(path: Path, result: ResultLayers) -> None:
    """Write the fields, and a point in the middle of each row. A shape would overflow a cell."""
    for name, table in _tables(result).items():
        shapes = np.asarray(table.geometry.array)
        if name == "cracks":
            middles = shapely.line_interpolate_point(shapes, 0.5, normalized=True)
        else:
            middles = shapely.point_on_surface(shapes)
        x, y = shapely.get_coordinates(middles).T
        write_csv(path.with_stem(name), table.drop(columns="geometry").assign(x=x, y=y))


def _write_parquet(path: Path, result: ResultLayers) -> None:
    for name, table in _tables(result).items():
        texts = [field for field, kind in LAYERS[name].fields.items() if kind.dtype == "str"]
        content = io.BytesIO()  # Arrow cannot open every name that Python can
        table.astype(dict.fromkeys(texts, "string")).to_parquet(content, index=False)
        path.with_stem(name).write_bytes(content.getbuffer())


def _write_kml(path: Path, result: ResultLayers) -> None:
    """Write a placemark for each crack, and for the outline of each area."""
    placemarks = []
    for name, table in _tables(result).items():
        fields = LAYERS[name].fields
        for part in _parts_in_degrees(table, result):
            rows = part[list(fields)].astype(object).where(part.notna(), None).to_dict("records")
            for row, symbol, shape in zip(rows, _symbols(part, result), part.geometry, strict=True):
                values = [(key, fields[key].label, row[key]) for key in row if row[key] is not None]
                lines = [" ".join(f"{x},{y}" for x, y in line.coords) for line in _lines(shape)]
                placemarks.append((values, symbol, lines))
    symbols = {symbol: number for number, symbol in enumerate({each[1]: 0 for each in placemarks})}
    text = template("cracks.kml").render(
        name=result.summary["name"], symbols=symbols, placemarks=placemarks
    )
    write_text(path, text.translate(_NOT_IN_XML))


def _write_dxf(path: Path, result: ResultLayers) -> None:
    """Write polylines on a CAD layer for each class of the legend, and for each type of area."""
    from ezdxf.filemanagement import new

    crs = result.crs
    if crs is not None and crs.is_geographic and len(result.coverage):
        crs = result.coverage.estimate_utm_crs()  # CAD cannot measure in degrees
    unit_m = round(crs.axis_info[0].unit_conversion_factor, 5) if crs and result.is_scaled else 0
    drawing = new("R2010", units=_DXF_UNITS.get(unit_m, 0))
    if crs is not None:
        drawing.header.custom_vars.append("CRS", crs.name)

    for name, table in _tables(result).items():
        table = table if crs == result.crs else table.to_crs(crs)
        is_resolved = table.get("width_resolved", [True] * len(table))
        for shape, symbol, resolved in zip(
            table.geometry, _symbols(table, result), is_resolved, strict=True
        ):
            ending = "" if resolved or symbol in (SEALED, UNMEASURED) else " unresolved"
            layer = re.sub(r"[^\w.]", "_", f"{name} {symbol.label}{ending}".upper())
            if layer not in drawing.layers:
                drawing.layers.add(layer, true_color=int(symbol.colour[1:], 16))
            for line in _lines(shape):
                points = shapely.get_coordinates(line).tolist()
                drawing.modelspace().add_lwpolyline(points, "xy", dxfattribs={"layer": layer})
        if name == "cracks" and len(table):
            low, high = np.reshape(table.total_bounds, (2, 2))
            drawing.set_modelspace_vport(1.1 * max(high - low), center=tuple((low + high) / 2))
    drawing.saveas(path)


def _symbols(table: GeoDataFrame, result: ResultLayers) -> list[Symbol]:
    """Return the symbol of each row of cracks or of areas."""
    if "area_id" in table:
        return [area_symbol(kind) for kind in table["type"]]
    symbols = result.legend.symbols
    return [symbols[index] for index in result.legend.classify(table)]


def _lines(shape: shapely.Geometry) -> Iterable[shapely.LineString]:
    """Return a line itself, or the rings of an area."""
    return [shape] if shape.geom_type == "LineString" else shapely.get_parts(shape.boundary)


class ExportFormat(NamedTuple):
    """A format that `--format` can ask for."""

    description: str
    write: Callable[[Path, ResultLayers], None] | None
    """None for the picture, which needs the imagery too."""
    package: str | None = None
    """What it needs from the `formats` extra."""
    needs_earth: bool = False


EXPORTS = {
    "shp": ExportFormat("Shapefile", _write_shapefile),
    "dxf": ExportFormat("DXF", _write_dxf, package="ezdxf"),
    "csv": ExportFormat("CSV", _write_csv),
    "kml": ExportFormat("KML", _write_kml, needs_earth=True),
    "parquet": ExportFormat("GeoParquet", _write_parquet, package="pyarrow"),
    "png": ExportFormat("PNG", None),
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
