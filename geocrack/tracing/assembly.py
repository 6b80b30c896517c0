"""From the fragments of every block to measured cracks."""

from collections.abc import Iterable

import numpy as np
import shapely
from numpy.typing import NDArray

from geocrack.core.grid import Box
from geocrack.core.pixels import Floats
from geocrack.core.runs import Runs, dot, unit
from geocrack.tracing import joining, widths
from geocrack.tracing.batching import batches, settled
from geocrack.tracing.branches import Branches
from geocrack.tracing.cleaning import clean
from geocrack.tracing.fragments import Fragments
from geocrack.tracing.lines import Course, lay_out
from geocrack.tracing.outline import REACH_PX
from geocrack.tracing.settings import CLEANING, Cleaning
from geocrack.tracing.traced import Stations, Traced

STATION_SPACING_PX = 16

_SETTLING_VERTICES = 30_000
"""Fewer are not worth the fixed cost of tracing them."""
_MOST_SLANT = np.cos(np.radians(35))


def assemble(
    fragments: Iterable[Fragments], threshold: float, cleaning: Cleaning = CLEANING
) -> Traced:
    """Join, clean and measure. Blocks may come in any order; cracks go from top to bottom."""
    parts = batches(fragments, _reach_px(cleaning))
    traced = Traced.concatenate([_trace(part, threshold, cleaning) for part in parts])
    return traced.take(np.lexsort(traced.sort_keys.T))


class Assembler:
    """Sorts out what can be assembled while blocks still come, and holds only the rest."""

    def __init__(self, cores: Iterable[Box], cleaning: Cleaning) -> None:
        self._awaited, self._cleaning = set(cores), cleaning
        self._held: list[Fragments] = []
        self._due = _SETTLING_VERTICES
        """How many more vertices must come before the next look for finished cracks."""

    def add(self, core: Box, fragments: Fragments | None) -> list[Fragments]:
        """Now and then, the fragments of cracks that are finished."""
        self._awaited.remove(core)
        if fragments and len(fragments.vertices):
            self._held.append(fragments)
            self._due -= len(fragments.vertices)
        if self._due > 0 or not self._awaited:
            return []
        done, self._held = settled(self._held, self._awaited, _reach_px(self._cleaning))
        # Looking again costs as much as what is held, which may be one network without end.
        self._due = max(_SETTLING_VERTICES, sum(len(part.vertices) for part in self._held))
        return done

    def finish(self) -> list[Fragments]:
        """Those that `add` has not given."""
        held, self._held = self._held, []
        return held


def _reach_px(cleaning: Cleaning) -> float:
    return max(cleaning.gap_px, cleaning.seen_gap_px, REACH_PX) + 4


def _trace(fragments: Fragments, threshold: float, cleaning: Cleaning) -> Traced:
    branches = clean(Branches.of(*joining.join(fragments)), threshold, cleaning)
    course = lay_out(branches, cleaning)

    def mean_along(values: Floats) -> Floats:
        return course.cracks.mean(values[course.branch], branches.length[course.branch] + 1e-9)

    probability, sealed = (
        mean_along(branches.runs.mean(branches.field(name))) / 255
        for name in ("probability", "sealed")
    )
    network = branches.network[course.branch[course.cracks.first]]
    stations = _stations(course, branches.vertices.take(course.vertex), fragments.pictured)
    # A link too short for a station is more like its neighbours than like its own outline.
    counts, sums = (
        np.bincount(network[stations.crack], weights, len(branches))[network]
        for weights in (None, stations.width_px)
    )
    rough = np.where(counts > 0, sums / np.maximum(counts, 1), mean_along(branches.outline_px))
    return Traced(
        lines=course.lines,
        network=network,
        confidence=cleaning.confidence(probability, shapely.length(course.lines)),
        sealed=sealed > 0.5,
        rough_width_px=rough,
        sort_keys=np.round(shapely.bounds(course.lines), 4)[:, [2, 3, 0, 1]],
        stations=stations,
    )


def _stations(course: Course, vertices: NDArray[np.void], pictured: bool) -> Stations:
    """The readings along each crack, averaged over regular stretches."""
    count = len(course.lines)
    slant = dot(unit(vertices["heading"].astype(float)), course.tangent)
    usable = np.abs(slant) > _MOST_SLANT
    outline = vertices["outline_px"] * np.abs(slant)
    if pictured:
        readings = vertices["reading"]
        usable &= np.isfinite(readings["missing_px"])
        # A crack is dark or white as a whole: a reading of the other kind has caught a stone.
        is_white = readings["depth"] < 0
        mostly_white = Runs.of(course.crack, count).mean(is_white, usable) > 0.5
        usable &= is_white == mostly_white[course.crack]
        runs = Runs.of(course.crack[usable], count)
        estimate = widths.from_light(
            readings.compress(usable), outline[usable], slant[usable], runs
        )
    else:
        estimate = widths.from_outline(outline[usable])

    crack, along = course.crack[usable], course.along_px[usable]
    length = shapely.length(course.lines)
    stretches = np.maximum(np.rint(length / STATION_SPACING_PX), 1)
    stretch = np.floor(np.round(along * (stretches / np.maximum(length, 1e-9))[crack], 6))
    is_new = (np.diff(crack, prepend=-1) != 0) | (np.diff(stretch, prepend=-1) != 0)
    groups = Runs(np.diff(np.flatnonzero(is_new), append=len(crack)))
    # The station stands at the middle reading, which is never in a junction.
    middle = groups.first + groups.sizes // 2
    xy, owner = shapely.get_coordinates(course.lines, return_index=True)
    lines = Runs.of(owner, count)
    return Stations(
        crack=crack[middle],
        along_px=along[middle],
        xy=lines.points_at(xy, lines.along(xy), crack[middle], along[middle]),
        tangent=course.tangent[usable][middle],
        width_px=groups.mean(estimate.width_px),
        error_px=groups.mean(estimate.error_px),
        trusted=groups.mean(estimate.trusted) > 0.5,
    )
