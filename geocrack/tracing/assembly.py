"""From the fragments of every tile to measured cracks."""

from collections.abc import Iterable

import numpy as np
import shapely
from numpy.typing import NDArray

from geocrack.core.grid import Box
from geocrack.core.pixels import Flags, Floats
from geocrack.core.runs import Runs, dot, unit
from geocrack.tracing import joining, widths
from geocrack.tracing.batching import batches, split_finished
from geocrack.tracing.branches import Branches
from geocrack.tracing.cleaning import clean
from geocrack.tracing.fragments import Fragments
from geocrack.tracing.lines import Centrelines, centrelines_of
from geocrack.tracing.marks import without_marks
from geocrack.tracing.outline import REACH_PX
from geocrack.tracing.settings import CLEANING, Cleaning
from geocrack.tracing.traced import Stations, Traced

STATION_SPACING_PX = 16
"""The length of crack whose readings are averaged into one station."""

RELEASE_VERTICES = 30_000
"""Fewer are not worth the fixed cost of tracing them."""
_MOST_SLANT = np.cos(np.radians(35))
"""A profile that missed the crack's true normal by more than this is not used."""


def assemble(
    fragments: Iterable[Fragments], threshold: float, cleaning: Cleaning = CLEANING
) -> Traced:
    """Join the fragments of any number of tiles into cracks, and measure them.

    Tiles may come in any order. The cracks are sorted from the top of the image to the bottom.
    """
    parts = batches(fragments, _reach_px(cleaning))
    traced = Traced.concatenate([_trace(part, threshold, cleaning) for part in parts])
    return traced.take(np.lexsort(traced.sort_keys.T))


class Assembler:
    """Holds tiles' fragments as they arrive, and releases the cracks that no later tile can touch.

    That keeps memory flat on a large raster. `cores` are all the tiles that will be added.
    """

    def __init__(self, cores: Iterable[Box], cleaning: Cleaning) -> None:
        self._awaited = set(cores)
        self._cleaning = cleaning
        self._held: list[Fragments] = []
        self._due = RELEASE_VERTICES
        """How many more vertices must come before the next look for finished cracks."""

    def add(self, core: Box, fragments: Fragments | None) -> list[Fragments]:
        """Take a tile's fragments, or None for an empty tile.

        Returns the fragments of finished cracks, ready for `assemble`. They are looked for only now
        and then, so the list is usually empty.
        """
        self._awaited.remove(core)
        if fragments and len(fragments.vertices):
            self._held.append(fragments)
            self._due -= len(fragments.vertices)
        if self._due > 0 or not self._awaited:
            return []
        done, self._held = split_finished(self._held, self._awaited, _reach_px(self._cleaning))
        # Looking again costs as much as what is held, which may be one endless crack pattern.
        self._due = max(RELEASE_VERTICES, sum(len(part.vertices) for part in self._held))
        return done

    def finish(self) -> list[Fragments]:
        """Return the fragments that are still held, once the last tile has been added."""
        held = self._held
        self._held = []
        return held


def _reach_px(cleaning: Cleaning) -> float:
    """The distance beyond which two cracks cannot affect each other."""
    return max(cleaning.gap_px, cleaning.seen_gap_px, REACH_PX) + 4


def _trace(fragments: Fragments, threshold: float, cleaning: Cleaning) -> Traced:
    """Join, clean and measure one batch of fragments."""
    branches = clean(Branches.of(*joining.join(fragments)), threshold, cleaning)
    centrelines = centrelines_of(branches, cleaning)

    def mean_along(values: Floats) -> Floats:
        return centrelines.cracks.mean(
            values[centrelines.branch], branches.length[centrelines.branch] + 1e-9
        )

    probability, sealed = (
        mean_along(branches.runs.mean(branches.field(name))) / 255
        for name in ("probability", "sealed")
    )
    network = branches.network[centrelines.branch[centrelines.cracks.first]]
    stations = stations_of(
        centrelines, branches.vertices.take(centrelines.vertex), fragments.has_image
    )
    # A link too short for a station is more like its neighbours than like its own outline.
    counts, sums = (
        np.bincount(network[stations.crack], weights, len(branches))[network]
        for weights in (None, stations.width_px)
    )
    rough = np.where(counts > 0, sums / np.maximum(counts, 1), mean_along(branches.outline_px))
    traced = Traced(
        lines=centrelines.lines,
        network=network,
        confidence=cleaning.confidence(probability, shapely.length(centrelines.lines)),
        sealed=sealed > 0.5,
        rough_width_px=rough,
        sort_keys=np.round(shapely.bounds(centrelines.lines), 4)[:, [2, 3, 0, 1]],
        stations=stations,
    )
    is_doubled = _is_doubled(traced.lines)
    return traced.take(~is_doubled) if is_doubled.any() else traced


def _is_doubled(lines: NDArray[np.object_]) -> Flags:
    """Whether each line only repeats a segment of another, as a thin loop does once smoothed."""
    xy, owner = shapely.get_coordinates(lines, return_index=True)
    is_segment = owner[1:] == owner[:-1]
    middle = (xy[1:] + xy[:-1])[is_segment].view(complex).ravel()
    owner = owner[1:][is_segment]
    is_single = np.bincount(owner, minlength=len(lines))[owner] == 1
    order = np.argsort(is_single, kind="stable")
    is_repeat = np.ones(len(owner), bool)
    is_repeat[order[np.unique(middle[order], return_index=True)[1]]] = False
    return np.bincount(owner, is_repeat & is_single, len(lines)) > 0


def stations_of(centrelines: Centrelines, vertices: NDArray[np.void], has_image: bool) -> Stations:
    """Return the readings along each crack, averaged over regular stretches."""
    usable, estimate = _widths_at_vertices(centrelines, vertices, has_image)
    crack = centrelines.crack[usable]
    along = centrelines.along_px[usable]
    length = shapely.length(centrelines.lines)
    stretches = np.maximum(np.rint(length / STATION_SPACING_PX), 1)
    stretch = np.floor(np.round(along * (stretches / np.maximum(length, 1e-9))[crack], 6))
    is_new = (np.diff(crack, prepend=-1) != 0) | (np.diff(stretch, prepend=-1) != 0)
    groups = Runs(np.diff(np.flatnonzero(is_new), append=len(crack)))
    # The station stands at the middle reading, which is never in a junction.
    middle = groups.first + groups.sizes // 2
    xy, owner = shapely.get_coordinates(centrelines.lines, return_index=True)
    lines = Runs.of(owner, len(centrelines.lines))
    stations = Stations(
        crack=crack[middle],
        along_px=along[middle],
        xy=lines.points_at(xy, lines.along(xy), crack[middle], along[middle]),
        tangent=centrelines.tangent[usable][middle],
        width_px=groups.mean(estimate.width_px),
        error_px=groups.mean(estimate.error_px),
        limit=widths.likeliest_limit(estimate.limits, groups),
    )
    return without_marks(stations, length)


def _widths_at_vertices(
    centrelines: Centrelines, vertices: NDArray[np.void], has_image: bool
) -> tuple[Flags, widths.WidthEstimate]:
    """Which vertices have a usable reading, and the widths at those."""
    count = len(centrelines.lines)
    slant = dot(unit(vertices["heading"].astype(float)), centrelines.tangent)
    usable = np.abs(slant) > _MOST_SLANT
    outline = vertices["outline_px"] * np.abs(slant)
    if not has_image:
        return usable, widths.from_outline(outline[usable])
    readings = vertices["reading"]
    usable &= np.isfinite(readings["missing_px"])
    # A crack is dark or white as a whole: a reading of the other kind has caught a stone.
    is_white = readings["depth"] < 0
    mostly_white = Runs.of(centrelines.crack, count).mean(is_white, usable) > 0.5
    usable &= is_white == mostly_white[centrelines.crack]
    runs = Runs.of(centrelines.crack[usable], count)
    readings = readings.compress(usable)
    return usable, widths.from_light(readings, slant[usable], runs)
