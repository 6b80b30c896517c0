"""What a reviewer draws and types, and the work and the tables that follow."""

import numpy as np
import pandas as pd
import pyogrio
import pytest
from condition.sites import Course, crack, quantities, second_case

from geocrack.api.survey import survey_again
from geocrack.condition.indices import Scored
from geocrack.condition.standard import load_standard
from geocrack.core.errors import GeocrackError

FOOT_M = 0.3048
ROAD = Course(100 * FOOT_M, 25, width_m=25 * FOOT_M)
"""The 2,500 square feet of ASTM D6433's example."""


def area(kind, start_m, area_m2=1.0, severity=None, left_m=0, **fields):
    outline = ROAD.area(start_m, start_m + area_m2, left_m, left_m + 1)
    return {"type": kind, "severity": severity, "geometry": outline} | fields


def line(kind, start_m, end_m, offset_m=0, severity=None, width_mm=None):
    drawn = ROAD.line((start_m, offset_m), (end_m, offset_m))
    return crack(drawn, width_mm, type=kind, severity=severity)


def surveyed(folder, cracks=(), areas=(), standard="astm-d6433", **options):
    return ROAD.survey(ROAD.result(folder, list(cracks), areas=areas), standard, **options)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    ft2 = FOOT_M**2
    lines = [line("edge", 0, 65 * FOOT_M, side * 3.6, "low") for side in (-1, 1)]
    lines += [line("joint_reflection", 1, 1 + 71.5 * FOOT_M, t, "Medium") for t in (-2, -3)]
    areas = [
        area("alligator", 1, 13 * ft2, "low"),
        area("alligator", 4, 14 * ft2, "H"),
        area("patch", 7, 22 * ft2, "high"),
        area("Potholes", 11, 0.2, "low"),
        area("rutting", 13, 21 * ft2, "low"),
        area("weathering", 2, 250 * ft2, "low", left_m=2),
    ]
    return surveyed(tmp_path_factory.mktemp("example"), lines, areas, inspected="all")


def test_the_standards_own_example_as_a_reviewer_draws_it(example):
    index = example.summary["index"]
    assert index["value"] == index["low"] == index["high"] == pytest.approx(49, abs=2)
    assert (index["name"], index["rating"]) == ("PCI", "Poor")
    published = [25.1, 23.4, 17.9, 11.2, 7.9, 7.5, 6.9, 5.3]
    assert sorted(example.distresses["deduct"], reverse=True) == pytest.approx(published, abs=1)
    assert len(example.summary["scope"]["inspected"]) == 21  # number 10 is two types


def test_the_flat_table_has_the_standards_numbers(example):
    table = pd.read_csv(example.folder / "survey_pms.csv")
    assert set(map(tuple, table[["branch", "section", "sample_unit"]].values)) == {
        ("R1", 1, "R1-001")
    }
    found = table["distress_number"].astype(str) + table["severity"]
    assert found.tolist() == ["1L", "1H", "7L", "8M", "11H", "13L", "15L", "20L"]
    assert table.query("distress_number == 13")[["quantity", "quantity_unit"]].values.tolist() == [
        [1, "count"]
    ]


def test_drawn_defects_are_in_the_register_and_the_layer(example):
    [pothole] = example.register.query("type == 'pothole'").itertuples()
    assert (pothole.start_m, pothole.offset_m, pothole.area_m2) == pytest.approx((11, 0.5, 0.2))
    layer = pyogrio.read_dataframe(example.folder / "survey.gpkg", "distresses")
    assert len(layer) == 8 and not layer.is_empty.any()
    assert survey_again(example.folder).summary["index"] == example.summary["index"]


def test_the_other_curves_are_those_published(shared):
    index = load_standard("astm-d6433").index
    for row in pd.read_csv(shared / "standards/astm_d6433_other_deduct.csv").itertuples():
        unit, power = {"area": ("m2", 0), "length": ("m", 1), "count": ("count", 2)}[row.kind]
        key = Scored(row.distress, {"L": "low", "M": "medium", "H": "high"}[row.severity], unit)
        density = np.array([row.density_pct / FOOT_M**power])
        assert index.deduct(key, density) == pytest.approx(row.deduct)


def test_the_index_is_cracking_only_until_the_rest_is_declared(tmp_path):
    found = surveyed(tmp_path, areas=[area("rutting", 1, 5)], inspected="pothole, Patching")
    scope = found.summary["scope"]
    assert found.summary["index"]["name"] == "Cracking-only PCI"
    assert {"pothole", "patch", "block"} <= set(scope["inspected"])
    assert scope["drawn_only"] == ["rutting"] and "swell" in scope["not_inspected"]
    [unit] = found.units.itertuples()
    assert unit.pci_low < unit.pci < unit.pci_high < 100  # it has no severity
    assert found.distresses["severity"].tolist() == ["unclassed"]


def test_overlaps_count_as_an_inspector_counts_them(tmp_path):
    areas = [
        area("patch", 0, 4, "low"),
        area("rutting", 2, 6, "low"),
        area("rutting", 6, 4, "high"),
        area("bleeding", 9, 2, "low"),
        area("pothole", 1, 0.1, "high"),
        area("pothole", 20, 1.5, "low"),
    ]
    found = surveyed(tmp_path, [line(None, 1, 6, 0.5, width_mm=5)], areas, interval="7m")
    expected = {
        ("patch", "low"): 4,
        ("rutting", "low"): 2,
        ("rutting", "high"): 4,
        ("bleeding", "low"): 2,
        ("pothole", "low"): 3,
        ("longitudinal", "low"): 2,
    }
    assert quantities(found, ("type", "severity")) == pytest.approx(expected, abs=0.05)
    assert found.register.query("type == 'pothole'")["status"].tolist() == ["in an area", "counted"]


def test_a_reviewer_overrules_type_and_severity(tmp_path):
    net = [crack(each, severity="high") for each in ROAD.net(10, 0, 5, 5, 0.2)]
    lines = [line("transverse", 1, 4, 0, "heavy", 2), line("bumps_and_sags", 1, 3, 2, "low")]
    lines += [line(None, 20, 25, 0.5, width_mm=12)]
    areas = [area("joint_reflection", 19, 7), area("shoulder_drop_off", 1, 6, "low", left_m=-3.5)]
    found = surveyed(tmp_path, [*net, *lines], areas)
    expected = {
        ("alligator", "high"): 1,
        ("transverse", "high"): 3,
        ("bumps_and_sags", "low"): 2,
        ("joint_reflection", "medium"): 5,
        ("shoulder_drop_off", "low"): 6,
    }
    assert quantities(found, ("type", "severity")) == pytest.approx(expected, rel=0.02)
    assert found.units["crack_length_m"][0] == pytest.approx(12 + 3 + 5)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (area("pothoel", 1, area_id=4), "area 4 has the type 'pothoel'.*Change it to pothole,"),
        (area("patch", 1, severity="CS3"), "severity 'CS3'.*low, medium, high"),
    ],
)
def test_a_mistyped_word_is_not_guessed(tmp_path, row, words):
    with pytest.raises(GeocrackError, match=words):
        surveyed(tmp_path, areas=[row])


def test_a_detected_area_with_no_lines_has_a_range_and_is_a_cracked_wheel_path(tmp_path):
    areas = [area("alligator", 5, 10, left_m=0.4, confidence=0.8)]
    found = surveyed(tmp_path, areas=areas)
    [row] = found.distresses.itertuples()
    assert (row.severity, row.uncertain, row.quantity) == ("medium", True, pytest.approx(10))
    assert not found.summary["review"]["is_reviewed"]
    percent = surveyed(tmp_path, areas=areas, standard="ltpp").units["cracking_percent"][0]
    assert percent == pytest.approx(100 * 10 * 0.9906 / 232.26, rel=0.02)


def test_a_distress_with_no_weight_is_listed_and_not_scored(tmp_path):
    areas = [area("swell", 1, 5, "heavy"), area("pothole", 10, 2, "medium")]
    found = surveyed(tmp_path, areas=areas, standard="jtg-5210")
    assert found.units["pci"][0] == pytest.approx(100 - 15 * (200 / 232.26) ** 0.412, abs=0.05)
    assert found.summary["scope"]["not_scored"] == ["swell"]
    assert "not scored" in found.summary["notices"][0]


def test_work_is_priced_and_unresolved_widths_are_not_billed(tmp_path):
    cracks = [crack(each) for each in ROAD.net(10, 0, 10, 5, 0.2)]
    cracks += [crack(ROAD.line((1, t), (9, t)), 8, width_resolved=t > 0) for t in (-2, 2)]
    prices = tmp_path / "prices.csv"
    prices.write_text(
        "Rates\n\nItem;Unit;Unit price\nSeal cracks;ft;0,61 €\npatch;m²;50 €\n", "utf-16"
    )
    found = surveyed(tmp_path, cracks, [area("pothole", 20, 0.1, "low")], prices=prices)
    work = found.work.set_index("work")
    patch_m2 = 2.6 * 1.6
    assert work["quantity"].to_dict() == pytest.approx(
        {"seal": 8, "gauge": 8, "patch": patch_m2, "pothole": 1}, rel=0.01
    )
    assert work["quantity_high"]["seal"] == pytest.approx(16)
    assert found.patches[["length_m", "width_m"]].values[0] == pytest.approx([2.6, 1.6], rel=0.01)
    cost = found.summary["cost"]
    assert cost["total"] == pytest.approx(16 + 50 * patch_m2, rel=0.01) == found.units["cost"][0]
    assert cost["currency"] == "€" and "Fill potholes" in cost["not_priced"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("sealing,m,2", "not in this standard's work list"),
        ("seal,m2,2", "measured in m"),
        ("seal,m,2\nseal,ft,1", "second time"),
        ("seal,m,$2\npatch,m2,€9", "both"),
        ("seal,m,cheap", "line 2"),
    ],
)
def test_ambiguous_prices_are_refused(example, tmp_path, rows, cause):
    (tmp_path / "prices.csv").write_text(f"work,unit,price\n{rows}", "utf-8")
    with pytest.raises(GeocrackError, match=cause):
        ROAD.survey(example.folder, output=tmp_path / "out", prices=tmp_path / "prices.csv")


def test_a_models_cracks_have_a_range_until_they_are_reviewed(tmp_path):
    def index(review):
        cracks = [row | {"review": review} for row in second_case(ROAD)]
        result = ROAD.result(tmp_path, cracks, model={"name": "fast-unet"})
        return ROAD.survey(result).summary["index"]

    before, after = index("unreviewed"), index("accepted")
    assert before["low"] < before["value"] == after["low"] == after["high"] < before["high"]


@pytest.mark.parametrize(("count", "slope", "offset_mm"), [(12, 1, 3), (12, 1.5, 0), (9, 1, 3)])
def test_ten_field_checks_correct_the_widths(tmp_path, count, slope, offset_mm):
    rng = np.random.default_rng(0)
    true_mm = np.linspace(2, 9, 13)
    cracks = [
        crack(
            ROAD.line((2 * n + 1, -2), (2 * n + 1, 2)), slope * mm + offset_mm, width_error_mm=0.1
        )
        for n, mm in enumerate(true_mm)
    ]
    gauge_mm = true_mm[:count] + rng.normal(0, 0.1, count)
    checks = pd.DataFrame({"crack_id": np.arange(count) + 1, "width_mm": gauge_mm})
    found = surveyed(tmp_path, cracks, checks=checks)
    agreed = found.summary["checks"]
    assert agreed["bias_mm"] > 2 and agreed["within_error"] == 0
    if count < 10:
        assert agreed["corrected"] is None and "medium" in set(found.distresses["severity"])
        return
    register = found.register
    assert abs(agreed["corrected"]["bias_mm"]) < 0.1
    assert (abs(register["width_mm"] - true_mm) <= register["width_error_mm"]).all()
    assert register["width_error_mm"].max() < 0.4
    assert register["width_measured_mm"].tolist() == pytest.approx(slope * true_mm + offset_mm)
    assert set(found.distresses["severity"]) == {"low"}
