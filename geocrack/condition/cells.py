"""The cells of pavement that cracks enclose, once the small gaps between them are bridged."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.lines import collected, ends_of
from geocrack.core.groups import connected_groups
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import best_of_each, distinct, unit

_OVERSHOOT_M = 1e-4
"""A bridge goes this far past the crack that it meets, so that they cross despite rounding."""
_HEADING_M = 0.1
"""The direction of a crack's end is taken over this length. Chosen by judgement."""
_SHORTEST_LOOP_M = 1.5
"""A longer crack may close a cell by itself, or with one other. Chosen by judgement."""
_SMALLEST_CELL_M2 = 0.0009
"""A smaller cell is a stone that one crack passes on both sides. Chosen by judgement."""


def find_cells(cracks: NDArray, gap_m: float, leap_m: float) -> pd.DataFrame:
    """Return the cells that LineStrings enclose, with `geometry`, `area_m2` and middle `x`, `y`.

    A crack's end is joined to every crack within `gap_m`. An end that meets none is carried on to
    the nearest crack ahead of it within `leap_m`, since the rest of it may have been missed.
    `open_share` is the share of a cell's perimeter that such leaps make up.
    """
    ends, outward = ends_of(cracks, _HEADING_M)
    cracks = shapely.simplify(cracks, gap_m / 4, preserve_topology=False)
    tree = shapely.STRtree(cracks)
    end, target = _near(tree, ends, np.arange(len(ends)), gap_m)

    # Searching a circle that lies ahead of the end favours cracks that are straight on.
    ahead = ends + outward * leap_m / 2
    unmet = np.flatnonzero(np.bincount(end, minlength=len(ends)) == 0)
    loose, aim = _near(tree, ahead, unmet, leap_m / 2)
    nearest = best_of_each(loose, shapely.distance(shapely.points(ends[loose]), cracks[aim]))
    is_leap = np.arange(len(end) + len(nearest)) >= len(end)
    end = np.r_[end, loose[nearest]]
    target = np.r_[target, aim[nearest]]

    cluster = _clusters_with_loops(tree, end // 2, target)
    is_needed = cluster[target] >= 0
    end, target, is_leap = end[is_needed], target[is_needed], is_leap[is_needed]
    bridges = _bridges(ends[end], outward[end], cracks[target])
    leaps = bridges[is_leap]
    cells = _polygonize(np.concatenate([cracks, bridges]), np.r_[cluster, cluster[target]])
    cells = cells[shapely.area(cells) > _SMALLEST_CELL_M2]
    on_leap = shapely.line_interpolate_point(leaps, 0.5, normalized=True)
    leap, cell = shapely.STRtree(cells).query(on_leap, "dwithin", _OVERSHOOT_M)
    missing_m = np.bincount(cell, shapely.length(leaps)[leap], len(cells))
    x, y = shapely.get_coordinates(shapely.centroid(cells)).T
    table = pd.DataFrame({"geometry": cells, "area_m2": shapely.area(cells), "x": x, "y": y})
    return table.assign(open_share=missing_m / shapely.length(cells))


def _near(tree: shapely.STRtree, xy: Floats, ends: Ints, reach_m: float) -> tuple[Ints, Ints]:
    """Each pair of one of `ends` and another crack within reach of that end's point in `xy`."""
    row, crack = tree.query(shapely.points(xy[ends]), "dwithin", reach_m)
    is_other = crack != ends[row] // 2
    return ends[row[is_other]], crack[is_other]


def _bridges(ends: Floats, outward: Floats, targets: NDArray) -> NDArray:
    """A line from each end to the nearest point of its target, and just beyond."""
    shortest = shapely.shortest_line(shapely.points(ends), targets)
    met = shapely.get_coordinates(shortest)[1::2]
    onward = unit(met - ends + outward * _OVERSHOOT_M / 100)  # an end may lie on its target
    return shapely.linestrings(np.stack([ends, met, met + onward * _OVERSHOOT_M], axis=1))


def _clusters_with_loops(tree: shapely.STRtree, bridged: Ints, target: Ints) -> Ints:
    """For each crack, its cluster of cracks that may touch, or -1 if that can make no loop.

    Most clusters are a few short cracks, with too few contacts among them.
    """
    count = len(tree.geometries)
    pairs = np.sort(np.hstack([tree.query(tree.geometries), [bridged, target]]), axis=0)
    one, other = np.divmod(distinct(pairs[0] * count + pairs[1]), max(count, 1))
    cluster = connected_groups(one, other, count)
    contacts = np.bincount(cluster[one], one < other)
    is_long = np.bincount(cluster, shapely.length(tree.geometries) > _SHORTEST_LOOP_M) > 0
    return np.where(((contacts >= np.bincount(cluster)) | is_long)[cluster], cluster, -1)


def _polygonize(lines: NDArray, cluster: Ints) -> NDArray:
    """GEOS is several times as fast on each cluster of lines in turn as on all of them at once."""
    clusters = collected(lines[cluster >= 0], cluster[cluster >= 0])
    noded = shapely.union_all(clusters[:, None], axis=1)  # `shapely.node` may fail to converge
    return shapely.get_parts(shapely.polygonize(noded[:, None]))
