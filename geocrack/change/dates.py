"""When each epoch's imagery was taken, and the years between."""

from datetime import date, datetime
from statistics import median_low
from typing import NamedTuple

from geocrack.core.dates import parse_date
from geocrack.results.files import Summary

_DAYS_A_YEAR = 365.25
_FEWEST_DAYS = 30
"""Over a shorter time, growth a year would be mostly noise multiplied. Chosen by judgement."""


class EpochDates(NamedTuple):
    """The days on which the old and the new imagery were taken, where those are known."""

    old: date | None
    new: date | None

    @property
    def years(self) -> float | None:
        """The time between them, if it is known and long enough to give a rate."""
        if self.old and self.new and (self.new - self.old).days >= _FEWEST_DAYS:
            return (self.new - self.old).days / _DAYS_A_YEAR
        return None

    @property
    def is_reversed(self) -> bool:
        """Whether the old imagery is the later."""
        return bool(self.old and self.new and self.new < self.old)


def date_of(summary: Summary, given: str | date | None, option: str) -> date | None:
    """Return the date that the user gave, or else the middle one of a result's images."""
    if given is not None:
        return parse_date(str(given), option)
    taken = [source["acquired"] for source in summary["sources"] if source.get("acquired")]
    return datetime.fromisoformat(median_low(taken)).date() if taken else None
