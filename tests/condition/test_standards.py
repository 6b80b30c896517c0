"""The shipped standards against worked cases, and mistakes in edited ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocrack.condition.indices import Scored
from geocrack.condition.standard import SHIPPED, load_standard, parse_standard
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.positions import format_chainage, parse_band, parse_position

ASTM = load_standard("astm-d6433").index


def scored(group, severity):
    return Scored(group, severity, "m2" if group in ("alligator", "block") else "m")


def score(index, area_m2, quantities):
    return index.score({key: np.array([100 * q / area_m2]) for key, q in quantities.items()})[0]


def test_the_standards_own_example():
    [pci] = ASTM.pci([[25.1, 23.4, 17.9, 11.2, 7.9, 7.5, 6.9, 5.3]])
    assert pci == pytest.approx(49.5, abs=0.05)  # published as 49, from a chart read by eye


@pytest.mark.parametrize(
    ("name", "area_m2", "quantities", "pci"),
    [
        ("astm-d6433", 230, {"alligator medium": 4.6, "linear medium": 30, "linear low": 45}, 61.9),
        ("astm-d6433", 230, {"linear high": 23, "block low": 4.6}, 64.5),
        ("jtg-5210", 3750, {"alligator medium": 20, "linear light": 60, "linear heavy": 30}, 86.5),
    ],
)
def test_worked_cases(name, area_m2, quantities, pci):
    quantities = {scored(*key.split()): value for key, value in quantities.items()}
    assert score(load_standard(name).index, area_m2, quantities) == pytest.approx(pci, abs=0.05)


def test_curves_are_those_published(shared):
    points = pd.read_csv(shared / "standards/astm_d6433_deduct.csv")
    for row in points.itertuples():
        key = (
            row.distress.replace("long_trans", "linear"),
            {"L": "low", "M": "medium", "H": "high"}[row.severity],
        )
        assert ASTM.deduct(scored(*key), np.array([row.density_pct_si])) == pytest.approx(
            row.deduct, abs=0.01
        )
    points = pd.read_csv(shared / "standards/astm_d6433_cdv.csv").query("cdv < 100")
    found = ASTM.correction.read(points["tdv"].to_numpy(), points["q"].to_numpy())
    assert found == pytest.approx(points["cdv"])


@given(st.lists(st.floats(0, 100), min_size=1, max_size=12))
def test_pci_is_never_better_than_the_largest_deduct_allows(deducts):
    [pci] = ASTM.pci([deducts])
    assert 0 <= pci <= 100 - max(deducts) + 1e-9
    assert ASTM.pci([[0, *deducts[::-1]]]) == pytest.approx(pci)


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("astm-d6433", {9.9: "low", 10: "medium", 75: "medium", 75.1: "high"}),
        ("ltpp", {6: "low", 6.1: "moderate", 19: "moderate", 19.1: "high"}),
        ("jtg-5210", {3: "light", 3.1: "heavy"}),
        ("usace", {0.9: "fine", 1: "medium", 2: "medium", 2.1: "wide"}),
        ("aashto-mbei", {0.3: "CS1", 0.31: "CS2", 1.27: "CS2", 1.3: "CS3"}),
        ("bre-251", {0.05: "category 0", 1: "category 1", 5.1: "category 3", 26: "category 5"}),
    ],
)
def test_class_limits(name, widths):
    rule = load_standard(name).linear
    found = rule.classes(np.array(list(widths)), np.full(len(widths), np.nan))
    assert [rule.severities[index] for index in found] == list(widths.values())


def test_ratings_round_first():
    found = ASTM.rate(np.array([100, 85.5, 85.4, 70.4, 10.4, 0]))
    assert [ASTM.best_first[i] for i in found] == [
        "Good",
        "Good",
        "Satisfactory",
        "Fair",
        "Failed",
        "Failed",
    ]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("angle_deg", "angel_deg", "geometry.angel_deg: there is no such key"),
        ("edge_m = 0.5", 'edge_m = "wide"', "geometry.edge_m"),
        ('["< 10", "<= 75"]', '["< 75", "<= 10"]', "linear.width_mm: the limits must rise"),
        ('["< 10", "<= 75"]', '["< 10"]', "linear.width_mm"),
        ('["< 10", "<= 75"]', '["< 10", "wide"]', "linear.width_mm[1]"),
        ('["medium", "high"]', '["medium", "severe"]', "work.resurface.severities"),
        ("deduct.high = [3.9, ", "deduct.high = [", "index.curves.linear.deduct.high"),
        ("deduct.high = [3.9, ", "deduct.hi = [3.9, ", "index.curves.linear.deduct.high"),
        ("pothole = {", "pot_hole = {", "distresses.pot_hole"),
        ('unit = "count"\ntypes', 'unit = "m2"\ntypes', "work.pothole.unit"),
        ('"deducts"', '"sum"', "index.method"),
        ("Failed = 0", "Failed = 5", "index.ratings"),
        ("[geometry]", "[geometry", "at line"),
    ],
)
def test_a_mistake_is_reported_by_its_key(old, new, key):
    text = SHIPPED["astm-d6433"].read_text("utf-8").replace(old, new, 1)
    with pytest.raises(GeocrackError) as error:
        parse_standard(text, "ours.toml")
    assert key in str(error.value)


@pytest.mark.parametrize(
    ("text", "metres"),
    [
        ("0", 0),
        ("-5 m", -5),
        ("1+200", 1200),
        ("K12+034.5", 12034.5),
        ("12+00", 365.76),
        ("2km", 2000),
    ],
)
def test_positions(text, metres):
    assert parse_position(text, "--start") == pytest.approx(metres)


@given(st.floats(-1e6, 1e6), st.booleans())
def test_a_printed_chainage_reads_back(metres, imperial):
    assert parse_position(format_chainage(metres, imperial), "") == pytest.approx(metres, abs=0.16)


def test_bands():
    assert parse_band("5mm..19mm", "") == parse_band("5-19 MM", "") == pytest.approx((0.005, 0.019))
    for text in ("5mm", "19mm..5mm", "5..19"):
        with pytest.raises(UsageError, match="--seal"):
            parse_band(text, "--seal")
