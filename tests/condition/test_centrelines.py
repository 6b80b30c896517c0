"""Centre lines as they come: in pieces, out of order, drawn backwards or twice."""

import pytest
import shapely
from condition.sites import Course, crack, table

ROAD = Course(90, 160, 120)


def part(start_m, end_m, offset_m=0):
    return ROAD.line((start_m, offset_m), (end_m, offset_m))


def surveyed(folder, lines, **options):
    """The survey, and the chainage that it gives to cracks at 10, 50 and 80 m."""
    cracks = [crack(ROAD.line((s, -2), (s, 2))) for s in (10, 50, 80)]
    found = ROAD.survey(ROAD.result(folder, cracks), road=lines, **options)
    return found, found.register.sort_values("crack_id")["start_m"].tolist()


@pytest.mark.parametrize(
    "lines",
    [
        table([shapely.MultiLineString([part(0, 30), part(30, 60), part(90, 60)])]),
        table([part(0, 90), part(90, 0)], name=["A", "A"]),
        table([part(40, 70), part(0, 40), part(90, 70)]),
    ],
    ids=["a part backwards", "drawn twice", "no names"],
)
def test_pieces_that_meet_are_one_road(tmp_path, lines):
    found, chainage_m = surveyed(tmp_path, lines)
    assert chainage_m == pytest.approx([10, 50, 80], abs=0.05)
    assert found.units["area_m2"].tolist() == pytest.approx([210] * 3, rel=0.001)
    assert not found.summary["notices"]


def test_gaps_are_crossed_in_order_and_reported(tmp_path):
    lines = table([shapely.MultiLineString([part(0, 30), part(65, 90), part(60, 30.2)])])
    found, chainage_m = surveyed(tmp_path, lines)
    assert chainage_m == pytest.approx([10, 49.8, 74.8], abs=0.05)
    assert "route R1 is broken at 30.0 m" in found.summary["notices"][0]


def test_two_carriageways_keep_their_directions(tmp_path):
    lines = table([part(0, 90), part(90, 0, 4.5)], name=["A", "A"])
    assert surveyed(tmp_path, lines, width="4m")[1][0] == pytest.approx(10, abs=0.05)


def test_each_piece_keeps_its_own_start(tmp_path):
    lines = table([part(90, 70), part(0, 60)], name=["A", "A"], begin=[1070, 1000])
    found, chainage_m = surveyed(tmp_path, lines, start_field="begin")
    assert chainage_m == pytest.approx([1010, 1050, 1080], abs=0.05)
    [notice] = found.summary["notices"]
    assert "begin was read as metres" in notice


def test_chainage_that_repeats_gives_distinct_units(tmp_path):
    lines = table([part(0, 60), part(60, 90)], name=["A", "A"], start_m=[0, 30])
    found, chainage_m = surveyed(tmp_path, lines, start_field="start_m")
    assert chainage_m == pytest.approx([10, 50, 50], abs=0.05)
    assert found.units["unit_id"].tolist() == ["A-001", "A-002", "A-003"]
