"""After `update`, every file of a result agrees with its GeoPackage."""

import json
import shutil
import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from affine import Affine
from PIL import Image
from reviewing import slab
from reviewing.slab import MISSED, WIDTHS_PX
from shapely.ops import substring
from support.slabs import UTM, command, draw

import geocrack
from geocrack.core.errors import GeocrackError
from geocrack.results import update as updating
from geocrack.results.digests import digest
from geocrack.results.read import read_result

NUMBERS = ["length_m", "width_mean_mm", "width_max_mm", "width_error_mm"]


def trace(folder, transform=UTM, crs="EPSG:32632"):
    """A result with three of four cracks, and a line 2 px beside the fourth."""
    beside = shapely.affinity.translate(slab.drawn()[1][MISSED].simplify(2), 0, 2)
    return slab.trace(folder, transform, crs), beside


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return trace(tmp_path_factory.mktemp("original"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "result")


def layer(folder, name="cracks"):
    return pyogrio.read_dataframe(folder / "cracks.gpkg", name)


def review(folder, drawn_px, transform=UTM, save_as=lambda table: table):
    """Reject crack 1, type a width on 2, split 3, and draw the missed crack and a pothole."""
    cracks = layer(folder).assign(work_order=["a", "b", "c"])
    cracks.loc[0, "review"] = "rejected"
    cracks.loc[1, ["width_mean_mm", "note"]] = 10.2, "gauged"
    halves = [substring(cracks.geometry[2], at, at + 0.5, normalized=True) for at in (0, 0.5)]
    drawn = shapely.affinity.affine_transform(drawn_px, transform.to_shapely())
    rows = [cracks[:2], cracks.loc[[2, 2]].set_geometry(halves, crs=cracks.crs)]
    rows.append(geopandas.GeoDataFrame(geometry=[drawn], crs=cracks.crs))
    table = pd.concat(rows, ignore_index=True).astype(
        {"sealed": float, "width_resolved": float, "edited": float}
    )
    pothole = shapely.affinity.affine_transform(shapely.box(9, 9, 109, 59), transform.to_shapely())
    areas = geopandas.GeoDataFrame({"type": ["pothole"]}, geometry=[pothole], crs=cracks.crs)
    pyogrio.write_dataframe(save_as(table), folder / "cracks.gpkg", "cracks")
    pyogrio.write_dataframe(
        areas, folder / "cracks.gpkg", "areas", append=True, promote_to_multi=True
    )


def test_every_file_follows_the_review(folder, original):
    geocrack.survey(folder, standard="astm-d6433", grid="1m")
    geocrack.survey(folder, folder / "usace", standard="usace")
    review(folder, original[1])
    expected = geocrack.survey(folder, folder.with_name("before"), standard="astm-d6433", grid="1m")

    run = command("update", folder, "--format", "png", "--format", "shp")

    assert run.exit_code == 0 and "4 cracks" in run.stdout
    cracks = layer(folder)
    assert cracks["crack_id"].tolist() == [1, 2, 3, 4, 5]
    assert cracks["work_order"].tolist()[:4] == list("abcc")
    assert cracks["width_mean_mm"][1] == 10.2
    assert cracks["width_mean_px"][4] == pytest.approx(WIDTHS_PX[MISSED], abs=0.5)
    assert cracks["length_m"].tolist() == pytest.approx(cracks.length, rel=0.001)
    assert set(layer(folder, "stations")["crack_id"]) == {1, 2, 3, 4, 5}
    assert layer(folder, "areas")["area_m2"].tolist() == pytest.approx([0.02], rel=0.002)

    kept = cracks[1:]
    for table in geopandas.read_file(folder / "cracks.geojson"), pd.read_csv(folder / "cracks.csv"):
        assert table[NUMBERS].to_numpy() == pytest.approx(kept[NUMBERS].to_numpy())
    assert geopandas.read_file(folder / "cracks.shp").geom_equals(kept.geometry, align=False).all()
    assert geopandas.read_file(folder / "areas.geojson")["type"].tolist() == ["pothole"]
    assert Image.open(folder / "cracks.png").size == (768, 512)
    totals = json.loads((folder / "summary.json").read_bytes())["totals"]
    assert (totals["cracks"], totals["rejected"], totals["areas"]) == (4, 1, 1)
    assert totals["length_m"] == pytest.approx(kept["length_m"].sum())
    assert "gauged" in (folder / "map.html").read_text(encoding="utf-8")

    units = pyogrio.read_dataframe(folder / "survey.gpkg", "units")
    for field in ("crack_length_m", "pci"):
        assert units[field].tolist() == pytest.approx(expected.units[field].tolist(), nan_ok=True)
    other = pyogrio.read_dataframe(folder / "usace" / "survey.gpkg", "units")
    assert other["crack_length_m"].sum() == pytest.approx(totals["length_m"], rel=0.002)
    with pytest.raises(GeocrackError, match="review work"):
        geocrack.trace(original[0].with_name("mask.tif"), folder, overwrite=True)


def as_multi_part(table):
    parts = [[line] for line in table.geometry]
    parts[2] = [parts[2][0], substring(parts[3][0], 0.2, 1, normalized=True)]
    return table.set_geometry([*map(shapely.MultiLineString, parts)], crs=table.crs).drop(3)


@pytest.mark.parametrize(
    "save_as",
    [
        lambda table: table.to_crs(4326).rename(columns={"width_mean_mm": "Mean width (mm)"}),
        lambda table: pd.concat([table, table[1:2]], ignore_index=True),
        as_multi_part,
    ],
    ids=["reprojected and renamed", "pasted twice", "multi-part"],
)
def test_an_update_saves_just_what_reading_gave_and_a_second_changes_nothing(
    folder, original, save_as
):
    review(folder, original[1], save_as=save_as)
    before = read_result(folder)
    geocrack.update(folder)
    after = read_result(folder)

    first, second = (each.cracks.set_index("crack_id").sort_index() for each in (before, after))
    assert second[NUMBERS].to_numpy() == pytest.approx(first[NUMBERS].to_numpy(), rel=1e-5)
    flags = ["review", "edited", "width_resolved", "width_typed", "error_typed"]
    assert second[flags].equals(first[flags])
    assert after.stations.to_numpy() == pytest.approx(before.stations.to_numpy(), abs=1e-4)
    assert len(layer(folder)) == 5 and after.notices == []

    saved = layer(folder)
    geocrack.update(folder)
    pd.testing.assert_frame_equal(pd.DataFrame(layer(folder)), pd.DataFrame(saved))


def test_a_photo_with_no_scale_is_updated_in_pixels(tmp_path):
    with pytest.warns(match="geotransform|georeferenc"):
        folder, drawn = trace(tmp_path, None, None)
    with pytest.warns(match="crs"):
        review(folder, drawn, Affine.scale(1, -1))
    cracks = geocrack.update(folder).cracks
    assert cracks["width_mean_px"][2:].tolist() == pytest.approx([8, 8, 4], abs=0.8)
    assert cracks["length_px"].tolist() == pytest.approx(cracks.length)
    assert cracks["length_m"].isna().all() and cracks["width_mean_mm"].dropna().tolist() == [10.2]


def test_a_crack_drawn_twice_is_pointed_out_and_an_area_pasted_twice_counts_once(folder, original):
    review(
        folder,
        original[1],
        save_as=lambda table: pd.concat(
            [table, table[-1:].assign(geometry=table[-1:].translate(0, 0.006))]
        ),
    )
    pyogrio.write_dataframe(layer(folder, "areas"), folder / "cracks.gpkg", "areas", append=True)
    notices = []
    assert geocrack.update(folder, on_notice=notices.append).summary["totals"]["areas"] == 1
    assert "runs along another crack (5 along 6" in notices[0]


def test_an_untouched_geopackage_stays_untouched(folder):
    before = digest(folder / "cracks.gpkg")
    geocrack.update(folder / "cracks.gpkg", formats=["kml"])
    assert digest(folder / "cracks.gpkg") == before and (folder / "cracks.kml").exists()


def test_no_file_of_the_user_s_is_replaced(folder, original):
    review(folder, original[1])
    (folder / "cracks.png").write_text("mine")
    with pytest.raises(GeocrackError, match=r"cracks\.png: is in the way"):
        geocrack.update(folder, formats=["png"])
    (folder / "cracks.csv").write_text("annotated")
    with pytest.raises(GeocrackError, match=r"cracks\.csv: has been edited"):
        geocrack.update(folder)
    (folder / ".geocrack-manifest.json").unlink()  # as when only the visible files are copied
    assert geocrack.update(folder).summary["totals"]["cracks"] == 4
    assert (folder / "cracks.csv").read_text() == "annotated"


def test_a_change_saved_during_the_update_is_not_overwritten(folder, original, monkeypatch):
    review(folder, original[1])
    open_imagery = updating.open_imagery

    def while_qgis_saves(*arguments, **options):
        with closing(sqlite3.connect(folder / "cracks.gpkg")) as database, database:
            database.execute("DELETE FROM cracks WHERE fid = 1")
        return open_imagery(*arguments, **options)

    monkeypatch.setattr(updating, "open_imagery", while_qgis_saves)
    with pytest.raises(GeocrackError, match="changed it meanwhile"):
        geocrack.update(folder)
    assert np.isnan(layer(folder)["length_m"].iloc[-1])


def test_a_member_of_a_batch_updates_the_index_and_stays_small(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in "ab":
        Image.fromarray(draw(1, [4], shape=(200, 300))[0]).save(tmp_path / "photos" / f"{name}.jpg")
    batch = geocrack.segment(tmp_path / "photos", tmp_path / "batch", gsd="1mm")
    assert sum(file.stat().st_size for file in (batch.folder / "b").glob("*.*")) < 100_000
    with pytest.warns(match="crs"):
        rejected = layer(batch.folder / "a").assign(review="rejected")
        pyogrio.write_dataframe(rejected, batch.folder / "a" / "cracks.gpkg", "cracks")

    geocrack.update(batch.folder / "a")
    assert pd.read_csv(batch.folder / "index.csv")["cracks"].tolist() == [0, 1]
    assert [row["cracks"] for row in geocrack.update(batch).summary["results"]] == [0, 1]
