"""Vector files as agencies publish them: zipped, drawn in CAD, or in another encoding."""

import json
import zipfile

import pytest
import shapely
from geopandas import GeoDataFrame

from geocrack import GeocrackError
from geocrack.geo.plane import GroundPlane
from geocrack.vector.aoi import read_aoi
from geocrack.vector.overlays import read_unit_polygons
from geocrack.vector.paths import pyogrio_path
from geocrack.vector.read import read_layers

BAY = shapely.box(500_000, 5_300_000, 500_010, 5_300_005)
BAYS = GeoDataFrame({"name": ["Süd"]}, geometry=[BAY], crs=32633)
PLANE = GroundPlane.around(shapely.get_coordinates(BAY), BAYS.crs)


def units(path):
    """The ids, their whole area, and the notices."""
    table, notices = read_unit_polygons(path, PLANE, None)
    return table["unit_id"].tolist(), round(table.area.sum()), " ".join(notices)


def zipped(folder, separator="/"):
    """All of `folder`, with the litter that macOS and data portals add."""
    archive = folder.with_suffix(".zip")
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as target:
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            name = path.relative_to(folder)
            target.writestr(separator.join(name.parts), path.read_bytes())
            target.writestr(f"__MACOSX/{name.parent.as_posix()}/._{name.name}", b"\0\5\26\7")
        target.writestr("metadata.json", '{"title": "Bays"}')
        target.writestr("metadata.xml", '<MD xmlns:gml="http://www.opengis.net/gml"/>')
        target.writestr("codes.csv", "code,meaning\n1,asphalt\n")
    return archive


@pytest.mark.parametrize("suffix", ["shp", "gpkg", "geojson", "gml", "gdb", "kml", "fgb"])
@pytest.mark.parametrize("separator", ["/", "\\"])
def test_any_format_in_nested_folders_of_a_zip(tmp_path, suffix, separator):
    inner = tmp_path / "download" / "Bays 2024" / "data"
    inner.mkdir(parents=True)
    BAYS.to_file(inner / f"bays.{suffix}", driver="OpenFileGDB" if suffix == "gdb" else None)
    archive = zipped(tmp_path / "download", separator)
    assert units(archive) == (["Süd"], 50, "")
    assert read_aoi(archive).area.area > 0


def test_a_zip_in_a_zip(tmp_path):
    (tmp_path / "outer" / "inner").mkdir(parents=True)
    BAYS.to_file(tmp_path / "outer" / "inner" / "bays.gpkg")
    zipped(tmp_path / "outer" / "inner")
    (tmp_path / "outer" / "inner" / "bays.gpkg").unlink()
    assert units(zipped(tmp_path / "outer")) == (["Süd"], 50, "")


def test_several_datasets_in_a_zip(tmp_path):
    for year in ("2023", "2024"):
        (tmp_path / "all" / year).mkdir(parents=True)
    BAYS.set_geometry(BAYS.centroid).to_file(tmp_path / "all" / "signs.shp")
    BAYS.to_file(tmp_path / "all" / "2023" / "bays.shp")
    assert units(zipped(tmp_path / "all"))[0] == ["Süd"]

    BAYS.assign(name="Nord").to_file(tmp_path / "all" / "2024" / "bays.shp")
    archive = zipped(tmp_path / "all")
    with pytest.raises(GeocrackError, match=r"several layers.*layername=2023/bays\.shp/bays"):
        units(archive)
    assert units(f"{archive}|layername=2023/bays.shp/bays")[0] == ["Süd"]
    assert units(f"{archive}|layername=2024/bays.shp")[0] == ["Nord"]


def test_a_drawing_with_several_layers_needs_a_choice(tmp_path):
    outlines = [BAY.exterior, BAY.buffer(50).envelope.exterior]
    path = tmp_path / "plan.dxf"
    GeoDataFrame({"Layer": ["BAYS", "FRAME"]}, geometry=outlines, crs=32633).to_file(path)
    for read in (units, read_aoi):
        with pytest.raises(GeocrackError, match=r"several layers of polygons \(BAYS, FRAME\)"):
            read(path)
    assert units(f"{path}|layername=bays")[1] == 50
    assert read_aoi(f"{path}|layername=BAYS").area.equals(BAY)


@pytest.mark.parametrize(
    ("name", "codec", "cpg", "is_read", "is_in_doubt"),
    [
        ("Hauptstraße", "utf-8", None, True, False),
        ("人民路", "utf-8", "GBK", True, False),
        ("Улица", "utf-8", "1252", True, False),
        ("一路", "gbk", "GBK", True, False),  # whose bytes are also valid UTF-8
        ("Улица", "cp1251", "ANSI 1251", True, False),
        ("Rue de l\u2019Église", "cp1252", "1252", True, False),
        ("Café", "cp1252", None, True, True),
        ("Hauptstraße", "cp1252", "UTF-8", True, True),
        ("人民路", "gbk", None, False, True),
        ("Улица", "cp1251", "1252", False, True),
        ("Hauptstraße", "cp1252", "1251", False, True),
    ],
)
def test_a_name_is_right_or_its_encoding_is_doubted(
    tmp_path, name, codec, cpg, is_read, is_in_doubt
):
    path = tmp_path / "bays.shp"
    encoded = name.encode(codec)
    BAYS.assign(name="Q" * len(encoded)).to_file(path)
    table = path.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace(b"Q" * len(encoded), encoded))
    path.with_suffix(".cpg").unlink()
    if cpg:
        path.with_suffix(".cpg").write_text(cpg, encoding="ascii")
    ids, _, notices = units(path)
    assert (ids == [name]) == is_read
    assert ("encoding" in notices and "bays.cpg" in notices) == is_in_doubt


@pytest.mark.parametrize("suffix", ["geojson", "csv"])
def test_text_that_is_not_utf8_matters_only_in_names(tmp_path, suffix):
    path = tmp_path / f"bays.{suffix}"
    text = BAYS.to_json(ensure_ascii=False) if suffix == "geojson" else f'name,WKT\nSüd,"{BAY}"'
    path.write_text(text, encoding="cp1252")
    assert read_aoi(path).area.equals(BAY)
    with pytest.raises(GeocrackError, match=r"encoding.*UTF-8"):
        units(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_csv_with_a_title_and_a_long_polygon(tmp_path, encoding):
    path = tmp_path / "bays.csv"
    path.write_text(f"Bays, May 2024\n\nName;WKT\nSüd;{BAY.segmentize(0.003)}\n", encoding=encoding)
    assert units(path)[:2] == (["Süd"], 50)


def test_a_blank_id_does_not_lose_the_others():
    bays = [BAY, shapely.affinity.translate(BAY, 10), shapely.affinity.translate(BAY, 20)]
    table = GeoDataFrame({"name": ["A", " ", "C"]}, geometry=bays, crs=32633)
    assert units(table)[0] == ["A", "Unnamed 2", "C"]


def test_only_a_linked_crs_is_refused(tmp_path):
    path = tmp_path / "a" / "bays.geojson"
    path.parent.mkdir()
    content = json.loads(BAYS.assign(type="Link Road").to_json(drop_id=True))
    path.write_text(json.dumps(content), encoding="utf-8")
    assert units(path)[:2] == (["Süd"], 50)

    content["crs"] = {"Type": "link", "properties": {"href": "bays.crs"}}
    path.write_text(json.dumps(content), encoding="utf-8")
    for given in (path, zipped(path.parent)):
        with pytest.raises(GeocrackError, match="kept elsewhere"):
            units(given)


def test_a_vrt_in_a_zip_is_not_followed_under_any_name(tmp_path):
    BAYS.to_file(tmp_path / "other.gpkg")
    with zipfile.ZipFile(tmp_path / "bays.zip", "w") as archive:
        source = f"<SrcDataSource>{tmp_path / 'other.gpkg'}</SrcDataSource>"
        layer = f'<OGRVRTLayer name="other">{source}</OGRVRTLayer>'
        archive.writestr("bays.gml", f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>")
    with pytest.raises(GeocrackError, match=r"bays\.gml: it refers to data that is kept elsewhere"):
        read_layers(tmp_path / "bays.zip")


def test_the_home_folder_and_odd_names(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "a!b").mkdir()
    with pyogrio_path(tmp_path / "a!b" / "bays.shp") as path:
        BAYS.to_file(path)
    for part in list((tmp_path / "a!b").iterdir()):
        part.rename(part.with_stem("bays;2!"))
    assert units("~/a!b/bays;2!.shp|layername=bays;2!") == (["Süd"], 50, "")
