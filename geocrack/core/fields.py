"""The layers of a result and their fields."""

from typing import NamedTuple

FORMAT_VERSION = 2
"""Of a result's folder. Format 1 had no imagery store, no layer `areas`, and fewer fields."""
REVIEW_STATES = ("unreviewed", "accepted", "rejected")
CHANGES = ("new", "extended", "widened", "unchanged", "gone", "uncertain", "not_surveyed")

CRACK_TYPES = (
    *("longitudinal", "transverse", "diagonal", "edge", "block", "alligator"),
    *("horizontal", "vertical", "joint_reflection", "shoulder_drop_off", "bumps_and_sags"),
)
"""The values of `type` that QGIS and the review page offer for a line."""
AREA_TYPES = (
    *("alligator", "block", "patch", "pothole", "rutting", "ravelling", "weathering", "bleeding"),
    *("corrugation", "depression", "polished_aggregate", "railroad_crossing", "shoving"),
    *("slippage", "swell"),
    *("spall", "delamination", "exposed_rebar", "efflorescence", "seepage", "rust"),
)
"""Those that they offer for an area: the distresses of ASTM D6433, then defects of structures."""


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


_REVIEW_FIELDS = {
    "review": Field("str", "Review"),
    "type": Field("str", "Type"),
    "severity": Field("str", "Severity"),
    "note": Field("str", "Note"),
    "reviewer": Field("str", "Reviewed by"),
    "reviewed": Field("str", "Reviewed at"),
}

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
            **_REVIEW_FIELDS,
            "edited": Field("bool", "Drawn or reshaped"),
            "width_reason": Field("str", "Why unresolved"),
        },
    ),
    "areas": Layer(
        "MultiPolygon",
        {
            "area_id": Field("int64", "Area"),
            "area_m2": Field("float64", "Area (m²)"),
            "confidence": Field("float64", "Confidence"),
            **_REVIEW_FIELDS,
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
            "width_reason": Field("str", "Why unresolved"),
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
