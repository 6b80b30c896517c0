"""The layers of a result and their fields."""

from typing import NamedTuple

FORMAT_VERSION = 2
"""Of a result's folder. Format 1 had no imagery store, and no error or trust for a station."""
REVIEW_STATES = ("unreviewed", "accepted", "rejected")
CHANGES = ("new", "extended", "widened", "unchanged", "gone", "uncertain", "not_surveyed")


class Field(NamedTuple):
    """A column of a layer."""

    dtype: str
    """As pandas names it."""
    label: str
    """What QGIS, the map and the reports call it."""


class Layer(NamedTuple):
    """A table of a GeoPackage: its kind of geometry, and its fields by name."""

    geometry_type: str | None
    """None for a plain table."""
    fields: dict[str, Field]


LAYERS = {
    "cracks": Layer(
        "LineString",
        {
            "crack_id": Field("int64", "Crack"),
            "network_id": Field("int64", "Network"),
            "source": Field("str", "Source"),
            "length_m": Field("float64", "Length (m)"),
            "width_mean_mm": Field("float64", "Mean width (mm)"),
            "width_max_mm": Field("float64", "Maximum width (mm)"),
            "width_error_mm": Field("float64", "Error of mean width, 90% (mm)"),
            "width_resolved": Field("bool", "Width resolved"),
            "length_px": Field("float64", "Length (px)"),
            "width_mean_px": Field("float64", "Mean width (px)"),
            "orientation_deg": Field("float64", "Orientation (°)"),
            "confidence": Field("float64", "Confidence"),
            "sealed": Field("bool", "Sealed"),
            "review": Field("str", "Review"),
        },
    ),
    "stations": Layer(
        "Point",
        {
            "crack_id": Field("int64", "Crack"),
            "along_m": Field("float64", "Distance along the crack (m)"),
            "width_mm": Field("float64", "Width (mm)"),
            "along_px": Field("float64", "Distance along the crack (px)"),
            "width_px": Field("float64", "Width (px)"),
            "width_error_mm": Field("float64", "Systematic error of width, 90% (mm)"),
            "width_trusted": Field("bool", "Plainly an open crack"),
        },
    ),
    "coverage": Layer(
        "MultiPolygon",
        {
            "source": Field("str", "Source"),
            "area_m2": Field("float64", "Area (m²)"),
            "pixel_mm": Field("float64", "Pixel size (mm)"),
            "smallest_width_mm": Field("float64", "Smallest measurable width (mm)"),
        },
    ),
}
