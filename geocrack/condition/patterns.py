"""The areas of pattern cracking in a survey: block, alligator, and parallel cracks."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.cell_patterns import find_cell_patterns
from geocrack.condition.layout import Layout
from geocrack.condition.parallels import find_parallel_strips
from geocrack.condition.standard import ALLIGATOR, Standard
from geocrack.core.pixels import Flags
from geocrack.geo.polygons import disjoint
from geocrack.runner import Pool

# These were chosen by judgement.
_SMALLEST_M2 = 0.01
_STRIP_REMNANT = 0.9
"""What other patterns leave of a strip must be this share of the standard's smallest strip."""
_IN_WHEEL_PATH = 0.75
_WIDEST_SPREAD_M = 1
"""A pattern keeps to a wheel path with this share of its area, and this deviation of offsets."""
_OUTLINE_TOLERANCE_M = 0.03
_OUTLINE_STEP_M = 0.5


def find_patterns(cracks: NDArray, layout: Layout, standard: Standard, pool: Pool) -> pd.DataFrame:
    """Return the areas of pattern cracking, which do not overlap.

    Each has a `type`, a `geometry`, `piece_m` (the side of its median piece, or null for parallel
    cracks), and `either`, which is true if it could be alligator or block.
    """
    patterns = find_cell_patterns(cracks, standard, pool)
    rule = standard.parallel
    if layout.road and rule:
        strips = find_parallel_strips(
            cracks, patterns["geometry"].to_numpy(), layout, standard, pool
        )
        added = pd.DataFrame({"type": ALLIGATOR, "piece_m": np.nan, "geometry": strips})
        patterns = pd.concat([patterns, added], ignore_index=True)
    patterns["geometry"] = disjoint(patterns["geometry"].to_numpy(), np.arange(len(patterns)))
    strip_m2 = _STRIP_REMNANT * rule.shortest_m * rule.narrowest_m if rule else 0
    smallest_m2 = _SMALLEST_M2 + patterns["piece_m"].isna() * strip_m2
    patterns = patterns[shapely.area(patterns["geometry"].to_numpy()) > smallest_m2]
    patterns = patterns.astype({"type": np.int8, "piece_m": float}).reset_index(drop=True)
    if not (standard.alligator and standard.block):
        return patterns.assign(either=False)
    is_either = (patterns["piece_m"] ** 2).between(*standard.alligator.either_m2)
    is_alligator = is_either & (patterns["type"] == ALLIGATOR)
    outlines = patterns["geometry"][is_alligator].to_numpy()
    is_either[is_alligator] = ~_keeps_to_a_wheel_path(outlines, layout)
    return patterns.assign(either=is_either)


def _keeps_to_a_wheel_path(outlines: NDArray, layout: Layout) -> Flags:
    """Traffic makes such a pattern. Block cracking comes of shrinkage, and ignores the wheels."""
    if not (layout.road and len(outlines)):
        return np.zeros(len(outlines), bool)
    unit = layout.areas.holding(shapely.get_coordinates(shapely.point_on_surface(outlines)))
    section = layout.units["section"].to_numpy()[unit]
    simple = shapely.normalize(shapely.simplify(outlines, _OUTLINE_TOLERANCE_M))
    parts, owner = shapely.get_parts(shapely.segmentize(simple, _OUTLINE_STEP_M), return_index=True)
    xy, part = shapely.get_coordinates(shapely.get_exterior_ring(parts), return_index=True)
    place = layout.road.locate(xy, section[owner[part]])
    offsets_m = pd.Series(place.across_m).groupby(owner[part])

    # The area is summed in slices, from the pattern's mean offset out to each step of its outline.
    step = np.flatnonzero(part[1:] == part[:-1])
    pattern = owner[part[step]]
    middle_m = offsets_m.mean().to_numpy()[pattern]
    out_m = (place.across_m[step] + place.across_m[step + 1]) / 2 - middle_m
    slice_m2 = out_m * np.diff(place.along_m)[step]
    share = layout.road.wheel_path_share(middle_m + out_m / 2, abs(out_m) / 2, section[pattern])
    within_m2 = abs(np.bincount(pattern, slice_m2 * share))
    whole_m2 = abs(np.bincount(pattern, slice_m2))
    is_narrow = offsets_m.std().to_numpy() < _WIDEST_SPREAD_M
    return (unit >= 0) & (within_m2 >= _IN_WHEEL_PATH * whole_m2) & is_narrow
