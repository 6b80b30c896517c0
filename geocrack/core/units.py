"""Lengths and numbers as people type them."""

import re

from geocrack.core.errors import UsageError

METRES = {
    "µm": 1e-6,
    "um": 1e-6,
    "mm": 0.001,
    "cm": 0.01,
    "m": 1.0,
    "km": 1000.0,
    "in": 0.0254,
    "ft": 0.3048,
    "yd": 0.9144,
    "mi": 1609.344,
}
"""The metres in each unit."""

NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?"
"""A pattern for what `parse_number` reads."""

_SPELLINGS = {
    "µm": "μm|microns?|micromet(?:er|re)s?",
    "mm": "millimet(?:er|re)s?",
    "cm": "centimet(?:er|re)s?",
    "m": "met(?:er|re)s?",
    "km": "kilomet(?:er|re)s?",
    "in": 'inch(?:es)?|"',
    "ft": "foot|feet|'",
    "yd": "yards?",
    "mi": "miles?",
}
_LENGTH = re.compile(rf"\+?({NUMBER})\s*(.*?)\.?(?:\s*/\s*(?:px|pix|pixel))?")


def parse_number(text: str, option: str) -> float:
    """Read a number with a decimal point or comma. A comma that may mark thousands is refused.

    `option` names the number in an error.
    """
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UsageError(
            option,
            f"the comma in {text} could mark decimals or thousands",
            f"Write {text.replace(',', '.')} or {text.replace(',', '')}",
        )
    return float(text.replace(",", "."))


def parse_length(text: str, option: str) -> float:
    """Read a positive length with its unit, such as "2mm" or "2,5 MM", and return metres.

    `option` names the length in an error.
    """
    typed = str(text).strip()
    units = ", ".join(unit for unit in METRES if unit.isascii())
    match = _LENGTH.fullmatch(typed.lower())
    if not match:
        raise UsageError(
            option, f"{typed!r} is not a positive length", "Give a number and a unit, such as 2mm"
        )
    number, unit = match.groups()
    if not unit:
        raise UsageError(
            option, f"{typed} has no unit", f"Add one, as in {number}mm or {number}m ({units})"
        )
    unit = next((short for short, long in _SPELLINGS.items() if re.fullmatch(long, unit)), unit)
    if unit not in METRES:
        raise UsageError(
            option, f"{typed!r} is not a number with a unit of length", f"Use one of {units}"
        )
    metres = parse_number(number, option) * METRES[unit]
    if not 0 < metres < float("inf"):
        raise UsageError(option, f"{typed} is not a usable length", "Give one above zero")
    return metres


def format_length(metres: float) -> str:
    """Return a length to three significant digits, in the metric unit that suits its size."""
    unit = "mm" if metres < 1 else "m" if metres < 1000 else "km"
    return f"{float(f'{metres / METRES[unit]:.3g}'):g} {unit}"
