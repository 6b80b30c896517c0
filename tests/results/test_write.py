"""The files of a result, read back by other programs."""

import csv
import importlib.util
import json
from xml.etree import ElementTree

import geopandas
import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from PIL import Image, ImageColor
from pyproj import CRS, Geod
from results import scenes

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.fields import LAYERS
from geocrack.geo import Frame
from geocrack.results.exports import EXPORTS, check_formats
from geocrack.results.legend import MILLIMETRES, SEALED
from geocrack.results.webmap.index import IndexEntry, write_index
from geocrack.results.write import write_result

pytestmark = pytest.mark.filterwarnings("error")
LENGTHS_M = [1.0, 0.2, 0.4, 0.6]
"""Of the cracks that are not rejected."""


def ground_lengths(table):
    return [Geod(ellps="WGS84").geometry_length(line) for line in table.to_crs(4326).geometry]


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("kind", ["utm", "local", "unscaled"])
@pytest.mark.parametrize("cracks", [scenes.CRACKS, []], ids=["some", "none"])
def test_layers_keep_their_fields_types_and_crs(tmp_path, kind, cracks):
    frame = scenes.write(tmp_path, kind, cracks)
    for name, layer in LAYERS.items():
        info = pyogrio.read_info(tmp_path / "cracks.gpkg", layer=name)
        types = {key: field.dtype.replace("str", "object") for key, field in layer.fields.items()}
        assert dict(zip(info["fields"], info["dtypes"], strict=True)) == types
        assert info["geometry_type"] == layer.geometry_type
        assert (info["crs"] and CRS(info["crs"])) == frame.crs
    table = pyogrio.read_dataframe(tmp_path / "cracks.gpkg", "cracks")
    assert table.length_m.isna().tolist() == [not frame.scaled] * len(cracks)
    assert (tmp_path / "cracks.geojson").exists() == (kind == "utm")


@pytest.mark.parametrize("cracks", [scenes.CRACKS, []], ids=["some", "none"])
def test_geojson_has_the_geopackages_rows(tmp_path, cracks):
    scenes.write(tmp_path, cracks=cracks, name=scenes.HOSTILE + '"\n\u2028')
    rows = pyogrio.read_dataframe(tmp_path / "cracks.gpkg", "cracks", read_geometry=False)
    rows = rows[rows["review"] != "rejected"]
    features = json.loads((tmp_path / "cracks.geojson").read_bytes())["features"]
    for feature, row in zip(features, rows.to_dict("records"), strict=True):
        assert feature["properties"] == pytest.approx(row)
        assert feature["geometry"]["coordinates"][0] == pytest.approx([15, 60], abs=0.02)


@pytest.mark.parametrize("pixel_mm", [2, 0.5, 0.1])
def test_geojson_keeps_the_length_of_a_finely_drawn_line(tmp_path, pixel_mm):
    size = pixel_mm / 1000
    transform = Affine(size, 0, 5e5, 0, -size, 5e6)
    frame = Frame(shape=scenes.SHAPE, crs=CRS.from_epsg(32633), transform=transform)
    points = np.linspace((100, 100), (500, 400), 251)  # 500 px, in steps of 2
    write_result(tmp_path, **scenes.layers(frame, [(points, 4, {})]))

    assert "crs" not in json.loads((tmp_path / "cracks.geojson").read_bytes())
    [exact] = ground_lengths(geopandas.read_file(tmp_path / "cracks.gpkg", layer="cracks"))
    [length] = ground_lengths(geopandas.read_file(tmp_path / "cracks.geojson"))
    assert length == pytest.approx(exact, rel=0.002)
    assert length == pytest.approx(500 * size, rel=0.002)


def test_the_caller_s_own_geopackages_stay_guarded_against_a_crash(tmp_path):
    scenes.write(tmp_path, "utm", scenes.CRACKS)
    for name in ("OGR_SQLITE_SYNCHRONOUS", "OGR_SQLITE_JOURNAL"):
        assert pyogrio.get_gdal_config_option(name) is None


def test_summary_is_strict_json(tmp_path):
    arguments = scenes.layers(scenes.frame_of("utm"))
    arguments["summary"] |= {"mean": np.float32("nan"), "count": np.int64(3), "at": tmp_path}
    write_result(tmp_path, **arguments)
    summary = json.loads((tmp_path / "summary.json").read_bytes(), parse_constant=pytest.fail)
    assert (summary["mean"], summary["count"], summary["at"]) == (None, 3, str(tmp_path))


def test_width_class_includes_its_upper_limit():
    cracks = scenes.layers(scenes.frame_of("utm"))["cracks"]
    cracks["width_mean_mm"] = [6, 6.01, np.nan, 1, 1]
    labels = [MILLIMETRES.symbols[index].label for index in MILLIMETRES.classify(cracks)]
    assert labels == ["3 to 6 mm", "6 to 19 mm", "No width", "Sealed", "Rejected"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    for package in ("ezdxf", "pyarrow"):
        pytest.importorskip(package)
    folder = tmp_path_factory.mktemp("exported")
    scenes.write(
        folder,
        "degrees",
        name=f"={scenes.HOSTILE}",
        formats=EXPORTS,
        areas=scenes.areas(scenes.frame_of("degrees")),
    )
    return folder


@pytest.mark.parametrize(
    ("suffix", "width"),
    [("shp", "w_mean_mm"), ("parquet", "width_mean_mm"), ("kml", "width_mean_mm")],
)
def test_exports_read_back(exported, suffix, width):
    read = geopandas.read_parquet if suffix == "parquet" else geopandas.read_file
    table = read(exported / f"cracks.{suffix}")
    # The frame's degrees are rounded to four digits.
    assert ground_lengths(table[:4]) == pytest.approx(LENGTHS_M, rel=0.002)
    assert table[width][:4].astype(float).tolist() == pytest.approx([8, 0.8, 24, 40], rel=0.002)
    assert set(table.source[:4]) == {f"={scenes.HOSTILE}"}
    areas = table[4:] if suffix == "kml" else read(exported / f"areas.{suffix}")
    assert areas["type"].tolist() == ["alligator", "pothole"]


def test_dxf_is_in_metres_with_a_layer_for_each_class(exported):
    import ezdxf

    drawing = ezdxf.readfile(exported / "cracks.dxf")
    lines = list(drawing.modelspace())
    assert drawing.units == ezdxf.units.M
    lengths = [shapely.LineString(line.get_points("xy")).length for line in lines]
    assert lengths[:4] == pytest.approx(LENGTHS_M, rel=0.002)
    assert [line.dxf.layer.removeprefix("CRACKS_") for line in lines] == [
        "6_TO_19_MM",
        "0.3_TO_1_MM_UNRESOLVED",
        "OVER_19_MM",
        "SEALED",
        *["AREAS_ALLIGATOR_CRACKING"] * 2,
        "AREAS_POTHOLE",
    ]


def test_csv_has_midpoints_and_no_formula(exported):
    row = read_csv(exported / "cracks.csv")[0]
    assert row["source"] == f"'={scenes.HOSTILE}"
    middle = scenes.frame_of("degrees").to_map([300, 250])[0]
    assert [float(row["x"]), float(row["y"])] == pytest.approx(middle, abs=1e-10)


@pytest.mark.parametrize(("kind", "turns"), [("utm", 0), ("turned", -1)])
def test_png_is_the_upright_image_with_its_cracks(tmp_path, kind, turns):
    rgb = np.full((*scenes.SHAPE, 3), 120, np.uint8)
    scenes.write(tmp_path, kind, rgb=rgb, formats=["png"])
    picture = np.rot90(np.asarray(Image.open(tmp_path / "cracks.png")), -turns)
    assert picture.shape == rgb.shape
    sealed, rejected = picture[60, 400], picture[540, 500]
    assert sealed == pytest.approx(ImageColor.getrgb(SEALED.colour), abs=20)
    assert rejected == pytest.approx([120] * 3, abs=2)


def test_kml_off_the_earth_becomes_a_notice(tmp_path):
    scenes.write(tmp_path, "local", formats=["kml"])
    assert not (tmp_path / "cracks.kml").exists()
    assert "No KML" in json.loads((tmp_path / "summary.json").read_bytes())["notices"][-1]


def test_names_that_are_not_valid_text_are_written(tmp_path):
    scenes.write(tmp_path / "a", name="a\1.tif", formats=["kml"])
    assert ElementTree.parse(tmp_path / "a" / "cracks.kml").findtext(".//{*}name") == "a?.tif"
    write_index(
        tmp_path, [IndexEntry(b"caf\xe9".decode(errors="surrogateescape"), error="damaged")]
    )
    assert read_csv(tmp_path / "index.csv")[0]["name"] == "caf?"


@pytest.mark.parametrize("name", ["a!b;c #1 [路]", "x.zip"])
def test_any_folder_name_is_written_into(tmp_path, name):
    scenes.write(tmp_path / name, formats=["shp"])
    assert {"cracks.gpkg", "cracks.shp"} <= {path.name for path in (tmp_path / name).iterdir()}


def test_a_comparison_is_written_into_any_folder(tmp_path):
    changes = scenes.write_comparison(tmp_path, output="a!/b;c")
    moved = (changes.folder / "changes.gpkg").rename(tmp_path / "changes.gpkg")
    written = pyogrio.read_dataframe(moved, "changes")
    assert written["change"].tolist() == changes.changes["change"].tolist()
    assert written.geom_equals(changes.changes.reset_index().geometry).all()


def test_formats_are_checked(monkeypatch):
    assert check_formats(["SHP", ".csv", "shp"]) == ("shp", "csv")
    with pytest.raises(UsageError, match="shp, dxf, csv, kml, parquet"):
        check_formats(["dwg"])
    with pytest.raises(UsageError, match=r"Write formats=\['dxf'\]"):
        check_formats("dxf")
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(GeocrackError, match=r"ezdxf.*geocrack\[formats\]"):
        check_formats(["dxf"])


def test_index_lists_failures_and_adds_nothing_up(tmp_path):
    summary = write_result(tmp_path / "-a", **scenes.layers(scenes.frame_of("utm")))
    entries = [
        IndexEntry("=1+1", "-a", summary, (-3.5, -40.0), None),
        IndexEntry("@bad.jpg", None, None, None, "\t+cut off"),
    ]
    write_index(tmp_path, entries)

    good, bad = read_csv(tmp_path / "index.csv")
    assert [good[key] for key in ("name", "folder", "cracks", "longitude")] == [
        "'=1+1",
        "'-a",
        "4",
        "-3.5",
    ]
    assert [bad[key] for key in ("status", "cracks", "error")] == ["failed", "", "'\t+cut off"]
    batch = json.loads((tmp_path / "summary.json").read_bytes())
    assert (batch["pictures"], batch["failed"]) == (2, 1)
    assert "totals" not in batch
