"""The cells of pavement that cracks enclose, once the small gaps between them are bridged."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.lines import collected, ends_of
from geocrack.core.groups import connected_groups
from geocrack.core.pixels import Floats, Ints
from geocrack.core.runs import best_of_each, unit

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
    tree = shapely.STRtree(cracks)
    ends, outward = ends_of(cracks, _HEADING_M)
    end, target = _near(tree, ends, np.arange(len(ends)), gap_m)
    gaps = _bridges(ends[end], outward[end], cracks[target])

    # Searching a circle that lies ahead of the end favours cracks that are straight on.
    ahead = ends + outward * leap_m / 2
    loose, target = _near(tree, ahead, np.setdiff1d(np.arange(len(ends)), end), leap_m / 2)
    nearest = best_of_each(loose, shapely.distance(shapely.points(ends[loose]), cracks[target]))
    loose = loose[nearest]
    leaps = _bridges(ends[loose], outward[loose], cracks[target[nearest]])

    cells = _polygonize(np.concatenate([cracks, gaps, leaps]))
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


def _polygonize(lines: NDArray) -> NDArray:
    """GEOS is several times as fast on each cluster of lines in turn as on all of them at once."""
    one, other = shapely.STRtree(lines).query(lines)
    cluster = connected_groups(one, other, len(lines))
    # Most clusters are a few short cracks, with too few contacts among them to make a loop.
    contacts = np.bincount(cluster[one], one < other)
    is_long = np.bincount(cluster, shapely.length(lines) > _SHORTEST_LOOP_M) > 0
    rows = np.flatnonzero(((contacts >= np.bincount(cluster)) | is_long)[cluster])
    clusters = collected(lines[rows], cluster[rows])
    noded = shapely.union_all(clusters[:, None], axis=1)  # `shapely.node` may fail to converge
    return shapely.get_parts(shapely.polygonize(noded[:, None]))
