"""For each piece of a crack: did the other flight find it, and if not, could it have?"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from geocrack.change.epoch import Epoch
from geocrack.change.samples import STEP_PX, Nearest, Samples, Spans, without_blips
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Points, Polylines

SLACK_PX = 24
"""An end may move by this, and by its crack's width, from one flight to the next."""

VISIBLE = 1.25
"""Times the other flight's smallest measurable width: the least that it is sure to see."""
_FLICKER = 20
"""How fast the evidence needed grows with the share of known cracks that comes and goes."""
_NEAR_PX = 3
_EDITED_PX = 5
"""What is added for a line that somebody drew."""
_SAME_WAY = np.cos(np.radians(50))


class State(IntEnum):
    MATCHED = 0
    LONE = 1
    """Plainly there in this flight, and plainly not in the other."""
    UNCERTAIN = 2
    UNSEEN = 3


@dataclass(frozen=True, kw_only=True)
class Side:
    """One flight's cracks in a block, as samples in the new flight's frame."""

    flight: Epoch
    lines: Polylines
    samples: Samples
    pixel_m: float
    width_mm: Floats

    @classmethod
    def of(cls, flight: Epoch, pixel_m: float) -> "Side":
        lines = Polylines(flight.lines[np.arange(len(flight.lines))])
        samples = Samples.of(lines, pixel_m)
        rows = samples.rows
        width_mm = flight.widths_at(rows.owner, (rows.rank + 0.5) / rows.sizes[rows.owner])
        return cls(flight=flight, lines=lines, samples=samples, pixel_m=pixel_m, width_mm=width_mm)

    def shifted(self, offsets: Points) -> "Side":
        return replace(self, samples=replace(self.samples, points=self.samples.points + offsets))

    @property
    def row(self) -> Ints:
        return self.samples.rows.owner

    @cached_property
    def width_px(self) -> Floats:
        return np.nan_to_num(self.width_mm) / (1000 * self.pixel_m)

    @cached_property
    def tolerance_px(self) -> Floats:
        """How far from each sample the other flight may draw the same crack."""
        return _NEAR_PX + self.width_px / 2 + _EDITED_PX * self.column("edited")[self.row]

    @cached_property
    def error_mm(self) -> Floats:
        """A width that was typed in, with no bound, is taken to be as good as a mask's."""
        error_mm = self.column("error_mm").astype(float)
        typed_mm = 1000 * self.pixel_m + 0.2 * self.column("width_mm")
        return np.where(np.isnan(error_mm), typed_mm, error_mm)[self.row]

    def column(self, name: str) -> np.ndarray:
        return self.flight.cracks[name].to_numpy()


@dataclass(kw_only=True)
class Match:
    """A value for each of a side's samples."""

    state: Ints
    found: Flags
    """Whether `partner` is the same place on the same crack."""
    partner: Ints
    gap_px: Floats
    visible: Flags
    """Whether it is on ground that both flights saw, and wide enough for the other to see."""
    pictured: Flags
    """Whether the other flight's picture shows it, though that flight has no line there."""


def match(own: Side, other: Side, seen: Flags, finest_mm: Floats, caution: float = 1) -> Match:
    """`seen` is the own flight's coverage, and `finest_mm` what the other would see there."""
    samples, row = own.samples, own.row
    reach_px = max(side.tolerance_px.max(initial=0) for side in (own, other))
    nearest = other.samples.nearest(samples.points, samples.headings, reach_px)
    tolerance = own.tolerance_px
    if len(other.samples):
        tolerance = np.maximum(tolerance, other.tolerance_px[nearest.sample])
    found = (nearest.gap <= tolerance) & (nearest.agreement >= _SAME_WAY)

    # A crack that crosses or leaves another is near it for a while, but does not follow it.
    spans = Spans(row, without_blips(row, found, 2))
    drawn = own.column("edited")[spans.row]
    strays = (spans.mean(nearest.gap / tolerance, found) > 0.4) & (spans.sizes < 40) & ~drawn
    is_touch = ((spans.sizes <= 3) | strays) & (2 * spans.sizes < samples.rows.sizes[spans.row])
    matched = spans.spread(spans.value & ~is_touch)
    matched &= ~_is_passing(samples.rows, nearest, found & matched)[row]

    # Coverage is drawn in cells, so a crack may dip out of it.
    spans = Spans(row, seen & np.isfinite(finest_mm))
    seen = spans.spread(spans.value | ((spans.sizes <= 3) & (spans.neighbours(spans.value) > 0)))
    visible = seen & (own.width_mm >= VISIBLE * finest_mm)
    state = np.where(seen, np.where(matched, State.MATCHED, State.LONE), State.UNSEEN)

    spans = Spans(row, state)
    slack_px = SLACK_PX + spans.mean(own.width_px)
    is_short = spans.sizes * STEP_PX <= slack_px
    joins = spans.neighbours(spans.value == State.MATCHED)
    evidence_px = spans.sum(_plainness(own, finest_mm) * visible) * STEP_PX
    is_faint = (spans.value == State.LONE) & (evidence_px < spans.sizes * STEP_PX / 2)
    flickering = spans.sizes * (is_faint & (joins > 0))
    flicker = (flickering.sum() - flickering) / max(matched.sum(), 1)
    # A flight loses the middle of a crack more often than two cracks grow together.
    needed_px = slack_px * np.minimum(1 + _FLICKER * flicker, 3) * np.maximum(joins, caution)
    is_plain = (evidence_px > needed_px) & (spans.mean(visible) > 0.5)
    judged = np.select(
        [
            spans.value != State.LONE,
            is_short & (joins > 0),
            is_short & (spans.neighbours(spans.value == State.UNSEEN) > 0),
            is_plain,
        ],
        [spans.value, State.MATCHED, State.UNSEEN, State.LONE],
        State.UNCERTAIN,
    )
    return Match(
        state=spans.spread(judged),
        found=found & matched,
        partner=nearest.sample,
        gap_px=nearest.gap,
        visible=visible,
        pictured=np.zeros(len(row), bool),
    )


def _is_passing(rows: Runs, nearest: Nearest, paired: Flags) -> Flags:
    """Whether a crack that goes its own way was matched only where another fits more closely."""
    owner, partner = rows.owner[paired], nearest.sample[paired]
    count = np.bincount(owner, minlength=len(rows))
    gap = np.bincount(owner, nearest.gap[paired], len(rows))[owner] / count[owner]
    closest = np.full(partner.max(initial=0) + 1, np.inf)
    np.minimum.at(closest, partner, gap)
    beaten = np.bincount(owner, gap > closest[partner], len(rows))
    return (beaten > 0.6 * count) & ((rows.sizes - count) * STEP_PX > SLACK_PX)


def _plainness(own: Side, finest_mm: Floats) -> Floats:
    """From 0 to 1 for each sample: how hard it would be for the other flight to miss."""
    to_spare = np.nan_to_num((own.width_mm - own.error_mm / 3) / finest_mm) - 1
    confidence = np.interp(np.nan_to_num(own.column("confidence")), (0.5, 0.95), (0.1, 1))
    return np.clip(to_spare, 0.15, 1) * confidence[own.row]
