"""Dates as people type them, and as reports write them."""

from datetime import date, datetime

from dateutil import parser

from geocrack.core.errors import UsageError


def parse_date(text: str, option: str) -> date:
    """Read a date in any usual spelling, unless it is incomplete or could be read in two ways."""
    remedy = "Write it as year-month-day, such as 2025-05-31"
    is_year_first = text.strip()[:4].isdigit()
    try:
        readings = {
            parser.parse(text, default=default, dayfirst=is_day_first and not is_year_first).date()
            for default, is_day_first in [(datetime(1, 1, 1), False), (datetime(2, 3, 3), True)]
        }
    except (ValueError, OverflowError):
        raise UsageError(option, f"{text!r} is not a date", remedy) from None
    if len(readings) > 1:
        raise UsageError(option, f"{text!r} could be more than one date", remedy)
    return readings.pop()


def format_date(day: date | str) -> str:
    """Return a date, or a time in ISO 8601, as in 31 May 2025, which no reader can mistake."""
    day = date.fromisoformat(str(day)[:10])
    return f"{day.day} {day:%B %Y}"
