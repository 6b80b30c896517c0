"""Imagery that is too coarse to rate, and the index of a whole survey."""

from dataclasses import replace

import pytest
import shapely
from click.testing import CliRunner
from condition.sites import Course, crack, table

import geocrack
from geocrack.cli import main
from geocrack.condition.assessment import assess
from geocrack.condition.inputs.units import LayoutOptions
from geocrack.condition.plan import plan_survey
from geocrack.results.read import read_result
from geocrack.results.spot_check import Interval, SpotCheck

ROAD = Course(60, 20)
CRACKS = [crack(ROAD.line((1, t), (29, t)), 30) for t in (-2, 0)]


def test_coarser_imagery_gives_a_vaguer_answer_and_never_a_better_one(tmp_path):
    sharp, fair, limit, coarse = (
        ROAD.survey(ROAD.result(tmp_path, CRACKS, pixel_mm=mm)) for mm in (5, 7, 10.004, 50)
    )
    pci = sharp.units["pci"].tolist()
    assert sharp.units["pci_low"].tolist() == pci == limit.units["pci"].tolist()
    assert (limit.units["pci_low"] < fair.units["pci_low"]).all()
    assert (fair.units["pci_low"] < pci).all()  # even where no crack was found

    assert coarse.units[["pci", "pci_low", "rating", "rank"]].isna().all(axis=None)
    assert coarse.units["pci_high"].tolist() == pci
    assert coarse.units["rating_best"].tolist() == sharp.units["rating"].tolist()
    assert set(coarse.units["not_rated"]) == {"imagery too coarse"}
    assert coarse.units["crack_length_m"].sum() == pytest.approx(56)
    index = coarse.summary["index"]
    assert (index["value"], index["rating"]) == (None, None)
    assert index["high"] == sharp.summary["index"]["value"]
    assert "too coarse" in (tmp_path / "report.html").read_text("utf-8")
    assert "imagery too coarse" in (tmp_path / "survey.csv").read_text("utf-8")


def test_the_terminal_says_why_nothing_is_rated(tmp_path):
    result = ROAD.result(tmp_path, [], pixel_mm=19)
    done = CliRunner().invoke(main, ["survey", str(result), "--standard", "usace"])
    assert "not rated, at best No cracks" in done.stdout and "too coarse" in done.stdout


def test_coarse_imagery_can_still_show_the_worst_rating(tmp_path):
    found = ROAD.survey(ROAD.result(tmp_path, CRACKS, pixel_mm=19), "usace", interval="30m")
    assert found.units["rating"].fillna("").tolist() == ["wide", ""]
    assert found.summary["index"]["rating"] == "wide"


def test_shade_counts_where_it_lies(tmp_path):
    """It covers a third of the first unit and all of the second."""
    cracks = [crack(ROAD.line((0, 0), (20, 0)), 30)]
    seen = {2: ROAD.area(-1, 20), 40: ROAD.area(20, 61)}
    shaded = ROAD.survey(ROAD.result(tmp_path, cracks, seen))
    lit = ROAD.survey(ROAD.result(tmp_path, cracks), interval="20m")
    assert shaded.units["not_rated"].isna().tolist() == [True, False]
    assert shaded.units["pci"][0] == lit.units["pci"][0]
    index = shaded.summary["index"]
    assert index["value"] == shaded.units["pci"][0] and index["low"] < 50


def test_a_unit_that_is_mostly_hidden_has_only_a_best_case(tmp_path):
    cracks = [crack(ROAD.line((0, 0), (10, 0)), 30)]
    whole = ROAD.survey(ROAD.result(tmp_path, cracks)).units
    part = ROAD.survey(ROAD.result(tmp_path, cracks, ROAD.area(-1, 10))).units
    assert part["not_rated"].tolist() == ["less than half surveyed", "not surveyed"]
    assert part["pci_high"][0] == whole["pci"][0] and part["pci"].isna().all()


@pytest.mark.parametrize("standard", ["astm-d6433", "jtg-5210"])
def test_the_overall_index_does_not_depend_on_the_units_shown(tmp_path, standard):
    seen = ROAD.area(0, 60, -3.5, 3.5)
    result = ROAD.result(tmp_path, CRACKS, seen)
    strips = table(ROAD.area(m, m + 2, -3.5, 3.5) for m in range(0, 60, 2))

    def overall(**options):
        found = geocrack.survey(result, standard=standard, overwrite=True, **options)
        return found.summary["index"]["value"]

    usual = overall(road=ROAD.centre, width="7m")
    assert overall(road=ROAD.centre, width="7m", interval="2m", by_lane=True) == usual
    assert overall(grid="1m") == overall() == pytest.approx(usual, abs=1.5)
    assert overall(units=strips) == pytest.approx(usual, abs=1.5)


def test_imagery_too_short_for_a_standard_unit_still_has_an_index(tmp_path):
    result = ROAD.result(tmp_path, [crack(ROAD.line((1, 0), (9, 0)))], ROAD.area(-1, 10))
    alone = geocrack.survey(
        result, standard="astm-d6433", units=table([ROAD.area(0, 10, -3.5, 3.5)])
    )
    assert ROAD.survey(result, interval="5m").summary["index"]["value"] == alone.units["pci"][0]


def test_the_users_own_sample_units_are_averaged_as_they_are(tmp_path):
    units = table([ROAD.area(0, 20), shapely.normalize(ROAD.area(20, 55))])
    found = geocrack.survey(ROAD.result(tmp_path, CRACKS), standard="astm-d6433", units=units)
    mean = (found.units["pci"] * [20, 35]).sum() / 55
    assert found.summary["index"]["value"] == pytest.approx(mean, abs=0.06)


def test_a_spot_check_sets_the_allowance_for_missed_and_false_cracks(tmp_path):
    """The reference surveys have the length that the ends of its intervals imply."""

    def rated(length_m, missed_m=None, false_m=0):
        cracks = [crack(ROAD.line((0, 0), (length_m, 0)), 30)]
        stored = read_result(ROAD.result(tmp_path, cracks))
        if missed_m is not None:
            missed, false = Interval(0, 0, missed_m), Interval(0, 0, false_m)
            lengths = {"missed_left_m": missed, "false_left_m": false, "unreviewed_m": length_m}
            shares = dict.fromkeys(("missed", "false"), Interval(0, 0, 0))
            check = SpotCheck(squares=9, area_m2=9, kept_m=length_m, **shares, **lengths)
            stored = replace(stored, spot_check=check)
        plan = plan_survey(stored, "astm-d6433", LayoutOptions(road=ROAD.centre, width="7m"))
        return assess(stored, plan.layout, plan.standard)

    found = rated(20, missed_m=8, false_m=5)
    assert found.units["pci"].tolist() == rated(20).units["pci"].tolist()
    assert found.units["pci_high"][0] == rated(15).units["pci"][0]
    assert found.units["pci_low"].tolist() == [rated(m).units["pci"][0] for m in (26, 2)]
    too_wide = found.work.query("work == 'too_wide'")
    assert too_wide[["quantity_low", "quantity_high"]].sum().tolist() == pytest.approx([15, 28])
