"""What changed between two flights, in ground metres. Points are complex numbers: x + iy."""

from geocrack.change.classify import Rows
from geocrack.change.comparison import Comparison, Unaligned, compare_epochs
from geocrack.change.epoch import Epoch, EpochImagery
from geocrack.change.similarity import Similarity
from geocrack.change.totals import totals, totals_by_unit
from geocrack.geo.polylines import PackedLines

__all__ = [
    "Comparison",
    "Epoch",
    "EpochImagery",
    "PackedLines",
    "Rows",
    "Similarity",
    "Unaligned",
    "compare_epochs",
    "totals",
    "totals_by_unit",
]
