"""One survey as `compare` needs it: its cracks, its coverage and its imagery."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import shapely

from geocrack.change.samples import Samples
from geocrack.change.similarity import Similarity
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Geometries, PackedLines, Points, Polylines, as_xy, moved
from geocrack.results.imagery.sampling import ResultImagery

_FINEST_SHARE = 0.05
"""The share of an epoch's cracks, by length, that shows how fine a crack its model can find."""
_REJECTED_PX = 4
"""Imagery this near a rejected line is not used: the reviewer saw it, and it is no crack."""
_BLACK_LEVEL = 10
"""Grey levels that are added, so that noise in a deep shadow does not count as contrast."""
WHITE = np.log(250 + _BLACK_LEVEL)
"""Profiles above this are overexposed."""


@dataclass(frozen=True, kw_only=True)
class EpochImagery:
    """An epoch's stored imagery, addressed in the frame of the comparison."""

    stored: ResultImagery
    rejected: shapely.STRtree
    """The lines that a reviewer rejected, in the imagery's own frame."""
    frame: Similarity = Similarity()  # noqa: RUF009
    """From the imagery's own frame to the comparison's."""

    @property
    def pixel_m(self) -> float:
        """The pixel size of the reduced imagery that covers all of the ground."""
        return self.stored.pixel_m * self.frame.scale

    def profiles(self, places: Points, steps: Points, multiples: Floats, full_size: bool) -> Floats:
        """Return the log of the brightness across each row of `places`, averaged along the row.

        A profile is read at `multiples` of its step, and is NaN where there is no imagery. A large
        input has imagery at `full_size` only around its own cracks.
        """
        is_rejected = self.is_rejected(places.mean(axis=1))
        places = self.frame.undo(places)
        steps = np.repeat(steps / self.frame.factor, places.shape[1])
        grey = self.stored.profiles(as_xy(places), as_xy(steps), multiples, full_size)
        grey = grey.reshape(*places.shape, len(multiples)).mean(axis=1)
        grey[is_rejected] = np.nan
        return np.log(grey + _BLACK_LEVEL)

    def is_rejected(self, points: Points) -> Flags:
        """Return whether each point lies on a line that a reviewer rejected."""
        is_near = np.zeros(len(points), bool)
        if len(self.rejected):
            own = shapely.points(as_xy(self.frame.undo(points)))
            is_near[self.rejected.query(own, "dwithin", _REJECTED_PX * self.pixel_m)[0]] = True
        return is_near

    def squares(self, centres: Points, step_m: float, half_side: int) -> Floats:
        """Return small images of the log of the brightness, whose rows run northwards."""
        offsets = np.arange(-half_side, half_side + 1.0)
        rows = self.frame.undo(centres[:, None] + 1j * step_m * offsets)
        steps = np.full(rows.size, step_m / self.frame.factor)
        grey = self.stored.profiles(as_xy(rows), as_xy(steps), offsets, False)
        return np.log(grey + _BLACK_LEVEL).reshape(len(centres), len(offsets), len(offsets))


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """One survey's cracks and coverage, in metres on the ground."""

    lines: PackedLines
    cracks: pd.DataFrame
    """A row for each line. `first_station` and `stations` say which stations are its own."""
    station_share: Floats
    """How far along its crack each station lies, from 0 to 1."""
    station_width_mm: Floats
    coverage: Geometries
    pixel_mm: Floats
    """The pixel size in each polygon of `coverage`."""
    smallest_width_mm: Floats
    """The narrowest crack that would be found in each polygon of `coverage`."""
    imagery: EpochImagery | None = None
    width_method: str = ""
    """Widths of different methods differ by themselves, and are not compared."""

    @classmethod
    def of(
        cls,
        lines: Geometries,
        cracks: pd.DataFrame,
        stations: pd.DataFrame,
        coverage: pd.DataFrame,
    ) -> "Epoch":
        """Make an epoch, with no imagery, from the tables of a `StoredResult`."""
        stations = stations.dropna(subset="width_mm")
        first = np.searchsorted(stations["crack_id"], cracks["crack_id"], "left")
        count = np.searchsorted(stations["crack_id"], cracks["crack_id"], "right") - first
        order = np.argsort(first)
        length_m = np.repeat(cracks["length_m"].to_numpy(np.float32)[order], count[order])
        table = cracks[
            ["crack_id", "length_m", "sealed", "edited", "width_typed", "width_resolved"]
        ].assign(
            width_mm=cracks["width_mean_mm"],
            error_mm=cracks["width_error_mm"],
            confidence=cracks["confidence"].astype(float).mask(cracks["review"] == "accepted", 1),
            accepted=cracks["review"] == "accepted",
            first_station=first,
            stations=count,
        )
        return cls(
            lines=PackedLines.of(lines),
            cracks=table,
            station_share=stations["along_m"].to_numpy(np.float32) / length_m,
            station_width_mm=stations["width_mm"].to_numpy(np.float32),
            coverage=np.asarray(coverage["geometry"].array),
            pixel_mm=coverage["pixel_mm"].to_numpy(float),
            smallest_width_mm=coverage["smallest_width_mm"].to_numpy(float),
        )

    def moved(self, frame: Similarity) -> "Epoch":
        """Return it in another epoch's frame, with its sizes by that one's scale."""
        sizes = self.cracks[["length_m", "width_mm", "error_mm"]] * frame.scale
        return replace(
            self,
            lines=self.lines.moved(*frame),
            cracks=self.cracks.assign(**sizes),
            station_width_mm=self.station_width_mm * frame.scale,
            coverage=moved(self.coverage, frame.apply),
            pixel_mm=self.pixel_mm * frame.scale,
            smallest_width_mm=self.smallest_width_mm * frame.scale,
            imagery=self.imagery and replace(self.imagery, frame=frame),
        )

    def with_proven_sensitivity(self) -> "Epoch":
        """Return it as if its model could find no cracks finer than those that it did find."""
        measured = self.cracks[self.cracks["width_mm"].notna() & ~self.cracks["sealed"]]
        if measured.empty:
            return self
        finest_mm = np.quantile(
            measured["width_mm"], _FINEST_SHARE, weights=measured["length_m"], method="inverted_cdf"
        )
        return replace(self, smallest_width_mm=np.maximum(self.smallest_width_mm, finest_mm))

    def longest(self, total_m: float) -> Geometries:
        """Return the longest lines, longest first, up to about a total length."""
        lengths = self.cracks["length_m"].to_numpy()
        order = np.argsort(-lengths, kind="stable")
        return self.lines[order[: np.searchsorted(np.cumsum(lengths[order]), total_m) + 1]]

    def part(self, rows: Ints, bounds: Floats) -> "Epoch":
        """Return some of its cracks, with the coverage inside a box."""
        coverage = shapely.clip_by_rect(self.coverage, *bounds)
        is_inside = ~shapely.is_empty(coverage)
        shapely.prepare(coverage)
        return replace(
            self,
            lines=self.lines.take(rows),
            cracks=self.cracks.iloc[rows],
            coverage=coverage[is_inside],
            pixel_mm=self.pixel_mm[is_inside],
            smallest_width_mm=self.smallest_width_mm[is_inside],
        )

    def widths_at(self, crack: Ints, share: Floats) -> Floats:
        """Return widths in mm between stations. A crack with none has its mean width, or NaN."""
        width_mm = self.cracks["width_mm"].to_numpy(float)[crack]
        runs = Runs(self.cracks["stations"].to_numpy())
        station = self.cracks["first_station"].to_numpy()[runs.owner] + runs.rank
        if len(station):
            # Crack i takes the range from 2i to 2i + 1, so that one interpolation serves all.
            axis = 2 * runs.owner + np.clip(self.station_share[station], 0, 1)
            has_stations = runs.sizes[crack] > 0
            crack, share = crack[has_stations], share[has_stations]
            place = np.clip(2 * crack + share, axis[runs.first[crack]], axis[runs.last[crack]])
            width_mm[has_stations] = np.interp(place, axis, self.station_width_mm[station])
        return width_mm

    def smallest_width_at(self, points: Points) -> Floats:
        """Return the narrowest crack, in mm, that would be found at each point, or infinity."""
        x, y = as_xy(points).T
        smallest_mm = np.full(len(points), np.inf)
        for polygon, width_mm in zip(self.coverage, self.smallest_width_mm, strict=True):
            left, bottom, right, top = polygon.bounds
            near = np.flatnonzero((x >= left) & (x <= right) & (y >= bottom) & (y <= top))
            inside = near[shapely.intersects_xy(polygon, x[near], y[near])]
            smallest_mm[inside] = np.minimum(smallest_mm[inside], width_mm)
        return smallest_mm


@dataclass(frozen=True, kw_only=True)
class SampledEpoch:
    """One epoch's cracks in a tile, as samples. Arrays have a value for each sample."""

    epoch: Epoch
    lines: Polylines
    samples: Samples
    pixel_m: float
    """The unit of the samples, which is the coarser epoch's pixel."""
    width_mm: Floats

    @classmethod
    def of(cls, epoch: Epoch, pixel_m: float) -> "SampledEpoch":
        """Sample all the cracks of an epoch."""
        lines = Polylines(epoch.lines[np.arange(len(epoch.lines))])
        samples = Samples.of(lines, pixel_m)
        runs = samples.cracks
        width_mm = epoch.widths_at(runs.owner, (runs.rank + 0.5) / runs.sizes[runs.owner])
        return cls(epoch=epoch, lines=lines, samples=samples, pixel_m=pixel_m, width_mm=width_mm)

    @property
    def crack(self) -> Ints:
        """The row of `epoch.cracks` that each sample belongs to."""
        return self.samples.cracks.owner

    def field(self, name: str) -> np.ndarray:
        """Return a column of `epoch.cracks`, with a value for each sample."""
        return self.epoch.cracks[name].to_numpy()[self.crack]

    @cached_property
    def width_px(self) -> Floats:
        """The width, or 0 where it is not known."""
        return np.nan_to_num(self.width_mm) / (1000 * self.pixel_m)

    @cached_property
    def tolerance_px(self) -> Floats:
        """How far away the other epoch may trace the same crack. A drawn line is less exact."""
        return 3 + self.width_px / 2 + 5 * self.field("edited")

    @cached_property
    def error_mm(self) -> Floats:
        """The bound on the width. One that was typed with no bound is as good as a mask's."""
        error_mm = self.field("error_mm").astype(float)
        assumed_mm = 1000 * self.pixel_m + 0.2 * self.field("width_mm")
        return np.where(np.isnan(error_mm), assumed_mm, error_mm)
