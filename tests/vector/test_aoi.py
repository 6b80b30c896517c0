"""--aoi, in the formats that people draw it in."""

import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pytest
import rasterio
import shapely
from geopandas import GeoDataFrame, GeoSeries
from PIL import Image
from support.scene import COLUMNS, CRS, ROWS, drawn, rgb, write
from support.slabs import PIXEL_M, UTM, command

import geocrack
from geocrack.segmentation.jobs import InputOptions, plan

AREA_PX = shapely.Polygon([(100, -50), (250, -50), (250, 250), (100, 250)])
AREA = shapely.affinity.affine_transform(AREA_PX, UTM.to_shapely())
TABLE = GeoDataFrame({"name": ["lane"]}, geometry=[AREA], crs=CRS)


def saved(path, crs=CRS, table=TABLE, **options):
    table.to_crs(crs).to_file(path, **options)
    return path


def zipped(path, inner, **options):
    inner = saved(path.with_name(inner), 4326, **options)
    with zipfile.ZipFile(path, "w") as archive:
        for part in list(path.parent.glob(f"{inner.stem}.*")):
            archive.write(part, part.name)
    return path


def second_layer(path):
    saved(path, table=TABLE.set_geometry(TABLE.centroid), layer="notes")
    return saved(path, 3857, layer="area")


def as_wkt(path):
    path.write_text(f'name;WKT\nlane;"{AREA.wkt}"\n')
    return path


def with_no_crs(path):
    """As QGIS 3.22 saves it."""
    with closing(sqlite3.connect(saved(path))) as database, database:
        for table in ("gpkg_contents", "gpkg_geometry_columns"):
            database.execute(f"UPDATE {table} SET srs_id = 0")
    return path


FORMS = {
    "GeoPackage with no CRS": lambda folder: with_no_crs(folder / "a.gpkg"),
    "GeoJSON": lambda folder: saved(folder / "a.geojson", 4326),
    "projected GeoJSON": lambda folder: saved(folder / "a.json", driver="GeoJSON"),
    "shapefile in feet": lambda folder: saved(folder / "a.shp", "+proj=utm +zone=33 +units=ft"),
    "GeoPackage": lambda folder: second_layer(folder / "Fläche [1].gpkg"),
    "KML": lambda folder: saved(folder / "a.kml", 4326, driver="KML"),
    "KMZ": lambda folder: zipped(folder / "a.kmz", "doc.kml", driver="KML"),
    "zipped shapefile": lambda folder: zipped(folder / "a.zip", "lane.shp"),
    "odd name": lambda folder: saved(folder / "a.gpkg").rename(folder / "lane!.gpkg"),
    "GML": lambda folder: saved(folder / "a.gml", 4326, driver="GML"),
    "DXF": lambda folder: saved(
        folder / "a.dxf", table=GeoDataFrame(geometry=TABLE.exterior), driver="DXF"
    ),
    "CSV": lambda folder: as_wkt(folder / "a.csv"),
    "GeoDataFrame": lambda folder: TABLE.to_crs(4326),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_format_and_crs_give_the_same_region(form, tmp_path):
    aoi = FORMS[form](tmp_path)
    with plan(write(tmp_path / "scene.tif", rgb()), InputOptions(aoi=aoi))[0].open()[0] as picture:
        assert picture.region.hausdorff_distance(shapely.box(100, 0, 250, 250)) < 0.1


def test_blocks_are_skipped_and_lines_and_coverage_clipped(segment, tmp_path):
    shares = []
    path = write(tmp_path / "scene.tif", rgb())
    result = segment(
        path, aoi=saved(tmp_path / "a.gpkg", 4326), tile=256, on_progress=shares.append
    )
    inside_m = shapely.length(shapely.intersection(drawn()[1][:2], AREA_PX)) * PIXEL_M
    assert result.cracks.length_m.to_list() == pytest.approx(inside_m, rel=0.03)
    assert result.coverage.area_m2.sum() == pytest.approx(150 * 250 * PIXEL_M**2, rel=0.002)
    assert result.stations.within(AREA.buffer(1e-6)).all()
    assert len(shares) == 1


def test_the_mask_is_clipped_too(segment, tmp_path):
    path = write(tmp_path / "scene.tif", rgb())
    masks = []
    for aoi in (None, TABLE):
        with rasterio.open(segment(path, aoi=aoi, mask=True).folder / "mask.tif") as file:
            masks.append(file.read(1) > 0)
    whole, clipped = masks
    inside = np.s_[:250, 100:250]
    assert (clipped[inside] == whole[inside]).all() and clipped.sum() == whole[inside].sum() > 0


def test_an_area_drawn_over_an_unplaced_photo(tmp_path):
    Image.fromarray(rgb()).save(tmp_path / "wall.png")
    drawn_in_qgis = GeoDataFrame(geometry=[shapely.box(10, -200, 110, -20)], crs=4326)
    with plan(tmp_path / "wall.png", InputOptions(aoi=drawn_in_qgis))[0].open()[0] as picture:
        assert picture.region.equals(shapely.box(10, 20, 110, 200))


def test_a_miss_gives_both_extents(tmp_path):
    far = TABLE.set_geometry(TABLE.translate(1000))
    path, aoi = write(tmp_path / "scene.tif", rgb()), saved(tmp_path / "far.shp", table=far)
    run = command("segment", path, "--aoi", aoi, "-o", tmp_path / "out")
    east, south = UTM @ (COLUMNS, ROWS)
    assert run.exit_code == 1 and not (tmp_path / "out").exists()
    assert "far.shp: it covers x 501000.20 to 501000.50" in run.stderr
    assert f"scene.tif, which covers x 500000.00 to {east:.2f}, y {south:.2f}" in run.stderr


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        ("", "no readable vector file"),
        ('{"type": "Polygon", "coordinates": [[[9, 47], [9', "no readable vector file"),
        ('{"type": "LineString", "coordinates": [[9, 47], [9, 48]]}', "no polygons"),
        ('{"type": "FeatureCollection", "features": []}', "no polygons"),
    ],
)
def test_a_bad_area_is_named(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "area.geojson").write_text(content)
    with pytest.raises(geocrack.GeocrackError, match=f"area.geojson.*{cause}"):
        plan(
            write(tmp_path / "a.tif", np.ones((9, 9), "u1")),
            InputOptions(aoi=tmp_path / "area.geojson"),
        )


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ('\0"POLYGON ((5 5, 8 5, 8 8, 5 5))"', "line 3 holds a NUL"),
        ('"POLYGON ((5 5, 8 5, 8 8, 5 5"', "begins 'POLYGON \\(\\(5 5"),
    ],
)
def test_a_damaged_row_of_a_csv_is_not_dropped(second, cause, tmp_path):
    (tmp_path / "area.csv").write_text(
        f'WKT,name\n"POLYGON ((0 0, 3 0, 3 3, 0 0))",a\n{second},b\n'
    )
    with pytest.raises(geocrack.GeocrackError, match=f"area.csv.*{cause}"):
        plan(
            write(tmp_path / "a.tif", np.ones((9, 9), "u1")),
            InputOptions(aoi=tmp_path / "area.csv"),
        )


def test_a_diagonal_area_gives_the_cracks_of_the_whole_scene_inside_it(segment, tmp_path):
    path = write(tmp_path / "scene.tif", np.tile(rgb(), (3, 3, 1))[:1024, :1024])
    lane = shapely.LineString([UTM @ (0, 0), UTM @ (1024, 1024)]).buffer(100 * PIXEL_M)
    whole, clipped = (segment(path, aoi=aoi) for aoi in (None, GeoSeries([lane], crs=CRS)))
    for layer, size in (("cracks", shapely.length), ("coverage", shapely.area)):
        inside = getattr(whole, layer).geometry.intersection(lane)
        found = getattr(clipped, layer).geometry
        assert size(found).sum() == pytest.approx(size(inside).sum(), rel=0.001) != 0
