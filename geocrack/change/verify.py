"""A second look, in the pictures, at each stretch that seems to have changed.

A detector can miss a crack that its picture shows, and a dusty crack reads finer than it is. So
the line along the stretch is measured in both pictures, in the same way.
"""

from dataclasses import dataclass

import numpy as np

from geocrack.change.epoch import EpochImagery
from geocrack.change.matching import SLACK_PX, VISIBLE, Match, Side, State
from geocrack.change.samples import STEP_PX, Spans
from geocrack.change.visibility import ABSENT, ACROSS, Depths
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Points, as_xy

_ALONG = np.array([-1, 0, 1]) / 3
_SHOWN = 0.55
"""The share of a line's depth over which the other picture is taken to show it."""
_REDUCED = 0.6
"""In a reduced picture a crack is finer than a pixel, so profiles take this share of one a step."""
_BESIDE, _NEIGHBOURS = 1.5, 8
"""In pixels of the coarser picture, and in samples."""
_SHORTEST = 3
"""In allowances for an end. A short groove comes and goes with the direction of the sun."""
_COARSEST = 1.5
"""A flight whose pixels are more times as large may show nothing of a crack that is there."""


@dataclass(frozen=True)
class Look:
    """Where one side's samples lie in its own flight's frame, and in the other's."""

    own: Side
    other: Side
    here: Points
    there: Points

    @property
    def pictures(self) -> list[EpochImagery]:
        """Both, or none."""
        ours, theirs = self.own.flight.picture, self.other.flight.picture
        return [ours, theirs] if ours and theirs else []

    def closely(self, sample: Ints, unit_m: Floats, across: Floats) -> Floats:
        """Profiles of some samples in their own picture, at full size."""
        samples = self.own.samples
        places = (
            self.here[sample, None] + samples.chords[sample, None] * _ALONG
        ) * self.own.pixel_m
        return self.pictures[0].profiles(
            places, 1j * samples.headings[sample] * unit_m, across, True
        )

    def share_shown(self, spans: Spans, asked: Flags) -> Floats:
        """For each span, the depth of its line in the other picture over that in its own.

        It is NaN where that was not asked, or where the pictures do not tell.
        """
        share = np.full(len(spans), np.nan)
        if self.pictures and asked.any():
            sample, runs = spans.gather(np.flatnonzero(asked))
            share[asked] = self._depths(sample, runs).share(runs)
        return share

    def settle(self, match: Match, finest_mm: Floats) -> None:
        """Change the state of unmatched stretches, where the pictures are clear about them."""
        own, spans = self.own, Spans(self.own.row, match.state)
        is_loose = np.isin(spans.value, (State.LONE, State.UNCERTAIN))
        loose = np.flatnonzero(is_loose & (spans.sizes * STEP_PX > SLACK_PX))
        if not (self.pictures and len(loose)):
            return
        sample, whole = spans.gather(loose)
        depths = self._depths(sample, whole)
        could_show = own.width_mm[sample] + own.error_mm[sample] >= VISIBLE * finest_mm[sample]
        could_show &= finest_mm[sample] <= _COARSEST * own.flight.finest_mm.max()

        def is_absent(runs: Runs) -> Flags:
            lacks = (depths.share(runs) < ABSENT) & (runs.mean(could_show) > 0.5)
            shortest_px = _SHORTEST * (SLACK_PX + runs.mean(own.width_px[sample]))
            return (lacks & (runs.sizes * STEP_PX > shortest_px))[runs.owner]

        # A detector that missed a short crack may find it once it has grown, so a stretch is
        # judged in parts: what the other picture shows of it, and what lies on either side.
        pictured = depths.part_shown(whole)
        is_beside = self._is_beside(sample, match.state == State.MATCHED)
        pictured &= (whole.mean(is_beside, pictured) < 0.5)[whole.owner]
        is_there = (whole.sum(pictured) > 0) | (depths.share(whole) > _SHOWN)
        is_lone = is_absent(Spans(whole.owner, pictured)) & ~pictured
        cases, states = [is_lone, is_there[whole.owner]], [State.LONE, State.UNCERTAIN]
        match.state[sample] = np.select(cases, states, match.state[sample])
        match.pictured[sample] = pictured

    def _is_beside(self, sample: Ints, matched: Flags) -> Flags:
        """Whether another crack, which both flights have, could pass for each in a picture."""
        own = self.own
        reach_px = _BESIDE * max(picture.pixel_m for picture in self.pictures) / own.pixel_m
        points = as_xy(own.samples.points[sample])
        bound_px = reach_px + STEP_PX
        _, near = own.samples.tree.query(points, _NEIGHBOURS, distance_upper_bound=bound_px)
        rows = np.append(np.where(matched, own.row, -1), -1)[near]
        return ((rows >= 0) & (rows != own.row[sample, None])).any(axis=1)

    def _depths(self, sample: Ints, runs: Runs) -> Depths:
        own, pictures = self.own, self.pictures
        half_width_m = runs.mean(own.width_px[sample]) * own.pixel_m / 2
        least_m = max(own.pixel_m, *(_REDUCED * picture.pixel_m for picture in pictures))
        unit_m = np.maximum(least_m, half_width_m)
        steps = 1j * own.samples.headings[sample] * unit_m[runs.owner]
        along = own.samples.chords[sample, None] * _ALONG
        ours, theirs = (
            picture.profiles((places[sample, None] + along) * own.pixel_m, steps, ACROSS)
            for picture, places in zip(pictures, (self.here, self.there), strict=True)
        )
        return Depths.of(ours, theirs, runs)
