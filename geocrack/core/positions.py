"""Chainages, elevations and ranges as people type them."""

import re

from geocrack.core.errors import UsageError
from geocrack.core.units import METRES, parse_length

_STATION = re.compile(r"(?:k|km|ch|sta)?\.?\s*(\d+)\s*\+\s*(\d{2,3})((?:[.,]\d+)?)")
_ZERO = re.compile(r"0+[.,]?0*\s*[a-z]*")


def parse_position(text: str, option: str) -> float:
    """Read a length that may be zero or negative, or a chainage, and return metres.

    1+200 is a chainage in metres, and 12+00 a station in feet.
    """
    typed = str(text).strip().lower()
    sign, typed = (-1, typed[1:].strip()) if typed.startswith("-") else (1, typed)
    if match := _STATION.fullmatch(typed):
        whole, part, decimals = match.groups()
        unit = "m" if len(part) == 3 else "ft"
        return sign * float(whole + part + decimals.replace(",", ".")) * METRES[unit]
    return 0.0 if _ZERO.fullmatch(typed) else sign * parse_length(typed, option)


def format_chainage(metres: float, imperial: bool = False) -> str:
    """Return a chainage as 1+200 in metres or 12+00 in feet, with a decimal if it has one."""
    value = round(abs(metres) / METRES["ft" if imperial else "m"], 0 if imperial else 1)
    whole, part = divmod(value, 100 if imperial else 1000)
    digits = f"{part:0{4 if imperial else 5}.1f}".removesuffix(".0")
    return f"{'-' if metres < 0 and value else ''}{whole:.0f}+{digits}"


def parse_band(text: str, option: str) -> tuple[float, float]:
    """Read a range such as 5mm..19mm or 5-19mm, and return its ends in metres."""
    ends = re.split(r"\.\.+|-|\u2013|\bto\b", str(text).strip().lower())
    if len(ends) != 2:
        raise UsageError(option, f"{text!r} is not a range", "Give two lengths, as in 5mm..19mm")
    high = parse_length(ends[1], option)
    unit = "" if re.search(r"[a-z\"']", ends[0]) else re.sub(r"[\d\s.,]", "", ends[1])
    low = parse_position(ends[0] + unit, option)
    if low >= high:
        raise UsageError(option, f"{text} does not rise", "Give the smaller length first")
    return low, high
