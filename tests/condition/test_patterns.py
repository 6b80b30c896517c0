"""Areas of pattern cracking whose outline, type and stage are known, and their patches."""

import numpy as np
import pandas as pd
import pytest
import shapely
from condition.sites import Course, crack, quantities
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import Voronoi

from geocrack.condition.axes import OutlineAxis
from geocrack.condition.cells import find_cells
from geocrack.condition.chainage import Section, distances_along
from geocrack.condition.layout import Layout
from geocrack.condition.patches import patch_rectangles
from geocrack.condition.patterns import find_patterns
from geocrack.condition.pieces import cut
from geocrack.condition.roads import Road
from geocrack.condition.standard import (
    ALLIGATOR,
    BLOCK,
    EDGE,
    LONGITUDINAL,
    TRANSVERSE,
    load_standard,
)
from geocrack.runner import thread_pool

ASTM = load_standard("astm-d6433")
ROAD = Course(60, 35)


def layout_of(course, interval_m=30, has_centre_line=True):
    line = course.centre.geometry[0]
    section = Section(route="A", line=line, chainage_m=distances_along(line), width_m=7, lanes=2)
    road = Road([section], ASTM.geometry)
    units = road.units([interval_m], False)
    surface = units.union_all()
    kind, axis = ("road", road) if has_centre_line else ("area", OutlineAxis(surface))
    return Layout(kind=kind, axis=axis, units=units, coverage=np.array([surface]))


def classify(lines, course=ROAD, areas=(), excluded=(), typed=None, standard=ASTM):
    """The patterns with their `m2`, and the length of each type of crack outside them."""
    lines = np.array(lines, object)
    layout = layout_of(course)
    areas = pd.DataFrame(areas, columns=["geometry", "type", "by_reviewer"])
    excluded = np.array(excluded, object)
    typed = None if typed is None else np.array(typed)
    with thread_pool(1) as pool:
        patterns = find_patterns(
            lines, layout, standard, pool, areas=areas, excluded=excluded, typed=typed
        )
        pieces = cut(
            lines, np.zeros(len(lines), bool), layout, patterns, standard, pool, typed=typed
        )
    patterns["m2"] = shapely.area(patterns["geometry"].to_numpy())
    union = shapely.union_all(patterns["geometry"].to_numpy())
    assert patterns["m2"].sum() == pytest.approx(union.area, abs=1e-4)
    length_m = pieces["last_m"] - pieces["first_m"]
    assert length_m.sum() == pytest.approx(shapely.length(lines).sum(), abs=1e-3)
    return patterns, length_m[pieces["pattern"] < 0].groupby(pieces["type"]).sum().to_dict()


def irregular_net(side_m, missing=0, broken=0):
    """Over 4 by 2 m, with open cells all round. Some sides are missing, and some stop half way."""
    rng = np.random.default_rng(7)
    seeds = np.mgrid[9:15:side_m, -2:2:side_m].reshape(2, -1).T
    cells = Voronoi(seeds + rng.normal(0, side_m / 4, seeds.shape))
    sides = shapely.linestrings(cells.vertices[[r for r in cells.ridge_vertices if min(r) >= 0]])
    sides = shapely.intersection(sides, shapely.box(10, -1, 14, 1))
    sides = sides[(shapely.length(sides) > 0) & (rng.random(len(sides)) >= missing)]
    ends = shapely.get_coordinates(sides).reshape(-1, 2, 2)
    is_broken = rng.random(len(ends)) < broken
    ends[is_broken, 1] = ends[is_broken].mean(axis=1)
    return [ROAD.line(*pair) for pair in ends]


@given(st.integers(0, 10_000))
def test_bridging_gaps_adds_no_cells_to_lines_that_meet(seed):
    """On a coarse lattice, so that lines overlap, end on each other and meet in threes."""
    lines = shapely.linestrings(np.random.default_rng(seed).integers(0, 6, (8, 3, 2)) + 20_000.0)
    expected_m2 = shapely.polygonize([shapely.union_all(lines)]).area
    assert find_cells(lines, 0.002, 0)["area_m2"].sum() == pytest.approx(expected_m2, abs=0.01)


@pytest.mark.parametrize(
    ("side_m", "missing", "broken", "stage"),
    [(0.25, 0, 0, 1), (0.25, 0.1, 0.2, 1), (0.2, 0.25, 0.6, 0), (0.12, 0, 0, 2)],
)
def test_a_net_is_graded_by_its_pieces_and_keeps_its_area(side_m, missing, broken, stage):
    patterns, lines_m = classify(irregular_net(side_m, missing, broken))
    [pattern] = patterns.itertuples()
    assert (pattern.type, pattern.breakup) == (ALLIGATOR, stage)
    assert pattern.breakup_least <= stage <= pattern.breakup_most
    assert pattern.m2 == pytest.approx(8, rel=0.1)  # the outline joins the tips of the cracks
    assert sum(lines_m.values()) < 0.5


def test_each_stretch_of_a_long_pattern_has_its_own_stage():
    patterns, _ = classify([*ROAD.net(5, -1, 80, 4, 0.25), *ROAD.net(25, -1, 100, 10, 0.1)])
    assert patterns.groupby("breakup")["m2"].sum().to_dict() == pytest.approx({1: 20, 2: 10}, abs=4)
    assert patterns["m2"].sum() == pytest.approx(30, rel=0.01)


def test_the_fringe_belongs_to_the_net_but_a_long_crack_does_not():
    net = ROAD.net(10, -1, 12, 4, 0.25)
    loose_ends = [ROAD.line((s, -1), (s + 0.1, -1.4)) for s in (10.5, 11.5, 12.5)]
    cells = [ROAD.line((s, 0), (s, 0.9), (s + 0.75, 0.9)) for s in (10, 10.75, 11.5, 12.25)]
    closing = ROAD.line((13, 0), (13, 0.9))
    long_crack = ROAD.line((13, -0.5), (20, -0.5))
    patterns, lines_m = classify([*net, *loose_ends, *cells, closing, long_crack])
    assert set(patterns["type"]) == {ALLIGATOR}
    assert 5.7 < patterns["m2"].sum() < 7.5
    assert lines_m == pytest.approx({LONGITUDINAL: 6.75}, abs=0.3)


def test_junctions_and_pairs_of_cracks_are_no_pattern():
    star = [ROAD.line((10, 0), (10 + np.cos(a), np.sin(a))) for a in np.arange(5) * 1.257]
    pair = [ROAD.line((20, t), (30, t)) for t in (0, 0.1)]
    assert classify([*star, *pair])[0].empty


def test_tiles_leave_no_seam(monkeypatch):
    monkeypatch.setattr("geocrack.condition.cell_patterns.TILE_CRACKS_M", 100)
    course = Course(120, 20)
    nets = [*course.net(5, -3, 440, 3, 0.25), *course.net(5, 0, 110, 3, 1)]
    patterns, lines_m = classify(nets, course)
    assert patterns.groupby("type")["m2"].sum().to_dict() == pytest.approx(
        {ALLIGATOR: 82.5, BLOCK: 330}, rel=0.001
    )
    assert (patterns["type"] == BLOCK).sum() == 1 and not lines_m


def test_a_detected_area_joins_the_traced_net():
    detected = [
        (ROAD.area(11, 14, -1, 0), ALLIGATOR, False),
        (ROAD.area(40, 44, -2, 2), ALLIGATOR, False),
    ]
    patterns, lines_m = classify(ROAD.net(10, -1, 12, 4, 0.25), areas=detected)
    joined, alone = patterns.sort_values("m2").itertuples()
    assert (joined.m2, joined.breakup) == pytest.approx((4, 1), rel=0.01)
    assert alone.m2 == pytest.approx(16) and np.isnan(alone.breakup)
    assert not lines_m


def test_a_reviewers_outline_and_type_win():
    net = ROAD.net(10, -1, 24, 4, 0.25)
    patterns, _ = classify(net, areas=[(ROAD.area(9, 13, -0.9, 1), BLOCK, True)])
    drawn, rest = patterns.itertuples()
    assert (drawn.area, drawn.type, drawn.either, rest.area) == (0, BLOCK, False, -1)
    assert (drawn.m2, rest.m2) == pytest.approx((7.6, 3), rel=0.02)  # no sliver beside the outline


def test_cracks_in_a_rejected_area_stay_lines():
    net = ROAD.net(10, 0.4, 12, 4, 0.25)  # in a wheel path, where parallel cracks count too
    patterns, lines_m = classify(net, excluded=[ROAD.area(9.9, 12.9, 0.5, 1.5)])
    assert patterns.empty
    assert lines_m == pytest.approx({LONGITUDINAL: 15, TRANSVERSE: 13})


def test_with_no_diagonal_type_a_crack_takes_the_nearer_direction():
    geometry = ASTM.geometry.model_copy(update={"angle_deg": 45})
    crescent = ROAD.line((30, 3.05), (30.3, 3.45))
    lines = [ROAD.line((5, 0), (7, 1.9)), ROAD.line((15, 0), (16.9, 2)), crescent]
    _, lines_m = classify(lines, standard=ASTM.model_copy(update={"geometry": geometry}))
    assert lines_m == pytest.approx({LONGITUDINAL: 2.76, TRANSVERSE: 2.76, EDGE: 0.5}, abs=0.01)


def test_a_reviewers_type_is_obeyed():
    net = ROAD.net(10, -3, 6, 5, 0.6)
    assert classify(net)[0][["type", "either"]].to_numpy().tolist() == [[BLOCK, True]]
    through = ROAD.line((8, -1.5), (16, -1.5))
    alone = ROAD.line((30, 0), (34, 0))
    typed = [ALLIGATOR] * len(net) + [TRANSVERSE, ALLIGATOR]
    patterns, lines_m = classify([*net, through, alone], typed=typed)
    assert (patterns["type"] == ALLIGATOR).all() and not patterns["either"].any()
    assert sorted(patterns["m2"]) == pytest.approx([4 * 0.3, 3.6 * 3], rel=0.01)
    assert lines_m == pytest.approx({TRANSVERSE: 8})


def test_block_and_irregular_alligator_areas(tmp_path):
    road, rng = Course(60, 120), np.random.default_rng(0)
    seeds = np.mgrid[38:46:0.25, -3:3:0.25].reshape(2, -1).T + rng.normal(0, 0.06, (768, 2))
    cells = Voronoi(seeds)
    ridges = shapely.linestrings(cells.vertices[[r for r in cells.ridge_vertices if min(r) >= 0]])
    ridges = shapely.intersection(ridges, shapely.box(40, -1, 44, 0.5))  # open cells all round
    lines = [road.line(*ridge.coords) for ridge in ridges if ridge.length > 0]
    cracks = [*(crack(line, 25) for line in lines), *map(crack, road.net(24, -2.25, 8, 3, 1.5))]
    found = road.survey(road.result(tmp_path, cracks), interval="30m")

    areas = quantities(found, ("unit_id", "type", "severity"))
    assert areas.pop(("R1-001", "block", "low")) == pytest.approx(27, rel=0.01)
    assert areas.pop(("R1-002", "block", "low")) == pytest.approx(27, rel=0.01)
    assert areas.pop(("R1-002", "alligator", "high")) == pytest.approx(6, rel=0.1)
    assert sum(areas.values()) < 0.5
    assert found.distresses.query("quantity_unit == 'm2'")["estimated"].all()


def test_a_long_net_of_blocks(tmp_path):
    road = Course(450, 10)
    lines = road.net(5, -2, 220, 2, 2)
    found = road.survey(road.result(tmp_path, list(map(crack, lines))), "jtg-5210")
    assert quantities(found) == pytest.approx({"block": 440 * 4}, rel=0.001)
    assert found.distresses.is_valid.all()


def test_a_net_whose_cracks_stop_short_is_still_a_net(tmp_path):
    road = Course(30)
    rungs = [
        road.line((s, t + 0.02), (s, t + 0.28)) for s in np.arange(11) * 0.3 + 5 for t in (0, 0.3)
    ]
    rails = [road.line((5, t), (8, t)) for t in (0, 0.3, 0.6)]
    found = road.survey(road.result(tmp_path, list(map(crack, rungs + rails))))
    assert quantities(found) == pytest.approx({"alligator": 1.8}, rel=0.05)


def test_parallel_cracks_are_alligator_only_in_a_wheel_path(tmp_path):
    road = Course(30, 70, 80)
    offsets = (0.7, 0.9, 1.1, -1.65, -1.85)
    found = road.survey(road.result(tmp_path, [crack(road.line((5, t), (15, t))) for t in offsets]))
    expected = {("alligator", "low"): 4, ("longitudinal", "low"): 19.56}
    assert quantities(found, ("type", "severity")) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("radius_m", "has_centre_line"), [(None, True), (40, True), (None, False)])
def test_a_patch_is_a_rectangle_along_the_road(radius_m, has_centre_line):
    course = Course(60, 35, radius_m)
    diamond = shapely.Polygon(course.line((28, 0), (30, 1), (31, 0), (30, -1), (28, 0)).coords)
    at_the_edge = course.area(5, 7, 2.5, 3.4)
    layout = layout_of(course, 30, has_centre_line)
    patches = patch_rectangles(np.array([diamond, at_the_edge]), layout)
    whole = patches.groupby("patch")["area_m2"].sum()
    assert sorted(whole) == pytest.approx([2.6 * 1.3, 3.6 * 2.6], rel=0.07)  # longer round a bend
    if has_centre_line:
        extents = patches.sort_values("start_m")[["unit", "start_m", "end_m", "left_m", "right_m"]]
        expected = [[0, 4.7, 7.3, 2.2, 3.5], [0, 27.7, 30, -1.3, 1.3], [1, 30, 31.3, -1.3, 1.3]]
        assert extents.to_numpy() == pytest.approx(np.array(expected), abs=0.03)


def test_one_wide_spot_does_not_widen_a_long_patch():
    strips = [ROAD.area(5, 55, -3, -2), ROAD.area(5, 55, 2, 3), ROAD.area(30, 31, -2, 2)]
    patches = patch_rectangles(np.array([shapely.union_all(strips)]), layout_of(ROAD, 60))
    assert len(patches) <= 5
    assert 2 * 50.6 * 1.6 < patches["area_m2"].sum() < 210  # one rectangle would be 334 m²


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.booleans())
def test_patches_cover_the_damage_once(seed, has_centre_line):
    rng = np.random.default_rng(seed)
    course = Course(2 * np.pi * 15, 0, 15) if seed % 2 else Course(60, seed, 50)
    centres = course.points(
        rng.uniform(0, course.length_m, seed % 30), rng.uniform(-3, 3, seed % 30)
    )
    damage = shapely.buffer(shapely.points(centres), rng.uniform(0.2, 2, len(centres)))
    layout = layout_of(course, 20, has_centre_line)
    patches = patch_rectangles(damage, layout)
    union = shapely.union_all(patches["geometry"].to_numpy())
    on_the_road = shapely.union_all(damage) & layout.coverage[0]
    assert patches["area_m2"].sum() == pytest.approx(union.area, abs=1e-3)
    assert (on_the_road - union).area <= 0.01 * on_the_road.area
    assert union.area <= 4 * on_the_road.area + 2 * len(damage)
