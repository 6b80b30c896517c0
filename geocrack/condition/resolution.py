"""How fine a crack the imagery shows under each unit and each crack.

A result's coverage has a `smallest_width_mm` for each of its rows, which is the pixel size, or more
where texture, shade or blur hides detail. A standard names the coarsest pixel that can support a
rating, so a width counts as the pixel that would give it on an ordinary surface.
"""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.layout import Layout
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import largest
from geocrack.results.read import StoredResult

_LEAST_SHARE = 0.02
"""Poor imagery on less than this share of a unit does not set its `smallest_width_mm`. Chosen by
judgement."""
_ORDINARY_WIDTH_PX = 2
"""The `smallest_width_mm` of ordinary, well-lit asphalt is up to this many pixels."""


def missed_share(width_mm: Floats, coarsest_mm: float) -> Floats:
    """Return the share of the cracking that may be missed where only `width_mm` and more shows.

    It is none at half the standard's coarsest pixel, half at that pixel, and all at 1.5 times it.
    One road gave 69, 37 and 1 m² of alligator cracking at 5, 10 and 15 mm under a limit of 10 mm.
    """
    return np.clip(_ratio(width_mm, coarsest_mm) - 0.5, 0, 1)


def unit_resolution(layout: Layout, stored: StoredResult, coarsest_mm: float) -> pd.DataFrame:
    """Return a row for each unit, which describes the imagery of its surveyed part.

    - `smallest_width_mm`: the finest crack that shows all over it.
    - `too_coarse_m2`: the area that cannot support a rating.
    - `missed_share`: the share of its cracking that may have been missed.
    - `effective_m2`: its area, with ground that is too coarse counting only as far as cracks show
      there, so that such ground does not thin out the cracking of the rest.
    """
    count = len(layout.units)
    unit, width_mm, area_m2 = _overlay(layout, stored)
    share = area_m2 / np.maximum(np.bincount(unit, area_m2, count), 1e-12)[unit]
    # The summary has the true pixel of the coarsest image, as the network saw it.
    true_pixel_mm = np.minimum(width_mm, stored.summary["smallest_width_mm"])
    pixel_mm = np.maximum(true_pixel_mm, width_mm / _ORDINARY_WIDTH_PX)
    missed = missed_share(pixel_mm, coarsest_mm)
    is_too_coarse = _ratio(pixel_mm, coarsest_mm) > 1
    counts = share >= _LEAST_SHARE

    def mean(values: NDArray) -> Floats:
        return np.bincount(unit, share * values, count).astype(float)

    return pd.DataFrame(
        {
            "smallest_width_mm": largest(unit[counts], width_mm[counts], count, np.nan),
            "too_coarse_m2": layout.surveyed_m2 * mean(is_too_coarse),
            "missed_share": mean(missed),
            "effective_m2": layout.surveyed_m2 * (1 - mean(missed * is_too_coarse)),
        }
    )


def smallest_width_at_cracks(stored: StoredResult) -> Floats:
    """Return the `smallest_width_mm` at each crack's middle, or else the largest of its image."""
    coverage = stored.coverage
    by_source = coverage.groupby("source")["smallest_width_mm"].max()
    width_mm = stored.cracks["source"].map(by_source).astype(float)
    width_mm = width_mm.fillna(stored.summary["smallest_width_mm"]).to_numpy(copy=True)
    if coverage["smallest_width_mm"].nunique() > 1:
        tiles, row = stored.coverage_tiles
        middles = shapely.line_interpolate_point(stored.lines, 0.5, normalized=True)
        tile, crack = shapely.STRtree(middles).query(tiles, predicate="intersects")
        width_mm[crack] = coverage["smallest_width_mm"].to_numpy()[row[tile]]
    return width_mm


def _ratio(width_mm: Floats, coarsest_mm: float) -> Floats:
    """Rounded, so that a map projection's scale does not take a 10 mm pixel past a 10 mm limit."""
    return np.round(width_mm / coarsest_mm, 2)


def _overlay(layout: Layout, stored: StoredResult) -> tuple[Ints, Floats, Floats]:
    """The unit, the smallest width and the area of each pair of them that occurs."""
    width_mm = stored.coverage[["pixel_mm", "smallest_width_mm"]].max(axis=1).to_numpy()
    if np.ptp(width_mm) < 1e-3 * width_mm.max():
        unit = np.flatnonzero(layout.surveyed_m2)
        return unit, np.full(len(unit), width_mm.max()), layout.surveyed_m2[unit]
    tiles, row = stored.coverage_tiles
    tile, unit = layout.areas.tree.query(tiles, predicate="intersects")
    shared = tiles[tile]
    units = layout.areas.polygons[unit]
    is_cut = ~shapely.covers(units, shapely.envelope(shared))
    shared[is_cut] = shapely.intersection(shared[is_cut], units[is_cut])
    area_m2 = pd.Series(shapely.area(shared)).groupby([unit, width_mm[row[tile]]]).sum()
    unit, width_mm = (area_m2.index.get_level_values(level).to_numpy() for level in (0, 1))
    return unit, width_mm, area_m2.to_numpy()
