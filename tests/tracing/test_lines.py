"""One row for each crack, reaching its tips and touching its parent."""

import numpy as np
import pytest
import shapely
from shapely import LineString, Point
from tracing import truth

from geocrack import tracing

MAIN = LineString([(20, 150.3), (300, 170.3)])
INNER = shapely.box(20, 20, 300, 300)
"""Clear of the rim of a net, where loose ends lie close enough to be bridged."""


def trace(lines, width=4):
    return truth.trace(truth.mask(truth.band(lines, width)))


def ray(start, heading_deg, length):
    angle = np.radians(heading_deg)
    return LineString([start, np.add(start, (length * np.cos(angle), length * np.sin(angle)))])


@pytest.mark.parametrize("width", [1.5, 2, 5, 14])
@pytest.mark.parametrize("heading_deg", [0, 22.5, 45, 90, 135])
def test_straight_crack_reaches_its_tips_with_few_vertices(width, heading_deg):
    line = shapely.affinity.rotate(LineString([(60.2, 160.3), (260.2, 160.3)]), heading_deg)

    [found] = trace(line, width).lines

    # Counting the skeleton's steps gives 8% too much at 22.5 degrees, and misses both tips.
    assert found.length == pytest.approx(200, abs=2)
    assert shapely.hausdorff_distance(found, line) < 1.5
    assert len(found.coords) < 25


def test_centre_line_is_finer_than_a_pixel():
    line = truth.curve(np.random.default_rng(0))

    [found] = truth.trace(truth.probability(truth.band(line, 3))).lines

    assert shapely.distance(shapely.points(line.coords[5:-5]), found).mean() < 0.12


@pytest.mark.parametrize("width", [3, 9])
@pytest.mark.parametrize("heading_deg", [35, 60, 94, 140])
def test_branch_is_its_own_row_and_shares_a_vertex_with_its_parent(width, heading_deg):
    branch = ray((160, 160.3), heading_deg, 120)

    traced = trace([MAIN, branch], width)

    short, long = traced.lines[traced.length_px.argsort()]
    assert long.length == pytest.approx(MAIN.length, abs=2)
    assert short.length == pytest.approx(120, abs=1 + width / 2)
    assert {short.coords[0], short.coords[-1]} & set(long.coords)
    assert list(traced.network) == [0, 0]


@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize("angle_deg", [30, 50, 90])
def test_crossing_cracks_both_run_through(width, angle_deg):
    other = shapely.affinity.rotate(MAIN, angle_deg)

    traced = trace([MAIN, other], width)

    assert traced.length_px == pytest.approx([MAIN.length] * 2, abs=2.5)
    assert set(traced.lines[0].coords) & set(traced.lines[1].coords)


@pytest.mark.parametrize("radius", [10, 100])
def test_loop_stays_closed(radius):
    ring = truth.band(Point(160, 160).buffer(radius, 64).exterior, 3)

    [found] = truth.trace(truth.probability(ring)).lines

    assert found.is_closed
    # Chords that lie 0.2 px inside a circle are 1.3 px shorter, whatever its size.
    assert found.length == pytest.approx(2 * np.pi * radius, abs=1.5)


@pytest.mark.parametrize("cell", [24, 60])
def test_alligator_net_keeps_its_cells_and_its_length(cell):
    edges = truth.net(np.random.default_rng(1), 320, cell)

    traced = trace(edges, 3)

    cells, true_cells = (
        shapely.within(
            shapely.get_parts(shapely.polygonize([shapely.union_all(lines)])), INNER
        ).sum()
        for lines in (traced.lines, edges)
    )
    assert cells == pytest.approx(true_cells, rel=0.03)
    assert traced.length_px.sum() == pytest.approx(shapely.length(edges).sum(), rel=0.03)


@pytest.mark.parametrize("width", [5, 12, 30])
def test_ragged_band_with_holes_is_one_line(width):
    rng = np.random.default_rng(width)
    line = truth.curve(rng, bend=0.15)

    [found] = truth.trace(truth.probability(truth.band(line, width), rng=rng)).lines

    assert found.length == pytest.approx(line.length, rel=0.02)


@pytest.mark.parametrize(("width", "hole"), [(12, 8), (24, 12), (40, 22)])
def test_holes_in_a_wide_band_leave_no_loops(width, hole):
    holes = [MAIN.interpolate(along).buffer(hole / 2) for along in (70, 140, 210)]

    [found] = truth.trace(truth.mask(truth.band(MAIN, width) - shapely.union_all(holes))).lines

    # The line may go round each of the three holes, for about a third of its size.
    assert found.length == pytest.approx(MAIN.length, abs=hole)


@pytest.mark.parametrize("side", [1, -1])
def test_crack_that_parts_round_an_island_stays_one_row(side):
    trunk = LineString([(20, 160), (130, 160), (160, 160 + 9 * side), (190, 160), (300, 160)])
    detour = LineString([(130, 160), (175, 160 - 14 * side), (190, 160)])

    lengths = sorted(trace([trunk, detour], 3).length_px)

    assert lengths == pytest.approx([detour.length, trunk.length], abs=10)


@pytest.mark.parametrize(("in_gaps", "rows"), [(30, 1), (0, 5)])
def test_flickering_crack_is_one_row_if_some_evidence_is_left_in_its_gaps(in_gaps, rows):
    crack = truth.probability(truth.band(MAIN, 3))
    for left in (60, 120, 180, 240):
        crack[:, left : left + 15] = crack[:, left : left + 15] * (in_gaps / 240)

    assert len(truth.trace(crack)) == rows


def test_faint_tip_does_not_run_on_through_what_is_fainter_still():
    crack = np.zeros((64, 200), np.uint8)
    crack[30:33, 10:190] = 50
    crack[30:33, 10:100] = np.linspace(200, 70, 90)

    assert truth.trace(crack).length_px == pytest.approx([90], abs=1)


@pytest.mark.parametrize(("left", "right"), [(20, 300), (60, 300), (20, 250)])
def test_faint_tail_is_kept_only_as_far_as_the_picture_shows_it(left, right):
    crack = np.zeros((320, 320), np.uint8)
    crack[159:162, 20:300] = 90
    crack[159:162, 90:220] = 240
    drawn = truth.band(LineString([(left, 160.5), (right, 160.5)]), 2)

    [found] = truth.trace(crack, truth.photograph(np.random.default_rng(0), [(drawn, 0.15)])).lines

    assert found.bounds[::2] == pytest.approx((left, right), abs=4)


def broken(gap):
    return [LineString([(20, 160), (150, 160)]), LineString([(150 + gap, 160), (300, 160)])]


@pytest.mark.parametrize(
    ("gap", "pictured_whole", "rows"), [(5, False, 1), (18, True, 1), (18, False, 2), (40, True, 2)]
)
def test_long_gap_is_bridged_only_where_the_picture_agrees(gap, pictured_whole, rows):
    drawn = truth.band(broken(0 if pictured_whole else gap), 1.5)
    rgb = truth.photograph(np.random.default_rng(0), [(drawn, 0.15)])

    assert len(truth.trace(truth.probability(truth.band(broken(gap), 3)), rgb)) == rows


def test_neighbours_that_do_not_face_each_other_stay_apart():
    traced = trace([LineString([(20, 100), (200, 100)]), LineString([(20, 106), (200, 106)])], 2)

    assert list(traced.network) == [0, 1]


def test_branch_that_stops_just_short_is_joined_to_its_parent():
    traced = trace([MAIN, LineString([(160, 166), (160, 280)])], 3)

    assert len(traced) == 2
    assert traced.lines[0].touches(traced.lines[1])


@pytest.mark.parametrize("tile", [128, 512])
def test_faint_stretch_is_kept_only_if_its_crack_is_sure_somewhere(tile):
    crack = np.zeros((320, 320), np.uint8)
    crack[50:53, 10:310] = crack[200:203, 10:310] = 90
    crack[50:53, 10:40] = 200

    traced = truth.trace(crack, tile=tile)

    assert traced.lines[0].bounds == pytest.approx((10, 51.5, 310, 51.5), abs=0.6)
    assert traced.confidence == pytest.approx([(0.1 * 200 + 0.9 * 90) / 255], abs=0.01)


def test_cleaning_sets_the_shortest_crack():
    crack = truth.mask(truth.band(LineString([(50, 50), (80, 50)]), 3))
    parts = [tracing.trace_tile(*block) for block in truth.blocks(crack)]

    assert len(tracing.assemble(parts, 0.5)) == 1
    assert len(tracing.assemble(parts, 0.5, tracing.Cleaning(shortest_px=40))) == 0


def test_sealed_follows_the_cells_that_a_crack_crosses():
    crack = truth.mask(truth.band([ray((20, 50), 0, 280), ray((20, 250), 0, 280)], 6))
    sealed = np.zeros((20, 20), np.uint8)
    sealed[10:] = 255

    assert list(truth.trace(crack, sealed=sealed, tile=128).sealed) == [False, True]


@pytest.mark.parametrize(
    "where", [np.s_[:0], np.s_[9, 9], np.s_[9:11, 9:11], np.s_[50:70, 50:70], np.s_[:, :]]
)
def test_specks_and_blots_are_not_cracks(where):
    crack = np.zeros((200, 200), np.uint8)
    crack[where] = 255

    assert len(truth.trace(crack, np.full((200, 200, 3), 99, np.uint8))) == 0


def test_crack_runs_to_the_edge_of_the_raster():
    [found] = trace(LineString([(-20, 100), (340, 100)]), 8).lines

    assert found.length == pytest.approx(320, abs=1)


def test_a_doubtful_line_stays_as_a_branch_and_goes_on_its_own():
    branch, alone = ray((100, 156), 80, 90), ray((220, 30), 80, 90)
    crack = np.maximum(
        truth.mask(truth.band(MAIN, 4)), truth.mask(truth.band([branch, alone], 4)) // 5 * 3
    )
    parts = [tracing.trace_tile(*block) for block in truth.blocks(crack)]

    def found(cleaning):
        lines = shapely.multilinestrings(tracing.assemble(parts, 0.5, cleaning).lines)
        return [lines.distance(each.centroid) < 2 for each in (MAIN, branch, alone)]

    assert found(tracing.Cleaning()) == [True, True, True]
    assert found(tracing.Cleaning(calibration=[0, 1, 0])) == [True, True, False]
