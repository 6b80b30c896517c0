"""report.html: one file with no script, for the screen and for print."""

import re
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import pandas as pd

from geocrack.condition.axes import Axis
from geocrack.condition.layout import course_at
from geocrack.condition.report.colours import NOT_RATED, TYPE_COLOURS, rating_colours
from geocrack.condition.report.maps import pictures, rating_map
from geocrack.condition.report.strip_charts import strips
from geocrack.condition.report.tables import Tables
from geocrack.core.positions import format_chainage
from geocrack.core.units import METRES
from geocrack.geo.plane import GroundPlane
from geocrack.results.files import asset, template, write_text
from geocrack.results.imagery.sampling import ResultImagery

_PICTURED, _LISTED, _MOST_ROWS, _MOST_STRIPS = 6, 20, 150, 24
_BLANK = "\u2013"


@dataclass(frozen=True)
class _Wording:
    """Metric figures as the reader wants them. A missing one is a dash."""

    imperial: bool
    index_digits: int
    """As many as the rating goes by, so that 89.6 is not shown as a 90 that misses its band."""

    @property
    def long(self) -> str:
        return "ft" if self.imperial else "m"

    @property
    def short(self) -> str:
        return "in" if self.imperial else "mm"

    def number(self, value: float | None, digits: int = 0) -> str:
        return _BLANK if pd.isna(value) else f"{value + 1e-9:,.{digits}f}"  # type: ignore[operator]

    def index(self, value: float | None) -> str:
        return self.number(value, self.index_digits)

    def figure(self, value: float | None, power: int = 1) -> str:
        """A length or an area, without its unit."""
        shown = None if value is None else value / METRES[self.long] ** power
        if shown is not None and 1e-6 < shown < 0.05:
            return "<0.1"
        return self.number(shown, 1 if shown and shown < 1000 else 0)

    def length(self, metres: float) -> str:
        return f"{self.figure(metres)}\u00a0{self.long}"

    def area(self, square_metres: float) -> str:
        return f"{self.figure(square_metres, 2)}\u00a0{self.long}²"

    def size(self, square_metres: float) -> str:
        """A small area, as the square that it would fill."""
        side = f"{square_metres**0.5 / METRES[self.long]:.2g}"
        return f"{side} \u00d7 {side}\u00a0{self.long}"

    def width(self, mm: float | None, sign: str = "") -> str:
        if mm is None or pd.isna(mm):
            return _BLANK
        shown = round(mm / 25.4, 3) if self.imperial else round(mm, 2 if abs(mm) < 2 else 1)
        return f"{shown:{sign}g}\u00a0{self.short}"

    def bounded(self, mm: float, error_mm: float | None) -> str:
        """A width and its error, to the same decimal."""
        if error_mm is None or pd.isna(error_mm):
            return self.width(mm)
        size, digits = (25.4, 2) if self.imperial else (1, 1)
        digits += error_mm < 0.5
        return f"{mm / size:.{digits}f} ± {error_mm / size:.{digits}f}\u00a0{self.short}"

    def notice(self, text: str) -> str:
        def converted(match: re.Match[str]) -> str:
            return (self.area if match[2] else self.length)(float(match[1].replace(",", "")))

        return re.sub(r"(\d[\d,]*\.\d+) m(²)?(?!\w)", converted, text) if self.imperial else text

    def chainage(self, metres: float) -> str:
        return _BLANK if pd.isna(metres) else format_chainage(metres, self.imperial)


def _worst_first(units: pd.DataFrame, ratings: list[str]) -> pd.DataFrame:
    """The cracked units by rank, and then those that are not rated by their best case."""
    cracked = units[units["crack_length_m"] > units["unseen_m"]]
    at_best = cracked["rating_best"].map(ratings.index, na_action="ignore").astype(float)
    keys = ["rank", "at_best", "crack_length_m"]
    return cracked.assign(at_best=at_best).sort_values(keys, ascending=[True, False, False])


def write_report(
    path: Path, tables: Tables, imagery: ResultImagery, axis: Axis, plane: GroundPlane
) -> None:
    """Write the report, from tables and an axis that are in the ground plane."""
    summary = tables.summary
    units = tables.units
    course = partial(course_at, axis)
    worst = _worst_first(units, list(summary["ratings"]))
    charts = list(islice(strips(tables), _MOST_STRIPS + 1))
    seen = units[units["surveyed_m2"] > 0]
    listed = units if len(units) <= _MOST_ROWS else seen if len(seen) <= _MOST_ROWS else units[:0]
    page = template("report.html", __package__).render(
        **{key: value for key, value in summary.items() if key != "work"},
        figures=template("report_figures.html", __package__),
        method_part=template("report_method.html", __package__),
        style=asset("report.css", __package__),
        say=_Wording(tables.imperial, 0 if summary["method"]["rate_rounded"] else 1),
        known=pd.notna,
        colours=rating_colours(summary["ratings"]),
        no_rating=NOT_RATED,
        type_colours=TYPE_COLOURS,
        shares=units.groupby(units["rating"].fillna(NOT_RATED.label))["area_m2"].sum().to_dict(),
        map=rating_map(tables, course, on_earth=plane.centre is not None),
        strips=charts[:_MOST_STRIPS],
        has_more_strips=len(charts) > _MOST_STRIPS,
        has_chainage=units["start_m"].notna().any(),
        has_ranges=bool(summary["index"]["field"])
        or units["rating_best"].fillna("").ne(units["rating_worst"].fillna("")).any(),
        work=worst[:_LISTED].to_dict("records"),
        work_count=len(worst),
        unrated=units.loc[units["rank"].isna(), ["seal_m", "patch_m2"]].sum().to_dict(),
        pictured=[
            (unit, pictures(unit, tables, imagery, course))
            for _, unit in worst[:_PICTURED].iterrows()
        ],
        listed=listed.to_dict("records"),
        readings=[] if tables.checks is None else tables.checks[:_MOST_ROWS].to_dict("records"),
    )
    write_text(path, page)
