"""The spot check's intervals hold the truth about as often as they say."""

import numpy as np
import pytest
import shapely
from geopandas import GeoDataFrame

from geocrack.results.spot_check import estimate_errors
from geocrack.reviewing.squares import Deck

GROUND = shapely.box(0, 0, 200, 8)
NO_AREAS = GeoDataFrame(columns=["confidence", "review", "type"], geometry=[])


def lines_with(missed_share, false_share):
    """Lines of 0.5 m, of which most lie in the first quarter of the road."""
    rng = np.random.default_rng(0)
    starts = np.column_stack([199 * rng.random(800) ** 3, rng.uniform(0, 8, 800)])
    lines = shapely.linestrings(np.stack([starts, np.add(starts, (0.5, 0))], axis=1))
    is_missed = rng.random(800) < missed_share
    is_false = ~is_missed & (rng.random(800) < false_share)
    fields = {"confidence": np.where(is_missed, np.nan, 0.9), "is_false": is_false}
    return GeoDataFrame(fields, geometry=lines)


def checked(lines, count, seed):
    """Deal some squares, correct each in full, and return the estimate."""
    is_found = lines["confidence"].notna()
    deck = Deck(np.array([GROUND]), np.asarray(lines.geometry[is_found]), 2)
    rng = np.random.default_rng(seed)
    dealt = []
    for _ in range(count):
        dealt.append(deck.deal(np.array([square for square, _ in dealt], object), rng))
    squares = GeoDataFrame(dealt, columns=["geometry", "chance"])
    squares = squares.assign(checked=True, drawn_m=0, rejected_m=0, unreviewed_m=0)
    is_seen = lines.intersects(squares.union_all())
    lines = lines.assign(review=np.where(is_seen & lines["is_false"], "rejected", "unreviewed"))
    return estimate_errors(squares, lines[is_found | is_seen], NO_AREAS)


def test_the_intervals_hold_the_truth_and_say_something():
    lines = lines_with(0.25, 0.15)
    missed, false = lines["confidence"].isna().sum(), lines["is_false"].sum()
    truth = {"missed": missed / (800 - false), "false": false / (800 - missed)}
    checks = [checked(lines, 30, seed) for seed in range(30)]
    for share, true in truth.items():
        estimate, low, high = np.transpose([getattr(check, share) for check in checks])
        assert estimate.mean() == pytest.approx(true, abs=0.03)
        assert ((low <= true) & (true <= high)).sum() >= 24  # 27 are expected, give or take 1.6
        assert (high - low).mean() < 0.3


def test_a_few_faultless_squares_prove_little():
    lines = lines_with(0, 0)
    few, many = checked(lines, 5, 0), checked(lines, 40, 0)
    assert checked(lines, 4, 0) is None
    assert few.missed.estimate == few.false.estimate == 0
    assert few.false.high > 0.2 > 0.1 > many.false.high > 0
