"""The ways in which a standard turns a unit's quantities into an index and a rating.

Each is the table `[index]` of a standard's file. A group is the name of a deduct curve or of a set
of weights: a type of distress, or `linear` for the cracks that have none of their own.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from geocrack.condition.schema import Percent, Positive, Table, mistake
from geocrack.core.pixels import Floats, Ints

SEALED = "sealed"
"""Stands for the severity of sealed cracks, under an index that scores them apart."""

_SMALL_DEDUCT = 2
"""ASTM D6433, section 9.5: only deducts above this count towards the correction."""


class Scored(NamedTuple):
    """Distresses that an index scores together."""

    group: str
    severity: str
    quantity_unit: str
    """m, m2 or count."""


Densities = Mapping[Scored, Floats]
"""Each unit's quantity in 100 m² of surveyed surface."""


def _check_rows(axis_key: str, axis: list[float], rows: Mapping[str, list[float]]) -> None:
    if any(low >= high for low, high in pairwise(axis)):
        raise mistake(axis_key, "the values must rise")
    for key, row in rows.items():
        if len(row) != len(axis):
            raise mistake(key, f"it has {len(row)} values, and {axis_key} has {len(axis)}")


class _Named(Table):
    name: str
    """What the index is called while only cracking has been inspected."""
    full_name: str | None = None
    """What it is called once every distress has been."""

    def scored_severities(self) -> dict[str, tuple[str, list[str]]] | None:
        """Return for each group its key in the file and its severities, or None if any will do."""
        return None


class NumericIndex(_Named):
    """An index from 0 to 100, whose ratings are bands of it."""

    ratings: dict[str, Percent] = Field(min_length=2)
    """The least value that earns each rating."""
    rate_rounded: bool = True

    field: ClassVar[str] = "pci"
    higher_is_better: ClassVar[bool] = True

    @model_validator(mode="after")
    def _rates_every_value(self) -> Self:
        if min(self.ratings.values()) or len(set(self.ratings.values())) < len(self.ratings):
            raise mistake("ratings", "each needs its own least value, and one must start at 0")
        return self

    @property
    def fields(self) -> tuple[str, str, str]:
        """The names of the value, of its best case and of its worst case."""
        best, worst = ("high", "low") if self.higher_is_better else ("low", "high")
        return self.field, f"{self.field}_{best}", f"{self.field}_{worst}"

    @property
    def worst_value(self) -> float:
        """The bad end of the scale."""
        return 0 if self.higher_is_better else 100

    @property
    def best_first(self) -> list[str]:
        """The names of the ratings."""
        return sorted(self.ratings, key=self.ratings.__getitem__, reverse=self.higher_is_better)

    def rate(self, values: Floats) -> Ints:
        """Return the place in `best_first` of each value's rating."""
        values = np.floor(values + 0.5) if self.rate_rounded else values
        band = np.searchsorted(sorted(self.ratings.values()), values, "right") - 1
        return len(self.ratings) - 1 - band if self.higher_is_better else band


class DeductCurves(Table):
    """The deduct value by density, for each severity of one group."""

    density_pct: list[Positive] = Field(min_length=1)
    deduct: dict[str, list[Annotated[float, Field(ge=0)]]]

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        rows = {f"deduct.{severity}": row for severity, row in self.deduct.items()}
        _check_rows("density_pct", self.density_pct, rows)
        return self

    def read(self, severity: str, density_pct: Floats) -> Floats:
        """Interpolate in log density. A curve falls to zero before its start, and ends level."""
        first = self.density_pct[0]
        log_density = np.log(np.maximum(density_pct, first))
        deduct = np.interp(log_density, np.log(self.density_pct), self.deduct[severity])
        return deduct * np.minimum(density_pct / first, 1)


class Correction(Table):
    """The corrected deduct value by total deduct."""

    total: list[Annotated[float, Field(ge=0)]] = Field(min_length=2)
    corrected: list[list[Percent]] = Field(min_length=1)
    """A curve for each count of large deducts, from two on."""

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        rows = {f"corrected[{index}]": row for index, row in enumerate(self.corrected)}
        _check_rows("total", self.total, rows)
        return self

    def read(self, total: Floats, count: Ints) -> Floats:
        """Return the corrected value of each total, given its count of large deducts."""
        curves = [total, *(np.interp(total, self.total, row) for row in self.corrected)]
        return np.array(curves)[np.clip(count, 1, len(curves)) - 1, np.arange(len(total))]


class Deducts(NumericIndex):
    """The pavement condition index of ASTM D6433, section 9."""

    method: Literal["deducts"]
    length_unit_m: Positive
    """The unit of length in which the curves' densities are given."""
    curves: dict[str, DeductCurves]
    correction: Correction

    description: ClassVar[str] = (
        "Each density gives a deduct value from the standard's curves. The index is 100 less the "
        "largest corrected deduct value."
    )

    def scored_severities(self) -> dict[str, tuple[str, list[str]]]:
        return {
            group: (f"index.curves.{group}.deduct", list(curves.deduct))
            for group, curves in self.curves.items()
        }

    def deduct(self, scored: Scored, density: Floats) -> Floats:
        """Return the deduct value of each metric density."""
        power = {"m2": 0, "m": 1, "count": 2}[scored.quantity_unit]
        return self.curves[scored.group].read(scored.severity, density * self.length_unit_m**power)

    def score(self, densities: Densities) -> Floats:
        """Return each unit's index."""
        return self.pci(np.column_stack([self.deduct(*pair) for pair in densities.items()]))

    def pci(self, deducts: Floats | Sequence[Sequence[float]]) -> Floats:
        """Return the index of each unit from its row of deduct values."""
        deducts = -np.sort(-np.array(deducts, float), axis=1)
        rank = np.arange(deducts.shape[1])
        allowed_count = np.clip(1 + 9 / 98 * (100 - deducts[:, :1]), 1, 10)
        kept = deducts * np.clip(allowed_count - rank, 0, 1)
        large_count = (kept > _SMALL_DEDUCT).sum(axis=1)
        corrected = np.zeros(len(deducts))
        for count in rank[:10] + 1:
            total = np.where(rank < count, kept, np.minimum(kept, _SMALL_DEDUCT)).sum(axis=1)
            here = self.correction.read(total, np.minimum(large_count, count))
            corrected = np.maximum(corrected, here)
        needs_correction = (deducts > _SMALL_DEDUCT).sum(axis=1) > 1
        return np.clip(100 - np.where(needs_correction, corrected, deducts.sum(axis=1)), 0, 100)


class Weighted(NumericIndex):
    """The index of JTG 5210: a power of the weighted share of the surface that is damaged."""

    method: Literal["weighted"]
    factor: Positive
    power: Positive
    crack_width_m: Positive
    """The strip that a line is taken to damage."""
    sealed_weight: Positive | None = None
    """The weight of sealed cracks, in place of their severity's."""
    weights: dict[str, dict[str, Positive]]

    description: ClassVar[str] = (
        "The index falls from 100 with a power of the weighted share of the surface that is "
        "damaged."
    )

    def scored_severities(self) -> dict[str, tuple[str, list[str]]]:
        return {group: (f"index.weights.{group}", list(row)) for group, row in self.weights.items()}

    def score(self, densities: Densities) -> Floats:
        """Return each unit's index."""
        damage_ratio = np.sum([self._weight(key) * densities[key] for key in densities], axis=0)
        return np.clip(100 - self.factor * damage_ratio**self.power, 0, 100)

    def _weight(self, scored: Scored) -> float:
        width_m = self.crack_width_m if scored.quantity_unit == "m" else 1
        if scored.severity == SEALED and self.sealed_weight:
            return self.sealed_weight * width_m
        return self.weights[scored.group][scored.severity] * width_m


class WheelPaths(NumericIndex):
    """The cracking percent of HPMS: the share of the surface that is cracked wheel path."""

    method: Literal["wheel-paths"]
    width_m: Positive
    types: list[Literal["alligator", "longitudinal", "diagonal", "block"]] = Field(min_length=1)

    field: ClassVar[str] = "cracking_percent"
    higher_is_better: ClassVar[bool] = False
    description: ClassVar[str] = "The index is the share of the surface that is cracked wheel path."


class WorstSeverity(_Named):
    """No number: a unit is rated by its worst distress."""

    method: Literal["worst"]

    description: ClassVar[str] = "A unit is rated by the worst severity in it."


Index = Annotated[Deducts | Weighted | WheelPaths | WorstSeverity, Field(discriminator="method")]
