"""Centre lines as they come: in pieces, out of order, drawn backwards or twice."""

import numpy as np
import pyogrio
import pytest
import shapely
from condition.sites import GROUND, Course, crack, table

from geocrack import GeocrackError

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


def test_blank_names_do_not_lose_the_others(tmp_path):
    lines = [part(0, 30), part(30, 60), part(60, 90), ROAD.line((20, 3.6), (20, 30))]
    found, chainage_m = surveyed(tmp_path, table(lines, name=["A", " ", "A", None]))
    assert chainage_m == pytest.approx([10, 50, 80], abs=0.05)
    assert found.units["route"].unique().tolist() == ["A", "R4"]


def test_names_and_widths_as_a_spreadsheet_saves_them(tmp_path):
    fields = {"name": ["Mill Lane", "Mill\xa0Lane "], "width_m": ["7", "7.0E+00"]}
    lines = table([part(0, 30), part(30, 90)], **fields)
    found, _ = surveyed(tmp_path, lines, width_field="width_m")
    assert found.units["route"].unique().tolist() == ["Mill Lane"]
    assert found.units["area_m2"].sum() == pytest.approx(630, rel=0.001)


def measured(*stops):
    """The WKT of a part of the road, through pairs of true distance and M value."""
    distances_m, measures = np.array(stops, float).T
    line = ROAD.line(*((s, 0) for s in distances_m))
    along_m = [line.project(shapely.Point(xy)) for xy in line.coords]
    values = np.interp(along_m, abs(distances_m - distances_m[0]) * 0.99999, measures)
    return f"({', '.join(f'{x} {y} {m}' for (x, y), m in zip(line.coords, values, strict=True))})"


def saved(path, wkt):
    """GeoPandas drops M values, so GDAL converts them from a CSV file."""
    source = path.with_suffix(".csv")
    source.write_text(f'name,WKT\nA,"{wkt}"\n', encoding="utf-8")
    with pyogrio.raw.open_arrow(source, columns=["name"]) as (_, stream):
        pyogrio.raw.write_arrow(
            stream,
            path,
            geometry_name="wkb_geometry",
            geometry_type="Unknown",
            crs=GROUND.to_wkt(),
        )
    return path


@pytest.mark.parametrize(
    ("suffix", "unit_m", "parts", "expected_m"),
    [
        ("shp", 1, [[(0, 12400), (90, 12490)]], [12410, 12450, 12480]),
        ("gpkg", 1000, [[(0, 12490), (90, 12400)]], [12480, 12440, 12410]),
        ("shp", 1609.344, [[(0, 500), (40, 530), (90, 590)]], [507.5, 542, 578]),
        ("gpkg", 0.3048, [[(90, 290), (70, 270)], [(0, 100), (60, 160)]], [110, 150, 280]),
    ],
    ids=["metres", "falling kilometres", "uneven miles", "feet, in two parts"],
)
def test_m_values_give_the_chainage(tmp_path, suffix, unit_m, parts, expected_m):
    wkt = ", ".join(measured(*((s, m / unit_m) for s, m in stops)) for stops in parts)
    road = saved(tmp_path / f"road.{suffix}", f"MULTILINESTRING M ({wkt})")
    found, chainage_m = surveyed(tmp_path, road, interval="10m")
    assert chainage_m == pytest.approx(expected_m, abs=0.05)
    assert (found.units["end_m"] - found.units["start_m"]).round(2).eq(10).all()
    ends_m = [m for stops in parts for _, m in stops]
    covered_m = [found.units["start_m"].min(), found.units["end_m"].max()]
    assert covered_m == pytest.approx([min(ends_m), max(ends_m)], abs=0.01)


STRAIGHT = Course(90)


def on_a_straight(folder, wkt, **options):
    cracks = [crack(STRAIGHT.line((s, -2), (s, 2))) for s in (10, 50, 80)]
    road = saved(folder / "road.gpkg", wkt)
    found = STRAIGHT.survey(STRAIGHT.result(folder, cracks), road=road, **options)
    return found.register.sort_values("crack_id")["start_m"].tolist(), found.summary["notices"]


@pytest.mark.parametrize(
    ("wkt", "expected_m"),
    [
        ("LINESTRING M (0 0 100, 30 0 130, 30 0 500, 90 0 560)", [110, 520, 550]),
        ("LINESTRING M (0 0 100, 30 0 130, 30 0 110, 90 0 170)", [110, 130, 160]),
        ("LINESTRING ZM (0 0 7 -1e39, 20 0 7 120, 40 0 8 -1e39, 90 0 9 190)", [110, 150, 180]),
        ("LINESTRING M (0 0 0, 90 0 0)", [10, 50, 80]),
        ("LINESTRING Z (0 0 100, 90 0 190)", [10, 50, 80]),
        (
            "COMPOUNDCURVE M((0 0 100, 30 0 130), CIRCULARSTRING M(30 0 130, 60 1 160, 90 0 190))",
            [110, 150, 180],
        ),
    ],
    ids=["equation ahead", "equation back", "some missing", "all zero", "heights", "an arc"],
)
def test_m_values_that_jump_or_are_missing(tmp_path, wkt, expected_m):
    # Beside the arc, the ends of a crack differ in chainage by up to 0.2 m.
    assert on_a_straight(tmp_path, wkt)[0] == pytest.approx(expected_m, abs=0.2)


def test_m_values_that_are_no_chainage_or_are_overridden(tmp_path):
    chainage_m, notices = on_a_straight(tmp_path, "LINESTRING M (0 0 0, 90 0 1)")
    assert chainage_m == pytest.approx([10, 50, 80], abs=0.05)
    assert any("do not match the lines' length" in notice for notice in notices)

    there_and_back = "LINESTRING M (0 0 100, 60 0 160, 90 0 130)"
    with pytest.raises(GeocrackError, match="both rise and fall, turning at 160 m"):
        on_a_straight(tmp_path, there_and_back)
    chainage_m, _ = on_a_straight(tmp_path, there_and_back, start="1+000")
    assert chainage_m == pytest.approx([1010, 1050, 1080], abs=0.05)
