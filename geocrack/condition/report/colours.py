"""The colours and line weights that the report and survey.gpkg share."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np

from geocrack.condition.distress_types import FOUND_TYPES, TYPES
from geocrack.results.legend import Symbol

TYPE_COLOURS = {  # Okabe and Ito's, for colour blindness
    "longitudinal": "#0072b2",
    "horizontal": "#0072b2",
    "transverse": "#e69f00",
    "vertical": "#e69f00",
    "diagonal": "#009e73",
    "edge": "#cc79a7",
    "block": "#56b4e9",
    "alligator": "#d55e00",
}
_DRAWN_COLOURS = ("#882255", "#332288", "#999933", "#44aa99", "#aa4499", "#117733", "#ddcc77")
"""Paul Tol's muted set, in turn, for the types that a reviewer draws."""
TYPE_COLOURS |= dict(zip((k for k in TYPES if k not in FOUND_TYPES), cycle(_DRAWN_COLOURS)))
NOT_RATED = Symbol("Not rated", "#d9d9d9", "#6b6b6b", 1, (3, 3))
# Blue, and then ever darker from yellow to red: no step relies on telling red from green.
_RAMP = ("#5b9fd0", "#b5dcec", "#fff3a8", "#fdbf6f", "#f07f45", "#cf3527", "#7a0c1e")
_LINE_RAMP = ("#1673c4", "#00a6a6", "#f0a000", "#e8590c", "#d00000", "#6a0020")
"""Darker than that, since a thin line must show on white and on a photo."""
_UNGRADED = "#8e6bbf"


def rating_colours(ratings: Iterable[str]) -> dict[str, str]:
    """Return the colour of each rating, given the best first. A short scale omits the darkest."""
    names = list(ratings)
    steps = np.linspace(0, len(_RAMP) - (1 if len(names) > 5 else 2), len(names))
    return {name: _RAMP[round(step)] for name, step in zip(names, steps, strict=True)}


def weight_of(severity: str, severities: list[str]) -> float:
    """Return the thickness of a line of this severity, in screen pixels."""
    rank = severities.index(severity) if severity in severities else 0
    return 1.5 + 3 * rank / max(len(severities) - 1, 1)


def severity_colour(severity: str, severities: list[str]) -> str:
    """Return the colour of a crack of this severity in the report's drawings."""
    if severity not in severities:
        return _UNGRADED
    ramp = _LINE_RAMP if len(severities) > 4 else (*_LINE_RAMP[::2], _LINE_RAMP[-1])
    last = len(ramp) - 1 if len(severities) > 3 else 2
    return ramp[round(last * severities.index(severity) / max(len(severities) - 1, 1))]
