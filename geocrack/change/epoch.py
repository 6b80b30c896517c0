"""What one flight saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from geocrack.change.similarity import Similarity
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import Runs
from geocrack.geo.polylines import Geometries, PackedLines, Points, as_xy, moved

_FINEST_SHARE = 0.05
"""The share of a flight's cracks, by length, that are taken to be as fine as its model sees."""
_HIDDEN_PX = 4
_VEIL = 10
"""Grey levels that are added, so that noise in a deep shadow is no contrast."""


@dataclass(frozen=True, kw_only=True)
class EpochImagery:
    """A flight's imagery."""

    read: Callable[[Floats, Floats, Floats, bool], Floats]
    """Given points, a step for each and some multiples of it, the grey levels there, or NaN.

    The flag asks for full size, which may be had only near the flight's own cracks.
    """
    pixel_m: float
    rejected: shapely.STRtree
    """Lines that a reviewer saw there, and took for no crack. They hide what is under them."""
    close_share: float = 1
    """Of the cracks, the share that there is time to read at full size."""
    frame: Similarity = Similarity()  # noqa: RUF009
    """From the picture's own metres to the flight's."""

    def profiles(
        self, places: Points, steps: Points, multiples: Floats, closely: bool = False
    ) -> Floats:
        """The logarithm of the brightness across each row of `places`, averaged along the row."""
        places = (places - self.frame.shift) / self.frame.factor
        steps = np.repeat(steps / self.frame.factor, places.shape[1])
        grey = self.read(as_xy(places), as_xy(steps), multiples, closely)
        grey = grey.reshape(*places.shape, -1).mean(axis=1)
        if len(self.rejected):
            middles = shapely.points(as_xy(places.mean(axis=1)))
            grey[self.rejected.query(middles, "dwithin", _HIDDEN_PX * self.pixel_m)[0]] = np.nan
        return np.log(grey + _VEIL)


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """Cracks and coverage in ground metres."""

    lines: PackedLines
    cracks: pd.DataFrame
    """A row for each line."""
    station_share: Floats
    """How far along its crack each station lies. `cracks` says which are whose."""
    station_mm: Floats
    areas: Geometries
    pixel_mm: Floats
    """For each area."""
    finest_mm: Floats
    """For each area, the narrowest crack that would show there."""
    picture: EpochImagery | None = None

    @classmethod
    def of(
        cls,
        lines: PackedLines,
        cracks: pd.DataFrame,
        stations: pd.DataFrame,
        coverage: pd.DataFrame,
        picture: EpochImagery | None = None,
    ) -> "Epoch":
        """From a result's layers. `stations` are those of `cracks`, by id and then along each."""
        if (unmeasured := stations["width_mm"].isna()).any():
            stations = stations[~unmeasured]
        owner = stations["crack_id"].to_numpy()
        first, last = (np.searchsorted(owner, cracks["crack_id"], end) for end in ("left", "right"))
        order = np.argsort(first)
        length_m = np.repeat(cracks["length_m"].to_numpy(np.float32)[order], (last - first)[order])
        table = cracks[["crack_id", "length_m", "sealed", "edited", "width_resolved"]].assign(
            width_mm=cracks["width_mean_mm"],
            error_mm=cracks["width_error_mm"],
            confidence=cracks["confidence"].astype(float).mask(cracks["review"] == "accepted", 1),
            row=np.arange(len(cracks)),
            first_station=first,
            stations=last - first,
        )
        return cls(
            lines=lines,
            cracks=table,
            station_share=stations["along_m"].to_numpy(np.float32) / length_m,
            station_mm=stations["width_mm"].to_numpy(np.float32),
            areas=np.asarray(coverage.geometry.array),
            pixel_mm=coverage["pixel_mm"].to_numpy(float),
            finest_mm=coverage["smallest_width_mm"].to_numpy(float),
            picture=picture,
        )

    def moved(self, by: Similarity) -> "Epoch":
        """In another flight's frame, and by its measure of a metre."""
        sizes = {
            name: self.cracks[name] * by.scale for name in ("length_m", "width_mm", "error_mm")
        }
        return replace(
            self,
            lines=self.lines.moved(*by),
            cracks=self.cracks.assign(**sizes),
            station_mm=self.station_mm * by.scale,
            areas=moved(self.areas, by.apply),
            pixel_mm=self.pixel_mm * by.scale,
            finest_mm=self.finest_mm * by.scale,
            picture=self.picture
            and replace(self.picture, pixel_m=self.picture.pixel_m * by.scale, frame=by),
        )

    def as_fine_as_it_found(self) -> "Epoch":
        """Taking nothing on trust of its model: it sees no finer cracks than those it has."""
        measured = self.cracks[self.cracks["width_mm"].notna() & ~self.cracks["sealed"]]
        if measured.empty:
            return self
        finest_mm = np.quantile(
            measured["width_mm"], _FINEST_SHARE, weights=measured["length_m"], method="inverted_cdf"
        )
        return replace(self, finest_mm=np.maximum(self.finest_mm, finest_mm))

    def longest(self, total_m: float) -> Geometries:
        """The longest lines, longest first, up to about a total length."""
        lengths = self.cracks["length_m"].to_numpy()
        order = np.argsort(-lengths, kind="stable")
        return self.lines[order[: np.searchsorted(np.cumsum(lengths[order]), total_m) + 1]]

    def part(self, rows: Ints, bounds: Floats) -> "Epoch":
        """Some of its cracks, with the coverage inside a box."""
        areas = shapely.clip_by_rect(self.areas, *bounds)
        there = ~shapely.is_empty(areas)
        shapely.prepare(areas)
        return replace(
            self,
            lines=self.lines.take(rows),
            cracks=self.cracks.iloc[rows],
            areas=areas[there],
            pixel_mm=self.pixel_mm[there],
            finest_mm=self.finest_mm[there],
        )

    def widths_at(self, row: Ints, share: Floats) -> Floats:
        """Millimetres, between stations. A crack with none has its mean width, or NaN."""
        width = self.cracks["width_mm"].to_numpy(float)[row]
        runs = Runs(self.cracks["stations"].to_numpy())
        taken = self.cracks["first_station"].to_numpy()[runs.owner] + runs.rank
        if len(taken):
            places = 2 * runs.owner + np.clip(self.station_share[taken], 0, 1)
            known = runs.sizes[row] > 0
            row, share = row[known], share[known]
            place = np.clip(2 * row + share, places[runs.first[row]], places[runs.last[row]])
            width[known] = np.interp(place, places, self.station_mm[taken])
        return width

    def finest_at(self, points: Points) -> Floats:
        """The narrowest crack that would show at each point. Infinite off the coverage."""
        x, y = as_xy(points).T
        finest_mm = np.full(len(points), np.inf)
        for area, width_mm in zip(self.areas, self.finest_mm, strict=True):
            left, bottom, right, top = area.bounds
            near = np.flatnonzero((x >= left) & (x <= right) & (y >= bottom) & (y <= top))
            inside = near[shapely.intersects_xy(area, x[near], y[near])]
            finest_mm[inside] = np.minimum(finest_mm[inside], width_mm)
        return finest_mm
