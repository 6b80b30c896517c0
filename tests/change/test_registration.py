"""Laying two flights over each other, from lines alone."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from change import sites
from change.sites import compared, flight, jagged, net, scattered, share, straight, warped
from hypothesis import given, settings
from hypothesis import strategies as st

from geocrack.change import tiles
from geocrack.change.comparison import AlignmentError

SIZE = 20 + 7j
EVERYWHERE = shapely.box(-200, -200, 200, 200)
NOT_UNCHANGED = [*sites.CHANGED, "uncertain", "not_surveyed"]


def lengthwise(rng, draw):
    starts = np.arange(0, 17, 2) + 1j * rng.uniform(1, 6, 9)
    return [draw(start, start + rng.uniform(1, 3)) for start in starts]


SITES = {
    "scattered": lambda rng: scattered(rng, 20, SIZE),
    "short": lambda rng: scattered(rng, 60, SIZE, lengths_m=(0.15, 0.5)),
    "straight": lambda rng: scattered(rng, 12, SIZE, straight),
    "lengthwise": lambda rng: lengthwise(rng, lambda *ends: jagged(rng, *ends)),
    "straight lengthwise": lambda rng: lengthwise(rng, straight),
    "alligator": lambda rng: net(rng, 10 + 3j, 3 + 1.5j, 0.12),
}


@pytest.mark.parametrize("kind", SITES)
def test_offset_is_found(kind):
    rng = np.random.default_rng(1)
    site = SITES[kind](rng)
    result = compared(
        flight(rng, site, SIZE), flight(rng, warped(site, lambda z: z + 0.45 - 0.2j), SIZE)
    )
    assert share(result.tables.changes, NOT_UNCHANGED) < 0.001  # a net has edges under a pixel long
    # Along straight cracks only their ends tell, to a vote's 8 px.
    within_m = 0.03 if kind == "straight lengthwise" else 0.003
    assert result.fit["offset_m"] == pytest.approx([0.45, -0.2], abs=within_m)
    assert result.fit["residual_mm"] < 2.5  # the lines are drawn 1.3 mm out


@pytest.mark.parametrize("kind", SITES)
def test_drift_is_followed(kind):
    rng = np.random.default_rng(2)
    site = SITES[kind](rng)
    drifted = warped(site, lambda z: z + (0.4 + 0.3j) * z.real / SIZE.real)
    changes = compared(flight(rng, site, SIZE), flight(rng, drifted, SIZE)).tables.changes
    assert share(changes) == 0
    assert share(changes, NOT_UNCHANGED) < (0.15 if kind == "straight lengthwise" else 0.02)


@pytest.mark.parametrize("fit", [False, True])
@pytest.mark.parametrize("kind", SITES)
def test_unrelated_sites_are_refused(kind, fit):
    rng = np.random.default_rng(3)
    with pytest.raises(AlignmentError):
        compared(*(flight(rng, SITES[kind](rng), SIZE) for _ in "ab"), fit)


def test_a_jump_in_the_mosaic_is_no_change():
    rng = np.random.default_rng(4)
    site = scattered(rng, 30, SIZE)
    jumped = warped(site, lambda z: z + 0.3j * (z.real.mean() > 10))
    changes = compared(flight(rng, site, SIZE), flight(rng, jumped, SIZE)).tables.changes
    assert share(changes) == 0
    assert share(changes, ["unchanged"]) > 0.7


@settings(max_examples=8)
@given(st.sampled_from(list(SITES)), st.floats(0.7, 1.4), st.floats(-179, 179), st.integers(0, 99))
def test_any_shift_turn_and_scale_is_fitted(kind, scale, turn_deg, seed):
    rng, factor = np.random.default_rng(seed), scale * np.exp(1j * np.radians(turn_deg))
    site = SITES[kind](rng)
    moved = [sites.Crack(c.points * factor + 30 - 8j, c.width_mm * scale) for c in site]
    result = compared(flight(rng, site, SIZE), flight(rng, moved, SIZE, coverage=EVERYWHERE), True)
    assert result.fit["scale"] == pytest.approx(scale, rel=0.005)
    assert result.fit["turn_deg"] == pytest.approx(turn_deg, abs=0.2)
    assert share(result.tables.changes) == 0


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 6))
def test_how_cracks_are_broken_into_rows_does_not_matter(seed, parts):
    rng = np.random.default_rng(seed)
    site = scattered(rng, 8, SIZE, lengths_m=(1, 3))

    def broken():
        cuts = [np.r_[0, np.sort(rng.uniform(0.1, 0.9, parts - 1)), 1] for _ in site]
        pieces = [
            c.part(*at[i : i + 2]) for c, at in zip(site, cuts, strict=True) for i in range(parts)
        ]
        pieces = [piece for piece in pieces if piece.length_m > 0.02]
        return [replace(p, points=p.points[:: rng.choice([1, -1])]) for p in pieces]

    old, new = flight(rng, broken(), SIZE), flight(rng, broken(), SIZE)
    changes = compared(old, new).tables.changes
    assert share(changes) == 0
    assert changes["length_m"][changes["new_crack_id"].notna()].sum() == pytest.approx(
        new.cracks["length_m"].sum()
    )


def test_a_new_crack_is_told_from_the_net_around_it():
    rng = np.random.default_rng(5)
    site, across = net(rng, 10 + 3j, 3 + 1.5j, 0.12), jagged(rng, 9 + 2.7j, 11 + 3.3j)
    later = warped([*site, across], lambda z: z + 0.3)
    changes = compared(flight(rng, site, SIZE), flight(rng, later, SIZE)).tables.changes
    changed = changes[changes["change"].isin(sites.CHANGED)]
    assert set(changed["new_crack_id"]) == {len(later)}
    # In places it follows the net, and there it is not new.
    assert changed["length_change_m"].sum() > 0.6 * across.length_m


def test_tiles_give_the_same_rows(monkeypatch):
    rng, size = np.random.default_rng(6), 80 + 7j
    site = scattered(rng, 80, size)
    later = [site[0].part(0, 0.5), *site[2:], jagged(rng, 40 + 1j, 41 + 3j)]
    site[5] = site[5].part(0, 0.5)
    old, new = flight(rng, site, size), flight(rng, warped(later, lambda z: z + 0.2), size)

    def rows():
        changes, stretches, _ = compared(old, new).tables
        grown = changes.set_index("change_id").loc[stretches["change_id"]]
        assert list(grown["new_crack_id"]) == list(stretches["new_crack_id"]) != []
        table = changes[["change", "old_crack_id", "new_crack_id"]].fillna(0)
        return sorted(table.itertuples(index=False))

    whole = rows()
    monkeypatch.setattr(tiles, "TILE_CRACKS_PX", 15_000)
    assert rows() == whole
