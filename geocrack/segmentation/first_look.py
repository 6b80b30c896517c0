"""A first look at a quarter of the size, so that trees, lawn and roofs need not be searched.

It costs a tenth of the search, so it is taken only in rasters whose samples show much that is no
surface. Its margins are wide, since what it passes over is left out of the coverage.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geocrack.core.cells import cells_of, spread
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Flags, ImageWindow, Ints, ProbabilityMap
from geocrack.inference.adjusted import WindowSegmenter, shrunk

_DOWNSCALE = 4
_LOOK_CELL_PX = CELL_PX * _DOWNSCALE
_CONTEXT_PX = 128
_LEAST_SURFACE = 20
"""Out of 255. On the sample flight, this and one cell's margin lose under 0.1% of crack length."""
_MOST_SHARE_SEARCHED = 0.7
"""With more surface than this, the look saves nothing."""
_HALO_COST = 4
"""The network's halos add about this many squares of 64 px to a box's height and width."""
_CALL_COST = 40
"""Starting a search costs about as much as this many squares. Estimated from a CPU's profile."""


@dataclass(frozen=True)
class FirstLook:
    """A segmenter that runs another only where a first look finds that there may be a surface."""

    segmenter: WindowSegmenter

    @property
    def halo_px(self) -> int:
        """How far past a box it needs to see the image."""
        return self.segmenter.halo_px

    def __call__(self, window: ImageWindow, box: Box) -> ProbabilityMap:
        """Return the probabilities in `box`. They are all 0 in what was passed over."""
        seen = window.part(box.grown(_CONTEXT_PX).snapped(_LOOK_CELL_PX))
        may_be_surface, plane_count = _look_at(seen, self.segmenter)
        own = box.shifted(-seen.box.top, -seen.box.left).reduced(_LOOK_CELL_PX)

        crack = np.zeros(box.shape, np.uint8)
        cells = np.zeros((plane_count, *box.reduced(CELL_PX).shape), np.uint8)
        for squares in _cheap_cover(may_be_surface, own):
            part = squares.enlarged(_LOOK_CELL_PX).shifted(seen.box.top, seen.box.left).clipped(box)
            found = self.segmenter(window, part)
            crack[part.within(box)] = found.crack
            cells[:, *cells_of(part, box)] = found.cells
        return ProbabilityMap.of_valid_pixels(replace(window, valid=None), box, crack, cells)


def is_worth_a_look(samples: Sequence[ImageWindow], segmenter: WindowSegmenter) -> bool:
    """Return whether a first look would pass over enough of these windows to save time."""
    shares = [_look_at(each, segmenter)[0].mean() for each in samples]
    return bool(shares) and np.mean(shares) < _MOST_SHARE_SEARCHED


def _look_at(window: ImageWindow, segmenter: WindowSegmenter) -> tuple[Flags, int]:
    """Mark the window's squares of 64 px that may hold a surface, and count the cell planes."""
    small = shrunk(ImageWindow(box=Box(0, 0, *window.box.shape), rgb=window.rgb), _DOWNSCALE)
    found = segmenter(small, small.box)
    if found.surface is None:
        return np.ones(small.box.reduced(CELL_PX).shape, bool), 0
    return spread(found.surface >= _LEAST_SURFACE, 1), len(found.cells)


def _cheap_cover(marked: Flags, within: Box) -> list[Box]:
    """Return boxes that cover the marked squares of `within` once, and are quick to search.

    The box around them is cut in two wherever that saves most, until no cut saves anything.
    """
    places = np.argwhere(marked[within.top : within.bottom, within.left : within.right])
    return _cut(places + within[:2]) if len(places) else []


def _cut(places: Ints) -> list[Box]:
    least_cost, best_halves = _running_cost(places)[-1], []
    for axis in (0, 1):
        ordered = places[np.argsort(places[:, axis])]
        cuts = np.flatnonzero(np.diff(ordered[:, axis])) + 1
        costs = _running_cost(ordered)[cuts - 1] + _running_cost(ordered[::-1])[::-1][cuts]
        if len(cuts) and costs.min() < least_cost:
            least_cost, best_halves = costs.min(), np.split(ordered, [cuts[costs.argmin()]])
    if best_halves:
        return [box for half in best_halves for box in _cut(half)]
    return [Box(*places.min(axis=0).tolist(), *(places.max(axis=0) + 1).tolist())]


def _running_cost(places: Ints) -> Ints:
    """The cost of searching the box around the first place, around the first two, and so on."""
    sides = np.maximum.accumulate(places) - np.minimum.accumulate(places) + 1
    return (sides + _HALO_COST).prod(axis=1) + _CALL_COST
