"""Review edits, ground that was not seen, and widths that cannot be classed."""

import json

import numpy as np
import pytest
import shapely
from condition.sites import UTM, Course, crack, quantities
from pyproj import CRS, Geod

from geocrack.core.errors import GeocrackError
from geocrack.geo.frame import transformer
from geocrack.geo.plane import GroundPlane
from geocrack.results.read import read_result

ROAD = Course(90, 30)
DRAWN = {"crack_id": None, "length_m": None, "width_error_mm": None, "width_resolved": None}


def along(start_m, end_m, offset_m=0):
    return ROAD.line((start_m, offset_m), (end_m, offset_m))


def stations(crack_id, line, width_at):
    return [
        (crack_id, m, width_at(m), line.interpolate(m)) for m in np.arange(0.05, line.length, 0.1)
    ]


def test_only_seen_ground_is_rated(tmp_path):
    seen = ROAD.area(-1, 48) | ROAD.area(60, 72)
    found = ROAD.survey(ROAD.result(tmp_path, [crack(along(0, 90), 12)], seen))
    units = found.units
    assert units["surveyed_fraction"].tolist() == pytest.approx([1, 0.6, 0.4])
    assert units["pci"][1] == units["pci"][0] < 80  # the same density, on less ground
    assert units.loc[2, ["pci", "pci_low", "rating", "rank"]].isna().all()
    assert units["unseen_m"].tolist() == pytest.approx([0, 12, 18], abs=1e-3)
    assert found.summary["index"]["value"] == units["pci"][0]


def test_review(tmp_path):
    cracks = [
        crack(along(1, 11), 12, crack_id=1, review=" Rejected"),
        crack(along(1, 11, 2), 90, crack_id=2, sealed=True),
        crack(along(1, 9, -2), 12, crack_id=3, length_m=2.0),  # stretched since it was measured
        crack(along(15, 20), None, **DRAWN, sealed=None),
        crack(shapely.MultiLineString([along(21, 22), along(23, 24)]), 80, **DRAWN),
    ]
    found = ROAD.survey(ROAD.result(tmp_path, cracks), interval="90m")
    expected = {"low": 10, "medium": 8, "unclassed": 5, "high": 2}
    assert quantities(found, ("severity",)) == pytest.approx(expected)
    [unit] = found.units.itertuples()
    assert (unit.crack_length_m, unit.seal_m, unit.sealed_m) == pytest.approx((25, 8, 10))
    assert unit.pci_low < unit.pci == unit.pci_high
    assert sorted(found.register["crack_id"]) == [2, 3, 4, 5, 6]
    assert found.distresses.query("uncertain")["severity"].tolist() == ["unclassed"]
    assert found.summary["review"]["rejected"] == 1


def test_a_width_near_a_limit_gives_a_range(tmp_path):
    def surveyed(width_mm, **fields):
        return ROAD.survey(ROAD.result(tmp_path, [crack(along(0, 30), width_mm, **fields)]))

    low, medium, either = surveyed(5), surveyed(15), surveyed(9, width_error_mm=2.0)
    unit = either.units.iloc[0]
    assert (unit.pci, unit.pci_high) == (low.units["pci"][0],) * 2
    assert unit.pci_low == medium.units["pci"][0]
    assert either.distresses["uncertain"].all() and not low.distresses["uncertain"].any()


def test_a_crack_finer_than_a_pixel_is_uncertain(tmp_path):
    fine = crack(along(0, 5), 0.2, width_error_mm=0.05, width_resolved=False)
    found = ROAD.survey(ROAD.result(tmp_path, [fine], pixel_mm=1), "usace", interval="90m")
    [unit] = found.units.itertuples()
    assert (unit.rating, unit.rating_worst) == ("fine", "medium")


def test_each_unit_gets_its_own_width_unless_one_was_typed(tmp_path):
    line = along(0, 60)
    measured = stations(1, line, lambda m: 4 if m < 30 else 14)
    found = ROAD.survey(ROAD.result(tmp_path, [crack(line, 9)], stations=measured), seal="3mm..5mm")
    assert found.distresses["severity"].tolist()[:2] == ["low", "medium"]
    assert found.units["seal_m"].tolist() == pytest.approx([30, 0, 0], abs=1e-3)
    typed = ROAD.survey(ROAD.result(tmp_path, [crack(line, 80)], stations=measured))
    assert set(typed.distresses["severity"]) == {"high"}


def test_ltpp_grades_a_transverse_crack_by_its_worst_tenth(tmp_path):
    line = ROAD.line((5, -3), (5, 3))
    measured = stations(1, line, lambda m: 23 if m < 1.2 else 3)
    found = ROAD.survey(ROAD.result(tmp_path, [crack(line, 7)], stations=measured), "ltpp")
    assert found.distresses["severity"].tolist() == ["high"]


def test_no_cracks_is_a_good_road(tmp_path):
    found = ROAD.survey(ROAD.result(tmp_path, []))
    assert found.units["pci"].tolist() == [100] * 3
    assert found.distresses.empty and found.register.empty


def test_stations_follow_a_crack_that_was_split(tmp_path):
    halves = [crack(along(*ends), 1, crack_id=7, length_m=2.0) for ends in ((0, 1), (1, 2))]
    stored = read_result(ROAD.result(tmp_path, halves, stations=stations(7, along(0, 2), float)))
    assert stored.cracks["crack_id"].tolist() == [7, 8]
    second = stored.stations.query("crack_id == 8")
    assert (second["width_mm"] - second["along_m"]).tolist() == pytest.approx([1] * 10)


@pytest.mark.parametrize(
    ("change", "cause"), [({"pixel_mm": None}, "--gsd"), ({"format_version": 99}, "Upgrade")]
)
def test_results_that_cannot_be_read(tmp_path, change, cause):
    summary = ROAD.result(tmp_path, []) / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_text()) | change))
    with pytest.raises(GeocrackError, match=cause):
        read_result(tmp_path)


def test_a_mistyped_review_is_not_guessed(tmp_path):
    with pytest.raises(GeocrackError, match="'rejcted'"):
        read_result(ROAD.result(tmp_path, [crack(along(0, 1), review="rejcted")]))


@pytest.mark.parametrize(
    ("crs", "centre"),
    [(UTM, (-73, 41)), (3857, (20, 65)), (4326, (179.9, -17)), (2263, (-74, 41)), (27572, (2, 47))],
)
def test_the_plane_keeps_ground_lengths(crs, centre):
    crs = CRS(crs)
    *end, _ = Geod(ellps="WGS84").fwd(*centre, 60, 50_000)
    xy = np.column_stack(transformer(CRS(4326), crs).transform(*zip(centre, end, strict=True)))
    plane = GroundPlane.around(xy, crs)
    assert np.hypot(*np.diff(plane.xy_to_metres(xy), axis=0)[0]) == pytest.approx(50_000, rel=1e-4)
    assert plane.xy_to_layer(plane.xy_to_metres(xy)) == pytest.approx(xy, abs=1e-3)


def test_a_drawn_crack_counts_outside_the_coverage(tmp_path):
    cracks = [crack(along(1, 11), 12, crack_id=1), crack(along(22, 27), 12, **DRAWN)]
    found = ROAD.survey(ROAD.result(tmp_path, cracks, ROAD.area(-1, 20)))
    assert found.units["seal_m"][0] == pytest.approx(15)


def test_the_report_owns_up_to_doubt_and_to_unrated_work(tmp_path):
    cracks = [crack(along(0, 1.5), 3.5, width_error_mm=1.0), crack(along(31, 35), 12)]
    ROAD.survey(ROAD.result(tmp_path, cracks, ROAD.area(-1, 40)), "jtg-5210", interval="30m")
    report = (tmp_path / "report.html").read_text("utf-8").replace("\xa0", " ")
    assert "1.50 m of cracks are of uncertain severity" in report
    assert "that are not rated (seal cracks, 4.00 m)" in report
    assert '"PCI">93.3<' in report  # 100 - 15 * (100 * 1.5 * 0.2 / 210) ** 0.412, rated unrounded


def test_a_batch_is_not_one_result(tmp_path):
    (tmp_path / "index.csv").touch()
    with pytest.raises(GeocrackError, match="a result for each picture"):
        read_result(tmp_path)


def test_a_net_near_the_limit_of_alligator_may_be_block(tmp_path):
    def surveyed(side_m, standard="astm-d6433", length_m=9):
        net = ROAD.net(5, -3, round(length_m / side_m), round(3 / side_m), side_m)
        return ROAD.survey(ROAD.result(tmp_path, list(map(crack, net))), standard, interval="90m")

    small, under, over, large = map(surveyed, (0.25, 3 / 7, 0.6, 1))
    alligator, block = small.units["pci"][0], large.units["pci"][0]
    assert block - alligator > 25
    for sure in (small, large):
        assert sure.units["pci_low"][0] == sure.units["pci_high"][0]
        assert not sure.distresses["uncertain"].any()
    for either, pci in ((under, alligator), (over, block)):
        expected = pytest.approx([pci, alligator, block], abs=0.2)
        assert either.units.loc[0, ["pci", "pci_low", "pci_high"]].tolist() == expected
        assert either.distresses["uncertain"].all() and either.register["uncertain"].all()
        totals = either.summary["totals"]
        assert (totals["patch_low_m2"], totals["seal_low_m"], totals["uncertain_m"]) == (0, 0, 0)
        assert totals["patch_high_m2"] == totals["either_m2"] == pytest.approx(27, rel=0.01)

    [fine], [coarse] = (surveyed(side_m, "ltpp", 18).units.itertuples() for side_m in (0.3, 1 / 3))
    assert fine.cracking_percent > 2 and coarse.cracking_percent == fine.cracking_percent_low == 0
    assert coarse.cracking_percent_high == pytest.approx(fine.cracking_percent, rel=0.01)
    short = surveyed(1 / 3, "ltpp")  # too short for LTPP's block cracking
    assert quantities(short) == pytest.approx({"alligator": 27}, rel=0.01)
    assert "could be fatigue cracking or block" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("left_m", "is_either"), [(2.2, False), (1.3, True)])
def test_such_a_net_is_alligator_if_it_keeps_to_a_wheel_path(tmp_path, left_m, is_either):
    found = ROAD.survey(ROAD.result(tmp_path, list(map(crack, ROAD.net(5, left_m, 12, 2, 0.4)))))
    assert quantities(found) == pytest.approx({"alligator": 3.84}, rel=0.01)
    assert (found.summary["totals"]["patch_low_m2"] == 0) == is_either


@pytest.mark.parametrize(("columns", "is_either"), [(1, False), (4, True)])
def test_the_share_in_a_wheel_path_is_by_area(tmp_path, columns, is_either):
    """An L, whose long arm is in the path from 0.375 to 1.375 m, and whose short one is not."""
    net = [*ROAD.net(5, 0.4, 9, 2, 0.4), *ROAD.net(5, -0.4, columns, 2, 0.4)]
    found = ROAD.survey(ROAD.result(tmp_path, list(map(crack, net))))
    assert (found.summary["totals"]["patch_low_m2"] == 0) == is_either


def test_a_width_that_could_be_a_stain_is_not_billed(tmp_path):
    def surveyed(width_mm, error_mm):
        line = crack(along(0, 20), width_mm, width_error_mm=error_mm, width_resolved=False)
        read = stations(1, along(0, 20), lambda m: 76)
        return ROAD.survey(ROAD.result(tmp_path, [line], stations=read), interval="90m")

    low, high, doubted, vague = (surveyed(*mm) for mm in ((3, 4), (76, 0), (76, 40), (76, 95)))
    kinds = [found.distresses["severity"][0] for found in (low, doubted, vague)]
    assert kinds == ["low", "high", "unclassed"]
    [unit] = vague.units.itertuples()
    assert (unit.pci, unit.pci_low) == (low.units["pci"][0], high.units["pci"][0])
    assert unit.seal_m == unit.too_wide_m == 0
    assert vague.summary["totals"]["seal_high_m"] == pytest.approx(20)
    assert vague.register["width_mm"].tolist() == [76]
    assert surveyed(12, 95).units["seal_m"][0] == pytest.approx(20)  # gauged, and typed in


def test_a_couple_of_edits_are_no_review(tmp_path):
    def surveyed(*reviews):
        cracks = [crack(along(m, m + 1), review=each) for m, each in enumerate(reviews * 2)]
        found = ROAD.survey(ROAD.result(tmp_path, cracks))
        return found.summary["review"], (tmp_path / "report.html").read_text("utf-8")

    review, page = surveyed("accepted", "rejected", *["unreviewed"] * 18)
    assert review["reviewed_share"] == pytest.approx(0.1) and "Not reviewed" in page
    review, page = surveyed("accepted", "rejected")
    assert review["reviewed_share"] == 1 and "Not reviewed" not in page


@pytest.mark.parametrize(("fields", "best"), [({}, "No cracks"), ({"review": "accepted"}, "wide")])
def test_one_short_mark_sets_a_rating_only_with_a_range(tmp_path, fields, best):
    found = ROAD.survey(ROAD.result(tmp_path, [crack(along(1, 1.06), 9, **fields)]), "usace")
    assert found.units.loc[0, ["rating", "rating_best"]].tolist() == ["wide", best]
    assert found.summary["index"]["rating_best"] == best


@pytest.mark.parametrize(("width_mm", "rating"), [(0.8, "CS1"), (5, "CS3")])
def test_sealing_mends_only_a_moderate_crack_in_a_bridge(tmp_path, width_mm, rating):
    result = ROAD.result(tmp_path, [crack(along(0, 5), width_mm, sealed=True)], pixel_mm=0.1)
    assert ROAD.survey(result, "aashto-mbei").summary["index"]["rating"] == rating


def test_a_sealed_crack_is_a_strip_repair_under_jtg(tmp_path):
    found = ROAD.survey(ROAD.result(tmp_path, [crack(along(0, 63), 8, sealed=True)]), "jtg-5210")
    damage_ratio = 100 * 63 * 0.2 * 0.1 / 630
    assert found.units["pci"][0] == pytest.approx(100 - 15 * damage_ratio**0.412, abs=0.05)
