"""How cracks are classed and coloured, alike in QGIS, on the map, in DXF and in KML."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from geocrack.core.pixels import Ints

_DARK = "#1b1b1b"
_LIGHT = "#ffffff"
# From the plasma ramp: lightness falls steadily, so the order survives colour blindness.
_RAMP = ("#f0f921", "#fdb42f", "#ed7953", "#cc4778", "#9c179e", "#4903a0")


@dataclass(frozen=True, slots=True)
class Symbol:
    """How one class of features is drawn: as a line, as a dot, or as a polygon's fill."""

    label: str
    colour: str
    casing: str
    """An outline that shows the colour on any ground."""
    weight: float
    """In screen pixels: the width of a line or of a polygon's outline, or the size of a dot."""
    dash: tuple[float, ...] = ()
    """The lengths of dashes and gaps, in screen pixels."""


UNRESOLVED_DASH = (6.0, 4.0)
SEALED = Symbol("Sealed", "#56b4e9", _DARK, 3)
UNMEASURED = Symbol("No width", _DARK, _LIGHT, 2)
REJECTED = Symbol("Rejected", "#8c8c8c", _LIGHT, 1.5, (2, 4))
ACCEPTED = Symbol("Accepted", "#9000d26a", "", 9)
"""A translucent green band under the line's own symbol."""
COVERAGE = Symbol("Ground surveyed", "", "#009e73", 1.2)
POOR_COVERAGE = Symbol("Fine cracks would be missed", "#e69f00", "#e69f00", 0.5)
POOR_COVERAGE_PX = 2
"""Coverage is shown as poor where only a crack wider than this would be found. By judgement."""

AREA_SYMBOLS = {
    "alligator": Symbol("Alligator cracking", "#d55e00", "#d55e00", 2),
    "block": Symbol("Block cracking", "#0072b2", "#0072b2", 2),
}
OTHER_AREA = Symbol("Other distress", "#00c2c7", "#00c2c7", 2)


def area_symbol(kind: str) -> Symbol:
    """Return the symbol of the areas of one `type`."""
    label = kind.replace("_", " ").capitalize()
    return AREA_SYMBOLS.get(kind) or replace(OTHER_AREA, label=label)


@dataclass(frozen=True, slots=True)
class Legend:
    """The classes of a crack map: six of mean width, and then sealed, no width and rejected."""

    unit: str
    edges: tuple[float, ...]
    """The upper limit of each width class but the last. A class includes its limit."""

    @property
    def field(self) -> str:
        """The field of the layer `cracks` that holds the width."""
        return f"width_mean_{self.unit}"

    @property
    def widths(self) -> list[Symbol]:
        """The symbols of the width classes, from narrow to wide."""
        between = (f"{low:g} to {high:g}" for low, high in pairwise(self.edges))
        labels = [f"Up to {self.edges[0]:g}", *between, f"Over {self.edges[-1]:g}"]
        return [
            Symbol(f"{label} {self.unit}", colour, _DARK if rank < 3 else _LIGHT, 1.5 + 0.4 * rank)
            for rank, (label, colour) in enumerate(zip(labels, _RAMP, strict=True))
        ]

    @property
    def symbols(self) -> list[Symbol]:
        """The symbols of all the classes."""
        return [*self.widths, SEALED, UNMEASURED, REJECTED]

    def classify(self, cracks: pd.DataFrame) -> Ints:
        """Return each crack's index in `symbols`."""
        width = cracks[self.field].to_numpy(float)
        special = {
            REJECTED: (cracks["review"] == "rejected").to_numpy(bool),
            SEALED: cracks["sealed"].to_numpy(bool),
            UNMEASURED: np.isnan(width),
        }
        indices = [self.symbols.index(symbol) for symbol in special]
        return np.select(list(special.values()), indices, np.searchsorted(self.edges, width))


# 0.3 and 1 mm are limits for concrete; 3, 6 and 19 mm for pavements.
MILLIMETRES = Legend("mm", (0.3, 1, 3, 6, 19))
PIXELS = Legend("px", (1, 2, 4, 8, 16))

# Okabe and Ito's colours, which stay apart with colour blindness. Earlier kinds are drawn on top.
CHANGE_SYMBOLS = {
    "new": Symbol("New", "#d55e00", _LIGHT, 3.5),
    "extended": Symbol("Extended", "#f0e442", _DARK, 3.5),
    "widened": Symbol("Widened", "#cc79a7", _DARK, 3.5),
    "gone": Symbol("Gone", "#0072b2", _LIGHT, 3, (8, 4)),
    "uncertain": Symbol("Uncertain", _LIGHT, _DARK, 1.5, (3, 3)),
    "unchanged": Symbol("Unchanged", "#4d4d4d", _LIGHT, 1.5),
    "not_surveyed": Symbol("Not surveyed", "#a6a6a6", _LIGHT, 1.5, (2, 4)),
}
