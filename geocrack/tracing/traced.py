"""Measured cracks, in pixel coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from geocrack.core.crack_widths import (
    CrackWidths,
    WidthLimit,
    crack_limits,
    is_resolved,
    is_trusted,
    summarise_widths,
)
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.core.runs import Runs

_ERROR_OF_RESOLUTION = 0.8
"""The usual bound of a width in a sharp image, in pixels, and so in an enlarged one's details."""


class Stations(NamedTuple):
    """The places where width was measured, in order along each crack in turn."""

    crack: Ints
    """An index into `Traced.lines`."""
    along_px: Floats
    xy: Floats
    tangent: Floats
    width_px: Floats
    error_px: Floats
    limit: Ints
    """A `WidthLimit`."""

    @property
    def trusted(self) -> Flags:
        """Whether each is plainly of an open crack."""
        return is_trusted(self.limit)

    def take(self, which: Ints | Flags) -> "Stations":
        """Return some of the stations."""
        return Stations(*(values[which] for values in self))  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class Traced:
    """Cracks that have been traced and measured. Each array has one entry for each crack."""

    lines: NDArray[np.object_]
    """LineStrings. A branch shares a vertex with its parent."""
    network: Ints
    """Numbered from 0. Connected cracks share it."""
    confidence: Floats
    """As `Cleaning.confidence` gives it."""
    sealed: Flags
    rough_width_px: Floats
    """What stands in for the width of a crack that has no station."""
    sort_keys: Floats
    """(n, 4): the right, bottom, left and top of the whole crack, even once it is clipped."""
    stations: Stations

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def length_px(self) -> Floats:
        return shapely.length(self.lines)

    @cached_property
    def width_px(self) -> CrackWidths:
        return self.widths(np.ones(len(self.stations.crack)), np.ones(len(self)))

    @property
    def resolved(self) -> Flags:
        """Whether the image supports each crack's width."""
        mean, _, error = self.width_px
        return is_resolved(mean, error, self._by_crack.mean(self.stations.trusted))

    @property
    def width_limit(self) -> Ints:
        """For each crack, the `WidthLimit` that explains an unresolved width."""
        return crack_limits(self._by_crack, self.stations.limit, self.width_px.mean)

    def widths(
        self, station_scale: Floats, crack_scale: Floats, weights: Floats | None = None
    ) -> CrackWidths:
        """Return the widths in another unit, such as millimetres.

        `station_scale` and `crack_scale` are the size of a pixel in that unit, across each station
        and each crack. `weights` weigh the stations in the mean.
        """
        mean, peak, error = summarise_widths(
            self._by_crack,
            self.stations.width_px * station_scale,
            self.stations.error_px * station_scale,
            crack_scale,
            weights,
        )
        unmeasured = self._by_crack.sizes == 0
        rough = self.rough_width_px * crack_scale
        return CrackWidths(
            np.where(unmeasured, rough, mean),
            np.where(unmeasured, rough, peak),
            np.where(unmeasured, rough + crack_scale, error),
        )

    def at_resolution(self, resolution_px: float) -> "Traced":
        """Return the cracks with bounds that allow for an image with no finer detail than this."""
        if resolution_px <= 1:
            return self
        stations = self.stations
        least_px = _ERROR_OF_RESOLUTION * resolution_px
        is_limited = stations.trusted & (stations.error_px < least_px)
        stations = stations._replace(
            error_px=np.maximum(stations.error_px, least_px),
            limit=np.where(is_limited, WidthLimit.BLURRED, stations.limit),
        )
        return replace(self, stations=stations)

    def take(self, which: Ints | Flags) -> "Traced":
        """Return some of the cracks, in the order given, with `network` numbered afresh."""
        which = np.arange(len(self))[which]
        item, runs = self._by_crack.gather(which)
        _, first, network = np.unique(self.network[which], return_index=True, return_inverse=True)
        taken = {name: getattr(self, name)[which] for name in _PER_CRACK}
        taken["network"] = np.argsort(np.argsort(first))[network]
        return Traced(**taken, stations=self.stations.take(item)._replace(crack=runs.owner))

    def clipped(self, area: shapely.Geometry) -> "Traced":
        """Return the parts inside a polygon. A crack that leaves and comes back gives two."""
        shapely.prepare(area)
        is_whole = shapely.covers(area, self.lines)
        is_cut = ~is_whole & shapely.intersects(area, self.lines)
        pieces = np.where(is_whole, self.lines, np.array(None))
        cut = shapely.intersection(self.lines[is_cut], area)
        pieces[is_cut] = shapely.line_merge(cut, directed=True)
        pieces, parent = shapely.get_parts(pieces, return_index=True)
        real = shapely.length(pieces) > 0
        pieces = pieces[real]
        copies = self.take(parent[real])

        stations = copies.stations
        moved = np.flatnonzero(is_cut[parent[real]][stations.crack])
        points = shapely.points(stations.xy[moved])
        piece = pieces[stations.crack[moved]]
        along = stations.along_px.copy()
        kept = np.ones(len(stations.crack), bool)
        along[moved] = shapely.line_locate_point(piece, points)
        kept[moved] = shapely.dwithin(piece, points, 1e-6)
        order = np.lexsort((along, stations.crack))
        stations = stations._replace(along_px=along).take(order[kept[order]])
        return replace(copies, lines=pieces, stations=stations)

    @classmethod
    def concatenate(cls, parts: Sequence["Traced"]) -> "Traced":
        """Return one or more sets of cracks, which do not touch each other, as one."""
        starts = np.cumsum([0, *map(len, parts[:-1])])
        parts = [
            replace(
                part,
                network=part.network + start,
                stations=part.stations._replace(crack=part.stations.crack + start),
            )
            for part, start in zip(parts, starts, strict=True)
        ]
        columns = zip(*(part.stations for part in parts), strict=True)
        return cls(
            **{name: np.concatenate([getattr(p, name) for p in parts]) for name in _PER_CRACK},
            stations=Stations(*map(np.concatenate, columns)),
        )

    @cached_property
    def _by_crack(self) -> Runs:
        return Runs.of(self.stations.crack, len(self))


_PER_CRACK = [field.name for field in fields(Traced) if field.name != "stations"]
