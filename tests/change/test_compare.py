"""The whole command, on drawn masks and on a road photographed twice."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from affine import Affine
from change import sites
from change.sites import CORNER, jagged, share, traced, warped
from geopandas import GeoDataFrame
from pyproj import Transformer
from support.slabs import command

import geocrack

SIZE, SHIFT = sites.SLAB, sites.SHIFT


def rows_of(result, kind):
    return result.changes[result.changes["change"] == kind]


def lies_on(row, crack):
    drawn = shapely.LineString(sites.as_xy(crack.points + CORNER + SHIFT))
    return row.geometry.buffer(0.04).covers(drawn) and drawn.buffer(0.04).covers(row.geometry)


def reviewed(result, folder, **edits):
    shutil.copytree(result.folder, folder)
    for name, edit in edits.items():
        pyogrio.write_dataframe(edit(getattr(result, name).copy()), folder / "cracks.gpkg", name)
    return folder


def test_planted_changes_are_found_and_nothing_else(slab, planted):
    counts = planted.changes["change"].value_counts().to_dict()
    assert counts == {"unchanged": 3, "new": 1, "extended": 1, "widened": 1, "gone": 1}
    new, extended, widened, gone = (rows_of(planted, kind).iloc[0] for kind in sites.CHANGED)
    assert lies_on(new, slab["new"]) and pd.isna(new.old_crack_id)
    assert lies_on(gone, slab["gone"]) and pd.isna(gone.new_crack_id)  # moved onto the new flight
    assert (new.length_change_m, gone.length_change_m) == (new.length_m, -gone.length_m)
    # Tracing smooths the zigzags, and a stretch ends within a sample of 24 mm.
    assert extended.length_change_m == pytest.approx(
        slab["extended"].part(0.6, 1).length_m, rel=0.12
    )
    assert widened.width_change_mm == pytest.approx(16, abs=1.5)
    assert list(planted.stretches["change"].sort_values()) == ["extended", "widened"]
    assert len(planted.matches) == 5

    alignment = planted.summary["alignment"]
    assert alignment["offset_m"] == pytest.approx([SHIFT.real, SHIFT.imag], abs=0.003)
    assert alignment["residual_mm"] < 2 and 0.7 < alignment["matched_share"] < 0.9


def test_command_units_and_files(visits, tmp_path):
    halves = [
        shapely.box(CORNER.real + x, CORNER.imag, CORNER.real + x + 3, CORNER.imag + 5)
        for x in (0, 3)
    ]
    units = GeoDataFrame({"block": ["=A", "B"]}, geometry=halves, crs=32632).to_crs(4326)
    units.to_file(tmp_path / "blocks.gpkg")
    words = ["compare", *(visit.folder for visit in visits), "-o", tmp_path / "out"]
    run = command(*words, "--units", tmp_path / "blocks.gpkg", "--json")
    summary = json.loads(run.stdout)
    assert summary == json.loads((tmp_path / "out" / "summary.json").read_text())

    by_unit = pd.read_csv(tmp_path / "out" / "units.csv", index_col="unit_id")
    assert list(by_unit.index) == ["'=A", "B"]
    assert by_unit["new_m"].iloc[0] == 0 < by_unit["new_m"].iloc[1]
    for name, total in by_unit.sum().items():
        assert total == pytest.approx(summary["totals"][name], abs=0.003)
    changes = pyogrio.read_dataframe(tmp_path / "out" / "changes.gpkg", "changes")
    assert changes.crs == "EPSG:32632"
    assert changes.length.sum() == pytest.approx(by_unit.iloc[:, :7].sum().sum(), rel=0.001)

    assert "--overwrite" in command(*words).stderr
    assert "Matched" in command(*words, "--overwrite").stdout
    assert not (tmp_path / "out" / "units.csv").exists()


def test_a_result_is_never_overwritten(visits):
    with pytest.raises(geocrack.GeocrackError, match="holds a result"):
        geocrack.compare(*visits, visits[0].folder, overwrite=True)


def test_unrelated_surfaces_exit_1_and_write_nothing(visits, tmp_path):
    other = traced(tmp_path / "other", sites.scattered(np.random.default_rng(9), 8, SIZE), SIZE)
    run = command("compare", visits[0].folder, other.folder, "-o", tmp_path / "out")
    assert run.exit_code == 1 and "cannot be aligned" in run.stderr and "%" in run.stderr
    assert not (tmp_path / "out").exists()


def test_coarser_flight_in_another_crs_misses_a_fine_crack(slab, tmp_path):
    site = [replace(slab[name], width_mm=24) for name in ("kept", "crossing", "widened")]
    fine = traced(tmp_path / "fine", [*site, replace(slab["new"], width_mm=7)], SIZE, 0.003)
    to_degrees = Transformer.from_crs(32632, 4326, always_xy=True).transform
    (x, east, _), (y, _, south) = to_degrees(
        CORNER.real + np.array([0.2, 0.21, 0.2]), CORNER.imag + SIZE.imag - np.array([0, 0, 0.01])
    )
    degrees = Affine(east - x, 0, x, 0, south - y, y)
    coarse = traced(tmp_path / "coarse", site, SIZE, 0.01, "EPSG:4326", degrees)
    for name, pair in {"later": (coarse, fine), "earlier": (fine, coarse)}.items():
        changes = geocrack.compare(*pair, tmp_path / name).changes
        assert changes["change"].value_counts().to_dict() == {"unchanged": 3, "uncertain": 1}
        assert changes.crs == pair[1].cracks.crs


@pytest.mark.parametrize("sides", [(0, 1), (1, 0), (0, 0)])
def test_no_cracks(visits, tmp_path, sides):
    sound = traced(tmp_path / "sound", [], SIZE, 0.008)
    result = geocrack.compare(*([sound, visits[0]][side] for side in sides), tmp_path / "out")
    expected = {(0, 1): {"new"}, (1, 0): {"gone"}, (0, 0): set()}[sides]
    assert set(result.changes["change"]) == expected
    assert "too few cracks to align by" in result.summary["notices"][1]


def test_review_counts(slab, visits, planted, tmp_path):
    old, new = visits
    false_id, sealed_id = (rows_of(planted, k).iloc[0].new_crack_id for k in ("new", "widened"))
    hidden = shapely.box(CORNER.real, CORNER.imag, CORNER.real + 1, CORNER.imag + 5)

    def review(cracks):
        cracks.loc[cracks["crack_id"] == false_id, "review"] = "rejected"
        cracks.loc[cracks["crack_id"] == sealed_id, "sealed"] = True
        by_hand = sites.as_xy(slab["gone"].points[::30] + CORNER + SHIFT + 0.008j)
        drawn = GeoDataFrame(
            {"review": ["accepted"]}, geometry=[shapely.LineString(by_hand)], crs=32632
        )
        return pd.concat([cracks, drawn]).astype({"sealed": float, "width_resolved": float})

    result = geocrack.compare(
        reviewed(old, tmp_path / "old", coverage=lambda c: c.set_geometry(c.difference(hidden))),
        reviewed(new, tmp_path / "new", cracks=review),
        tmp_path / "out",
    )
    assert set(result.changes["change"]) == {"unchanged", "extended", "not_surveyed"}
    unseen_m = old.cracks.intersection(hidden).length.sum()
    assert result.summary["totals"]["not_surveyed_m"] == pytest.approx(unseen_m, abs=0.1)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_local_frames_are_fitted_or_tied(slab, tmp_path):
    middle, factor = SIZE / 2, 0.9 * np.exp(0.3j)

    def turned(points):
        return (points - middle) * factor + middle

    site = [slab[name] for name in ("kept", "crossing", "widened", "extended")]
    photo = {"crs": None, "transform": Affine.identity(), "gsd": "4mm"}
    old = traced(tmp_path / "old", site, SIZE, **photo)
    new = traced(tmp_path / "new", warped([*site, slab["new"]], turned), SIZE, **photo)
    places = np.array([1 + 1j, 4 + 1j, 3 + 3j])
    pixels = [sites.as_xy((z - 1j * SIZE.imag).conj() / 0.004) for z in (places, turned(places))]
    lines = [";".join(f"{v:.1f}".replace(".", ",") for v in row) for row in np.hstack(pixels)]
    ties = tmp_path / "ties.csv"
    ties.write_text("\n".join(["Pier 3", "", "Old X;Old Y;New X;New Y", *lines]))

    for method, tie_points in {"fitted": None, "tie points": ties}.items():
        result = geocrack.compare(old, new, tmp_path / method, tie_points=tie_points)
        alignment = result.summary["alignment"]
        assert alignment["method"] == method
        assert alignment["scale"] == pytest.approx(0.9, abs=0.002)
        assert alignment["turn_deg"] == pytest.approx(np.degrees(0.3), abs=0.1)
        assert set(result.changes["change"]) == {"unchanged", "new"}
        assert "wrong pixel size" in result.summary["notices"][1]

    ties.write_text("\n".join(["old_x;old_y;new_x;new_y", *lines, "100;100;600;700"]))
    with pytest.raises(geocrack.GeocrackError, match="miss any shift, turn and scale"):
        geocrack.compare(old, new, tmp_path / "out", tie_points=ties)


def test_road_photographed_twice(tmp_path):
    rng, size = np.random.default_rng(100), 4.2 + 3j
    site = sites.road(rng, size - 1j)
    row = {kind: jagged(rng, x + 2.7j, x + 0.9 + 2.8j, 10) for x, kind in enumerate(sites.CHANGED)}
    before = [row["extended"].part(0, 0.4), row["widened"], row["gone"]]
    after = [row["new"], row["extended"], replace(row["widened"], width_mm=20)]

    def visit(number, cracks, **camera):
        path = tmp_path / f"{number}.tif"
        sites.photographed(path, site + cracks, size, 100, number, worn=False, **camera)
        return geocrack.segment(path, tmp_path / str(number))

    first = visit(0, before)
    same = geocrack.compare(first, visit(1, before, shift=0.3 - 0.35j), tmp_path / "same")
    assert share(same.changes) < 0.02 and share(same.changes, ["unchanged"]) > 0.85
    later = geocrack.compare(first, visit(2, after, pixel_m=0.003, shift=SHIFT), tmp_path / "later")
    for kind, crack in row.items():
        rows = rows_of(later, kind).itertuples()
        assert any(lies_on(found, crack) for found in rows), kind


def test_part_of_a_long_crack_widens(tmp_path):
    crack = jagged(np.random.default_rng(1), 0.2 + 0.5j, 9.8 + 0.5j, 16)
    is_wider = (crack.points.real > 4) & (crack.points.real < 6)
    old = traced(tmp_path / "old", [crack], 10 + 1j)
    new = traced(tmp_path / "new", [replace(crack, width_mm=16 + 20 * is_wider)], 10 + 1j)
    [row] = geocrack.compare(old, new, tmp_path / "out").changes.itertuples()
    # Widths are averaged over 1.2 m, which blurs where the stretch ends.
    assert (row.change, row.widened_m) == ("widened", pytest.approx(2.4, abs=0.5))
    assert 13 < row.width_change_mm < 20


def test_another_model_may_not_have_seen_a_fine_crack(slab, tmp_path):
    site = [replace(slab[name], width_mm=32) for name in ("kept", "crossing")]
    old = traced(tmp_path / "old", site, SIZE, 0.005)
    new = traced(tmp_path / "new", [*site, slab["new"]], SIZE, 0.005)
    other = replace(old, summary=old.summary | {"model": {"name": "vs-unet"}})
    for kind, before in {"new": old, "uncertain": other}.items():
        changes = geocrack.compare(before, new, tmp_path / f"{kind}_changes").changes
        assert set(changes["change"]) == {"unchanged", kind}


def test_coverage_drawn_by_hand_has_no_fields(visits, planted, tmp_path):
    def redrawn(coverage):
        return coverage.assign(source=None, pixel_mm=np.nan, smallest_width_mm=np.nan)

    old = reviewed(visits[0], tmp_path / "old", coverage=redrawn)
    changes = geocrack.compare(old, visits[1], tmp_path / "out").changes
    assert changes["change"].tolist() == planted.changes["change"].tolist()


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_tie_points_as_a_spreadsheet_saves_them(slab, tmp_path):
    photo = {"crs": None, "transform": Affine.identity(), "gsd": "4mm"}
    result = traced(tmp_path / "photo", [slab["kept"]], SIZE, **photo)

    def tied(*lines):
        ties = tmp_path / "ties.csv"
        ties.write_text("\n".join(["name;old_x;old_y;new_x;new_y", "a;200;300;210;300", *lines]))
        return geocrack.compare(result, result, tmp_path / "out", tie_points=ties, overwrite=True)

    for line in ("b;1 100;700;1'110;700", "b;1.100,0;700;1110;700", "b;110.125;700;120.125;700"):
        assert tied(line).summary["alignment"]["scale"] == pytest.approx(1)
    for lines, cause in {
        ("b;1.100;700;1.110;700",): r"line 3: the point in 1\.100 could mark decimals or thousands",
        ("b;1100;700;1110;700", "Total;1300;1000;1320;1000"): "line 4 is a row of totals",
        ("b;1100;700;1110;700", ";1300;1000;1320;1000"): "line 4 is the sum",
    }.items():
        with pytest.raises(geocrack.GeocrackError, match=cause):
            tied(*lines)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_the_corners_of_a_square_are_tie_points(slab, tmp_path):
    photo = {"crs": None, "transform": Affine.identity(), "gsd": "4mm"}
    result = traced(tmp_path / "photo", [slab["kept"]], SIZE, **photo)
    corners = np.array([(0, 0), (900, 0), (0, 900), (900, 900)])
    ties = pd.DataFrame(np.tile(corners, 2), columns=["old_x", "old_y", "new_x", "new_y"])
    changes = geocrack.compare(result, result, tmp_path / "out", tie_points=ties).changes
    assert set(changes["change"]) == {"unchanged"}


def test_odd_output_paths_work_and_no_file_names_the_machine(visits, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    result = geocrack.compare(*visits, "~/a!/b")
    assert result.folder == tmp_path / "a!" / "b"
    assert (result.folder / "changes.gpkg").exists()
    for path in result.folder.iterdir():
        assert tmp_path.parent.as_posix().encode() not in path.read_bytes(), path.name


def test_flights_of_one_name_are_told_apart_by_their_folders(visits, tmp_path):
    copies = [shutil.copytree(visits[0].folder, tmp_path / year / "road") for year in ("24", "25")]
    assert geocrack.compare(*copies, tmp_path / "out").summary["name"] == "24 to 25"
