"""The areas of pattern cracking in a survey, from the traced cracks and from the layer `areas`.

Each piece of ground goes to the first of these that claims it:

1. A reviewer's area, with exactly its outline and type.
2. No pattern, where a reviewer has rejected an area.
3. Alligator cracking, and then block cracking. Each is the union of what the traced cracks show,
   the detector's areas, and the cracks that a reviewer has given that type.
4. Parallel cracks in a wheel path.
"""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.breakup import READINGS, measure_pieces
from geocrack.condition.cell_patterns import find_cell_patterns
from geocrack.condition.cells import find_cells
from geocrack.condition.layout import Layout
from geocrack.condition.lines import Areas
from geocrack.condition.parallels import find_parallel_strips
from geocrack.condition.standard import ALLIGATOR, BLOCK, Standard
from geocrack.core.pixels import Flags, Floats, Ints
from geocrack.geo.polygons import clipped, disjoint, halved, merged, polygonal, span, without
from geocrack.runner import Pool

PATTERN_TYPES = (ALLIGATOR, BLOCK)

# These were chosen by judgement.
_SMALLEST_M2 = 0.01
_NARROWEST_M = 0.3
"""The width of a crack that a reviewer calls a pattern, and of the least that is kept of a pattern
beside a reviewer's outline."""
_LONGEST_M = 8
"""Longer alligator cracking is graded in parts, since it worsens and eases along a road."""
_LEAST_TRACED = 0.5
"""An area is graded by its traced cracks if they make a pattern over this share of it."""
_STRIP_REMNANT = 0.9
"""What other patterns leave of a strip must be this share of the standard's smallest strip."""
_IN_WHEEL_PATH = 0.75
_WIDEST_SPREAD_M = 1
"""A pattern keeps to a wheel path with this share of its area, and this deviation of offsets."""
_OUTLINE_TOLERANCE_M = 0.03
_OUTLINE_STEP_M = 0.5
_NONE = np.empty(0, object)


def find_patterns(
    cracks: NDArray,
    layout: Layout,
    standard: Standard,
    pool: Pool,
    *,
    areas: pd.DataFrame | None = None,
    excluded: NDArray = _NONE,
    typed: Ints | None = None,
) -> pd.DataFrame:
    """Return the areas in which cracks are not counted by length. They do not overlap.

    Args:
        cracks: LineStrings in ground metres.
        layout: The survey's units and axis.
        standard: Its rules for patterns.
        pool: The workers.
        areas: The `geometry`, `type` and `by_reviewer` of detected and drawn areas.
        excluded: The polygons that a reviewer has rejected.
        typed: For each crack, the type that a reviewer gave it, or -1.

    Returns:
        Each area's `type`, `geometry` and the columns of `measure_pieces`. `area` is its row in
        `areas` if it is a reviewer's, or else -1. `either` marks doubt between the two types.
    """
    if areas is None:
        areas = pd.DataFrame({"geometry": _NONE, "type": 0, "by_reviewer": False})
    if typed is None:
        typed = np.full(len(cracks), -1)
    given = pd.DataFrame({name: np.asarray(areas[name]) for name in ("type", "geometry")})
    by_reviewer = areas["by_reviewer"].to_numpy(bool)
    drawn = given[by_reviewer].reset_index(names="area")
    reviewed = np.concatenate([drawn["geometry"], excluded])

    traced, cells = find_cell_patterns(cracks[np.isin(typed, [-1, *PATTERN_TYPES])], standard, pool)
    named = _around_typed_cracks(cracks, typed, standard)
    found = _joined(pd.concat([traced, given[~by_reviewer]]), named, reviewed)
    patterns = pd.concat([drawn, found.assign(area=-1)], ignore_index=True)
    patterns["geometry"] = disjoint(patterns["geometry"].to_numpy(), np.arange(len(patterns)))
    patterns = patterns[~shapely.is_empty(patterns["geometry"].to_numpy())].reset_index(drop=True)
    outlines = patterns["geometry"].to_numpy()

    is_given = _overlaps(outlines, np.concatenate([given["geometry"], named["geometry"]]))
    cells["pattern"] = Areas(outlines).holding(cells[["x", "y"]].to_numpy())
    traced_m2 = _traced_m2(outlines, is_given, traced["geometry"].to_numpy())
    patterns = patterns.join(measure_pieces(cells[cells["pattern"] >= 0], traced_m2, standard))
    is_settled = (patterns["area"] >= 0) | _overlaps(outlines, named["geometry"].to_numpy())
    patterns = _with_doubt(patterns, is_settled, layout, standard)
    strips = _strips(
        cracks[typed < 0], np.concatenate([outlines, excluded]), layout, standard, pool
    )
    return pd.concat([patterns, strips], ignore_index=True).astype({"type": np.int8})


def _around_typed_cracks(cracks: NDArray, typed: Ints, standard: Standard) -> pd.DataFrame:
    """For each pattern type, the pieces that its cracks close, and a strip along the others."""
    rules = filter(None, [standard.alligator, standard.block])
    largest_m2 = max((rule.largest_piece_m2 for rule in rules), default=0)
    tables = []
    for kind in PATTERN_TYPES:
        lines = cracks[typed == kind]
        cells = find_cells(lines, standard.geometry.gap_m, _NARROWEST_M)
        pieces = merged(cells["geometry"][cells["area_m2"] <= largest_m2].to_numpy())
        loose = without(lines, shapely.buffer(pieces, _OUTLINE_TOLERANCE_M))
        strips = shapely.buffer(loose, _NARROWEST_M / 2, cap_style="flat", quad_segs=2)
        tables.append(pd.DataFrame({"type": kind, "geometry": np.concatenate([pieces, strips])}))
    return pd.concat(tables)


def _joined(found: pd.DataFrame, named: pd.DataFrame, reviewed: NDArray) -> pd.DataFrame:
    """The connected areas of each type, outside the `reviewed` polygons.

    Around the cracks that a reviewer has `named`, the reviewer's type replaces the `found` one.
    """
    tables = []
    for kind in PATTERN_TYPES:
        ours = merged(found["geometry"][found["type"] == kind].to_numpy())
        ours = _trimmed(ours, named["geometry"][named["type"] != kind].to_numpy())
        if (named["type"] == kind).any():
            ours = merged(np.concatenate([ours, named["geometry"][named["type"] == kind]]))
        ours = _trimmed(ours, reviewed)
        ours = ours[shapely.area(ours) > _SMALLEST_M2]
        if kind == ALLIGATOR:
            ours, _ = halved(ours, _LONGEST_M)
        tables.append(pd.DataFrame({"type": kind, "geometry": ours}))
    return pd.concat(tables)


def _trimmed(outlines: NDArray, taken: NDArray) -> NDArray:
    """Without the ground that is `taken`, and without the slivers that this would leave."""
    is_cut = _overlaps(outlines, taken)
    rest = without(outlines[is_cut], taken)
    cores = shapely.buffer(rest, -0.49 * _NARROWEST_M)
    rest = shapely.intersection(rest, shapely.buffer(cores, 0.75 * _NARROWEST_M))  # with corners
    return np.concatenate([outlines[~is_cut], shapely.get_parts(polygonal(rest))])


def _overlaps(outlines: NDArray, others: NDArray) -> Flags:
    met = shapely.STRtree(outlines).query(others, "intersects")[1]
    return np.bincount(met, minlength=len(outlines)) > 0


def _traced_m2(outlines: NDArray, is_given: Flags, traced: NDArray) -> Floats:
    """The area of each outline that the traced cracks also show, or NaN if that is too little."""
    area_m2 = shapely.area(outlines)
    traced_m2 = area_m2.copy()
    traced_m2[is_given] = shapely.area(clipped(outlines[is_given], traced))
    return np.where(traced_m2 >= _LEAST_TRACED * area_m2, traced_m2, np.nan)


def _with_doubt(
    patterns: pd.DataFrame, is_settled: pd.Series, layout: Layout, standard: Standard
) -> pd.DataFrame:
    """Add `either`, and make alligator of what could be and is too short to be block cracking."""
    if not (standard.alligator and standard.block):
        return patterns.assign(either=False)
    outlines = patterns["geometry"].to_numpy()
    is_either = (patterns["piece_m"] ** 2).between(*standard.alligator.either_m2) & ~is_settled
    is_short = span(outlines) < standard.block.shortest_m
    types = patterns["type"].mask(is_either & is_short, ALLIGATOR)
    is_either &= (types == BLOCK) | (patterns["breakup"] > 0)  # blocks are closed
    is_alligator = is_either & (types == ALLIGATOR)
    is_either[is_alligator] = ~_keeps_to_a_wheel_path(outlines[is_alligator], layout)
    return patterns.assign(type=types, either=is_either)


def _strips(
    cracks: NDArray, taken: NDArray, layout: Layout, standard: Standard, pool: Pool
) -> pd.DataFrame:
    """The rows for parallel cracks in wheel paths, outside the ground that is `taken`."""
    strips = _NONE
    if layout.road and (rule := standard.parallel):
        strips = without(find_parallel_strips(cracks, taken, layout, standard, pool), taken)
        strips = disjoint(strips, np.arange(len(strips)))
        smallest_m2 = _SMALLEST_M2 + _STRIP_REMNANT * rule.shortest_m * rule.narrowest_m
        strips = strips[shapely.area(strips) > smallest_m2]
    stages = dict.fromkeys(READINGS, 0.0)
    table = pd.DataFrame({"geometry": strips, **stages})
    return table.assign(type=ALLIGATOR, area=-1, piece_m=np.nan, either=False)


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
