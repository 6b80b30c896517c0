"""What the pictures, and the cracks that did not change, say of those that seem to have."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from affine import Affine
from change import sites
from geopandas.testing import assert_geodataframe_equal
from hypothesis import given
from hypothesis import strategies as st
from support.slabs import save

import geocrack
from geocrack.change import comparison
from geocrack.change.visibility import ACROSS, LineContrast
from geocrack.change.wall_width import choose_stretches
from geocrack.core.pixels import LINEAR
from geocrack.core.runs import Runs
from geocrack.geo.polylines import PackedLines
from geocrack.training.synthetic import fields

SIZE = 2.4 + 2j
GRID = sites.grid(SIZE, 0.004)
CRS_EAST = "+proj=tmerc +lon_0=9 +k=0.9996 +x_0=501000 +datum=WGS84"
_RNG = np.random.default_rng(0)
KEPT = [sites.jagged(_RNG, 0.2 + 0.2j, 2.2 + 0.5j), sites.jagged(_RNG, 0.3 + 0.7j, 0.5 + 1.8j)]
LONE = sites.jagged(_RNG, 1 + 1.2j, 2.1 + 1.6j)

compare = partial(geocrack.compare, word=False)


def photo(day, shown, dusty=()):
    light = 0.3 * (1 - 0.88 * sites.gap(shown, SIZE, 0.004))
    light *= 1 - 0.25 * sites.gap(dusty, SIZE, 0.004)
    light = light * day.uniform(0.7, 1.3) * day.normal(1, 0.04, light.shape)
    return sites.SimulatedCamera().shoot(day, np.dstack([light] * 3).astype(np.float32))


def traced_in_photo(folder, drawn, shown=(), dusty=(), crs="EPSG:32632", transform=GRID):
    """A result whose mask has the cracks that are `drawn`, whatever its picture shows."""
    rgb = photo(np.random.default_rng(len(folder.name)), [*drawn[:2], *shown], dusty)
    image = save(folder.with_suffix(".rgb.tif"), rgb, transform, crs)
    return sites.traced(folder, drawn, SIZE, 0.004, crs, transform, image=image)


def visit(*arguments, **options):
    return traced_in_photo(*arguments, **options).folder


def lone_change(old, new):
    changes = compare(old, new, new.with_name("changes"), overwrite=True).changes
    [kind] = set(changes["change"]) - {"unchanged"} or {"unchanged"}
    assert changes["length_m"].sum() > sum(crack.length_m for crack in KEPT) + LONE.length_m / 2
    return kind


def test_a_crack_that_one_detector_missed_is_not_new(tmp_path):
    new = visit(tmp_path / "later", [*KEPT, LONE], [LONE])
    missed = visit(tmp_path / "old", KEPT, [LONE])
    assert (lone_change(missed, new), lone_change(new, missed)) == ("unchanged", "unchanged")
    assert lone_change(visit(tmp_path / "bare", KEPT), new) == "new"

    cracks = pyogrio.read_dataframe(missed / "cracks.gpkg", "cracks")
    pyogrio.write_dataframe(cracks.to_crs(4326), missed / "cracks.gpkg", "cracks")
    assert (lone_change(missed, new), lone_change(new, missed)) == ("unchanged", "unchanged")


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (CRS_EAST, Affine.translation(1000, 0) @ GRID),
        ('LOCAL_CS["site",UNIT["metre",1]]', Affine.rotation(70) @ sites.grid(SIZE, 0.004, 9j)),
    ],
)
def test_pictures_are_found_in_their_own_frames(tmp_path, crs, transform):
    missed = visit(tmp_path / "old", KEPT, [LONE], crs=crs, transform=transform)
    new = visit(tmp_path / "later", [*KEPT, LONE], [LONE])
    assert (lone_change(missed, new), lone_change(new, missed)) == ("unchanged", "unchanged")


def test_one_rasters_collar_does_not_hide_the_picture_of_another(tmp_path):
    rgb = photo(np.random.default_rng(0), [*KEPT, LONE])
    collared = rgb.copy()
    collared[:260, 200:] = 0
    rasters = [
        save(tmp_path / "a.tif", collared, GRID),
        save(tmp_path / "b.tif", rgb, GRID @ Affine.translation(0.4, 0.4)),
    ]
    old = geocrack.segment(rasters, tmp_path / "old")
    missed = replace(old, cracks=old.cracks.query("source == 'a.tif'"))
    later = geocrack.segment(rasters[1], tmp_path / "whole")
    assert lone_change(missed, later.folder) == "unchanged"


def test_a_missed_crack_is_found_where_relief_has_moved_it(tmp_path):
    new = visit(tmp_path / "later", [*KEPT, LONE], [LONE])
    old = visit(tmp_path / "old", KEPT, sites.warped([LONE], lambda z: z + 0.05 - 0.08j))
    assert lone_change(old, new) == "unchanged"


def test_a_joint_beside_a_new_crack_is_not_taken_for_it(tmp_path):
    crack, joint = (sites.straight(1 + y, 2.1 + y) for y in (1.2j, 1.3j))
    new = visit(tmp_path / "later", [*KEPT, crack], [crack, joint])
    assert lone_change(visit(tmp_path / "old", KEPT, [joint]), new) == "new"


@pytest.mark.parametrize("cover", ["van", "glare", "leaves"])
def test_a_crack_that_was_hidden_is_not_new(tmp_path, cover):
    rng = np.random.default_rng(3)
    rgb = photo(rng, KEPT)
    leaves = 40 + 150 * (fields.clouds(rng, rgb.shape[:2], 12) > 0)
    hidden = np.s_[60:240, 220:560]
    rgb[hidden] = {"van": 150, "glare": 255, "leaves": leaves[hidden][..., None]}[cover]
    old = sites.traced(tmp_path / "old", KEPT, SIZE, image=save(tmp_path / "a.tif", rgb, GRID))
    assert lone_change(old.folder, visit(tmp_path / "later", [*KEPT, LONE], [LONE])) in (
        "uncertain",
        "not_surveyed",
    )


def test_a_crack_is_new_only_where_the_old_coverage_could_show_it(tmp_path):
    new = visit(tmp_path / "later", [*KEPT, LONE], [LONE])
    old = visit(tmp_path / "old", KEPT)
    coverage = pyogrio.read_dataframe(old / "cracks.gpkg", "coverage").dissolve()
    shade = shapely.Point(sites.CORNER.real + 1.6, sites.CORNER.imag + 1.4).buffer(0.7)
    clear = coverage.set_geometry(coverage.difference(shade))
    for width_mm, kind in {4: "new", 20: "uncertain"}.items():
        dim = coverage.set_geometry(coverage.intersection(shade)).assign(smallest_width_mm=width_mm)
        pyogrio.write_dataframe(pd.concat([clear, dim]), old / "cracks.gpkg", "coverage")
        assert lone_change(old, new) == kind


@pytest.mark.parametrize(("gain", "power"), [(1.6, 1), (1 / 6, 1 / 2.2), (2.5, 1 / 2.2)])
def test_linear_data_or_another_exposure_is_no_widening(tmp_path, gain, power):
    site = [*KEPT, replace(LONE, width_mm=7)]
    rgb = photo(np.random.default_rng(0), site)
    other = np.uint8(255 * np.minimum(gain * LINEAR[rgb], 1) ** power)
    both = [
        sites.traced(
            tmp_path / name, site, SIZE, image=save(tmp_path / f"{name}.rgb.tif", image, GRID)
        )
        for name, image in {"a": rgb, "b": other}.items()
    ]
    for pair in (both, both[::-1]):
        changes = compare(*pair, tmp_path / "out", overwrite=True).changes
        assert set(changes["change"]) == {"unchanged"}


def test_widths_of_another_version_are_measured_again(tmp_path):
    wider = replace(LONE, width_mm=24)
    old = traced_in_photo(tmp_path / "old", [*KEPT, LONE], [LONE])
    new = traced_in_photo(tmp_path / "later", [*KEPT, wider], [wider])
    former = replace(old, summary=old.summary | {"format_version": 1})
    result = compare(former, new, tmp_path / "out")
    [row] = result.changes.dropna(subset="width_change_mm").itertuples()
    assert (row.change, row.width_change_mm) == ("widened", pytest.approx(12, abs=3))
    assert "different methods" in result.summary["notices"][0]


def test_a_reviewer_outranks_the_picture(tmp_path):
    new = visit(tmp_path / "later", [*KEPT, LONE], [LONE])
    old = visit(tmp_path / "old", [*KEPT, LONE], [LONE])
    cracks = pyogrio.read_dataframe(old / "cracks.gpkg", "cracks")
    is_lone = cracks.centroid.x > sites.CORNER.real + 1.4
    copy = shutil.copytree(old, tmp_path / "copy")
    pyogrio.write_dataframe(cracks[~is_lone], copy / "cracks.gpkg", "cracks")
    assert lone_change(old, copy) == "gone"
    cracks.loc[is_lone, "review"] = "rejected"
    pyogrio.write_dataframe(cracks, old / "cracks.gpkg", "cracks")
    assert lone_change(old, new) == lone_change(new, old) == "uncertain"
    later = pyogrio.read_dataframe(new / "cracks.gpkg", "cracks").assign(review="accepted")
    pyogrio.write_dataframe(later, new / "cracks.gpkg", "cracks")
    assert lone_change(old, new) == "new"


def test_a_dusty_crack_reads_too_fine_but_is_new(tmp_path):
    old, new = visit(tmp_path / "old", KEPT), visit(tmp_path / "later", [*KEPT, LONE], dusty=[LONE])
    assert lone_change(old, new) == "new"
    (old / "map.html").unlink()
    assert lone_change(old, new) == "new"


@pytest.mark.parametrize("lost", ["imagery", "imagery/0"])
def test_without_its_imagery_a_missed_crack_is_not_new(tmp_path, lost):
    new = visit(tmp_path / "later", [*KEPT, LONE], [LONE])
    missed = visit(tmp_path / "old", KEPT, [LONE])
    shutil.rmtree(missed / lost)
    result = compare(missed, new, tmp_path / "out")
    assert set(result.changes["change"]) == {"unchanged", "uncertain"}
    assert "Imagery is missing from old" in result.summary["notices"][0]


@pytest.mark.parametrize("stub", [(0, 0.35), (0.65, 1)])
def test_a_crack_whose_start_was_missed_is_extended(tmp_path, stub):
    new = visit(tmp_path / "later", [*KEPT, LONE], [LONE])
    old = visit(tmp_path / "old", KEPT, [LONE.part(*stub)])
    grown_m = pytest.approx(LONE.length_m - LONE.part(*stub).length_m, abs=0.06)

    changes = compare(old, new, tmp_path / "a").changes
    [row] = changes.query("change != 'unchanged'").itertuples()
    assert (row.change, row.length_change_m) == ("extended", grown_m)
    assert row.length_m == pytest.approx(LONE.length_m, rel=0.05) and pd.isna(row.old_crack_id)

    lost = compare(new, old, tmp_path / "b").changes.groupby("change")["length_m"].sum()
    assert (lost["gone"], set(lost.index)) == (grown_m, {"gone", "unchanged"})


@given(st.integers(0, 9999), st.lists(st.integers(0, 40), min_size=1, max_size=4))
def test_the_part_that_both_pictures_show_is_found(seed, starts):
    """On lines of 50 samples that are dark and pale by turns, so that their mean is blank."""
    rng, runs = np.random.default_rng(seed), Runs(np.full(len(starts), 50))
    lines = np.outer(np.where(runs.rank // 10 % 2, 0.3, -0.2), np.abs(ACROSS) <= 1)
    start = np.array(starts)[runs.owner]
    shown = (runs.rank >= start) & (runs.rank < start + 10) & (runs.owner != 1)
    ours, theirs = (
        each + rng.normal(0, 0.01, each.shape) for each in (lines, lines * shown[:, None])
    )
    depths = LineContrast.of(np.array([ours, theirs]), runs)
    assert runs.sum(depths.part_shown(runs) != shown).max() <= 2
    assert LineContrast.of(np.array([ours, ours]), runs).share(runs) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("scatter_mm", "width_mm", "kind"),
    [(0.5, 18, "widened"), (0.5, 13, "unchanged"), (4, 18, "unchanged"), (4, 30, "widened")],
)
def test_widths_with_wide_bounds_are_judged_by_how_they_repeat(scatter_mm, width_mm, kind):
    rng, size = np.random.default_rng(1), 20 + 7j
    site = [replace(crack, width_mm=9) for crack in sites.scattered(rng, 12, size)]
    later = [replace(crack, width_mm=9 + scatter_mm * rng.choice([-1, 1])) for crack in site]
    later[0] = replace(later[0], width_mm=width_mm)
    flights = [sites.flight(rng, cracks, size) for cracks in (site, later)]
    vague = [replace(f, cracks=f.cracks.assign(error_mm=9, width_resolved=False)) for f in flights]
    assert sites.compared(*vague).tables.changes["change"].tolist() == [kind] + ["unchanged"] * 11


@given(st.integers(0, 999), st.integers(0, 5))
def test_packed_lines_come_back(seed, count):
    rng = np.random.default_rng(seed)
    walks = [5e6 + np.cumsum(rng.normal(0, 3, (rng.integers(2, 9), 2)), 0) for _ in range(count)]
    lines = np.array([shapely.LineString(walk) for walk in walks], object)
    packed, rows = PackedLines.of(lines), rng.permutation(count)
    assert shapely.equals_exact(packed.take(rows)[np.arange(count)], lines[rows], 1e-5).all()
    assert packed.bounds == pytest.approx(shapely.bounds(lines), abs=1e-5)


def sunlit(folder, width_mm, sun, softness_px=0):
    """Shallow grooves, dark only along the wall in shadow. `LONE` has its own width and blur."""
    canvas = sites.Canvas(np.full((500, 600, 3), 0.25, np.float32), sun, 0.8)
    day = np.random.default_rng(len(folder.name))
    for cracks, blur_px in ((KEPT, 0), ([replace(LONE, width_mm=width_mm)], softness_px)):
        opening = sites.gap(cracks, SIZE, 0.004)
        gain = canvas.shading(-2.5 * fields.blur(opening, 0.7)) * (1 - 0.15 * opening)
        canvas.scale(fields.blur(gain, blur_px) if blur_px else gain)
    canvas.scale(day.normal(1, 0.05, canvas.shape))
    image = save(
        folder.with_suffix(".rgb.tif"), sites.SimulatedCamera().shoot(day, canvas.light), GRID
    )
    return sites.traced(folder, [*KEPT, LONE], SIZE, image=image)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_groove_widens_though_its_shadow_does_not(tmp_path, monkeypatch, is_large):
    if is_large:  # its map then has full-size tiles only around cracks
        monkeypatch.setattr("geocrack.results.imagery.write.SCREEN_PX", 20_000)
    old, new = sunlit(tmp_path / "old", 12, 1.2), sunlit(tmp_path / "later", 22, 4.6)
    [row] = compare(old, new, tmp_path / "a").changes.query("widened_m > 0").itertuples()
    assert (row.change, row.widened_m) == ("widened", pytest.approx(LONE.length_m, rel=0.1))
    assert row.width_error_mm < row.width_change_mm == pytest.approx(10, abs=3)

    shutil.rmtree(old.folder / "imagery")
    assert set(compare(old, new, tmp_path / "b").changes["change"]) == {"unchanged"}


def test_a_long_survey_fits_the_likeliest_walls_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("geocrack.change.stored_results._LONG_SURVEY_PX", 100)
    chosen, is_control = choose_stretches(np.arange(1000.0), 0.03)
    assert set(chosen) - set(chosen[is_control]) == set(range(970, 1000))
    assert np.median(chosen[is_control]) == pytest.approx(500, abs=50)

    old, new = sunlit(tmp_path / "old", 12, 1.2), sunlit(tmp_path / "later", 22, 4.6)
    for thorough in (False, True):
        result = compare(old, new, tmp_path / str(thorough), thorough=thorough)
        assert (result.changes["change"] == "widened").sum() == 1
        assert any("--thorough" in notice for notice in result.summary["notices"]) != thorough


def test_processes_give_what_threads_do(tmp_path, monkeypatch):
    old, new = sunlit(tmp_path / "old", 12, 1.2), sunlit(tmp_path / "later", 22, 4.6)
    by_threads = compare(old, new, tmp_path / "threads")
    monkeypatch.setattr(comparison, "_FEWEST_TILES_FOR_PROCESSES", 1)
    monkeypatch.setattr(comparison, "usable_cores", lambda: 2)
    by_processes = compare(old, new, tmp_path / "processes")
    assert_geodataframe_equal(by_processes.changes, by_threads.changes)


@pytest.mark.parametrize(("sun", "softness_px"), [(4.6, 0), (0.4, 0), (1.2, 1.2)])
def test_another_sun_or_a_soft_patch_is_no_widening(tmp_path, sun, softness_px):
    old, new = sunlit(tmp_path / "old", 12, 1.2), sunlit(tmp_path / "later", 12, sun, softness_px)
    changes = compare(old, new, tmp_path / "out").changes
    assert not changes["change"].isin(sites.CHANGED).any()


def test_a_new_crack_that_runs_beside_an_old_one_is_not_its_extension():
    rng, size = np.random.default_rng(2), 6 + 4j
    site = [sites.jagged(rng, 0.5 + 1j * y, 5.5 + 1j * y) for y in (0.5, 3.5)]
    site.append(sites.straight(1 + 2j, 3 + 2j))
    beside = sites.straight(2.6 + 2.006j, 3.6 + 2.006j)
    before, after = (sites.flight(rng, cracks, size) for cracks in (site, [*site, beside]))
    for flights, kind in (((before, after), "new"), ((after, before), "gone")):
        [row] = sites.compared(*flights).tables.changes.query("change != 'unchanged'").itertuples()
        assert (row.change, abs(row.length_change_m)) == (kind, pytest.approx(1, abs=0.03))
