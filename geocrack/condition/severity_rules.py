"""The tables of a standard's file that give each kind of cracking its severity."""

import re
from itertools import pairwise
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from geocrack.condition.schema import Positive, Range, Table, mistake
from geocrack.core.pixels import Floats, Ints

_EITHER_SIDE_FACTOR = 1.3
"""By default, pieces whose side is within this factor of the limit's could be alligator or block.
Chosen by judgement."""


class Limit(NamedTuple):
    """The width at which a class ends, and whether that width is still in the class."""

    mm: float
    included: bool


def _limit(text: object) -> Limit:
    match = re.fullmatch(r"\s*(<=?)\s*(\d+\.?\d*)\s*", str(text))
    if not match:
        raise ValueError(f'{text!r} is not a limit such as "< 10" or "<= 75"')
    return Limit(float(match[2]), match[1] == "<=")


def _rising(limits: list[Limit]) -> list[Limit]:
    if any(low.mm >= high.mm for low, high in pairwise(limits)):
        raise ValueError("the limits must rise")
    return limits


class Grading(Table):
    """The severity of one kind of cracking, by its width and spacing."""

    severities: list[str] = Field(min_length=1)
    width_mm: Annotated[list[Annotated[Limit, BeforeValidator(_limit)]], AfterValidator(_rising)]
    spacing_m: list[Positive] = Field(default_factory=list)
    """Cracks closer together than the first are at least in the second class, and so on."""
    estimated: bool = False
    """Whether this rule stands in for what the standard leaves to an inspector's eye."""

    @model_validator(mode="after")
    def _has_a_limit_between_classes(self) -> Self:
        needed = len(self.severities) - 1
        if len(self.width_mm) != needed:
            raise mistake("width_mm", f"{needed + 1} severities need {needed} limits")
        if len(self.spacing_m) > needed or self.spacing_m != sorted(self.spacing_m)[::-1]:
            raise mistake("spacing_m", f"it takes up to {needed} limits, the widest first")
        return self

    def classes(self, width_mm: Floats, spacing_m: Floats | float = np.nan) -> Ints:
        """Return places in `severities`: the worse of what the width and the spacing give."""
        by_width = np.zeros(len(width_mm), np.int8)
        width_mm = np.round(width_mm, 6)
        for limit in self.width_mm:
            by_width += width_mm > limit.mm if limit.included else width_mm >= limit.mm
        by_spacing = np.zeros_like(by_width)
        for limit_m in self.spacing_m:
            by_spacing += spacing_m < limit_m
        return np.maximum(by_width, by_spacing)


class Transverse(Grading):
    """The rule for transverse cracks, where they have their own."""

    shortest_m: float = Field(0, ge=0)
    """Shorter cracks are not recorded."""
    worst_share: float | None = Field(None, gt=0, le=1)
    """A crack takes the worst severity that this share of its length has."""


class Pattern(Grading):
    """The rule for an area of cracks that close into pieces."""

    largest_piece_m2: Positive = Field(le=25)
    fewest_pieces: int = Field(4, ge=2)


class Block(Pattern):
    """The rule for block cracking."""

    shortest_m: float = Field(0, ge=0)
    """A shorter pattern is alligator cracking, if its pieces could be."""


class Alligator(Pattern):
    """The rule for alligator cracking."""

    either_piece_m2: Range | None = None
    by_breakup: bool = False
    """Whether a pattern is a class worse once it has closed, and again once it has broken up."""

    @model_validator(mode="after")
    def _doubts_its_limit(self) -> Self:
        low_m2, high_m2 = self.either_m2
        if not low_m2 <= self.largest_piece_m2 <= high_m2:
            raise mistake("either_piece_m2", "largest_piece_m2 must lie between the two")
        return self

    @property
    def either_m2(self) -> list[float]:
        """The smallest and the largest piece that could be of alligator or of block cracking."""
        factor = _EITHER_SIDE_FACTOR**2
        by_default = [self.largest_piece_m2 / factor, self.largest_piece_m2 * factor]
        return self.either_piece_m2 or by_default


class Parallel(Grading):
    """The rule for cracks side by side in a wheel path, which are early alligator cracking."""

    gap_m: Positive = Field(le=1)
    shortest_m: Positive
    narrowest_m: Positive
