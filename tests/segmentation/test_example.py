import json

import geopandas as gpd
import pytest
import rasterio
import shapely
from pyproj import Geod
from support.slabs import length_near

import geocrack
from geocrack.core.fields import LAYERS


@pytest.fixture(scope="module")
def truth(examples):
    return gpd.read_file(examples / "road_truth.geojson").to_crs(32632)


def test_the_example_is_small(examples):
    assert (examples / "road.tif").stat().st_size < 3_000_000


def test_the_folder_holds_the_contract_s_files_and_layers(road):
    files = {"cracks.gpkg", "cracks.geojson", "map.html", "summary.json", "mask.tif"}
    assert files <= {path.name for path in road.folder.iterdir()}
    assert list(road.folder.parent.iterdir()) == [road.folder]
    for name, layer in LAYERS.items():
        stored = gpd.read_file(road.folder / "cracks.gpkg", layer=name)
        assert list(stored.columns) == [*layer.fields, "geometry"]
        assert stored.crs == "EPSG:32632"
    summary = json.loads((road.folder / "summary.json").read_text("utf-8"))
    assert summary["totals"]["length_m"] == pytest.approx(road.cracks.length_m.sum())
    assert summary["pixel_mm"] == pytest.approx(4, rel=0.001)


def test_the_known_cracks_are_found_and_nothing_else(road, truth):
    found, drawn = road.cracks.geometry.array, truth.geometry.array
    assert length_near(drawn, found, 0.012) > 0.95 * drawn.length.sum()
    assert length_near(found, drawn, 0.012) > 0.97 * found.length.sum()


def test_each_single_crack_is_one_row_of_its_size(road, truth):
    for crack in truth[truth.kind.isin(["transverse", "longitudinal"])].itertuples():
        apart = shapely.hausdorff_distance(road.cracks.geometry.array, crack.geometry)
        row = road.cracks.iloc[apart.argmin()]
        assert row.length_m == pytest.approx(crack.length_m, rel=0.05)
        assert row.width_mean_mm == pytest.approx(crack.width_mean_mm, abs=row.width_error_mm)
        assert not row.sealed


def test_the_band_of_sealant_is_a_sealed_crack(road, truth):
    sealed = road.cracks[road.cracks.sealed]
    [band] = truth[truth.kind == "sealed"].itertuples()
    assert sealed.length_m.sum() == pytest.approx(band.length_m, rel=0.05)
    assert sealed.distance(band.geometry).max() < 0.01


def test_coverage_is_the_road_without_the_grass(road):
    left, top = 500_000, 5_300_000
    carriageway = shapely.box(left, top - 7.4, left + 16.38, top - 0.8)
    grass = shapely.box(left, top - 0.2, left + 16.38, top)
    seen = road.coverage.union_all()
    assert (seen & carriageway).area > 0.99 * carriageway.area
    assert (seen & grass).area < 0.05 * grass.area


def test_geojson_and_geopackage_lengths_agree(road):
    geod = Geod(ellps="WGS84")
    lines = gpd.read_file(road.folder / "cracks.geojson").geometry
    stored = gpd.read_file(road.folder / "cracks.gpkg", layer="cracks")
    assert [geod.geometry_length(line) for line in lines] == pytest.approx(
        stored.length_m.to_list(), rel=0.002
    )
    assert stored.length.sum() == pytest.approx(stored.length_m.sum(), rel=0.002)


def test_the_mask_lies_on_the_input_s_grid(road, examples, truth):
    middles = shapely.get_coordinates(truth.interpolate(0.5, normalized=True))
    with (
        rasterio.open(road.folder / "mask.tif") as mask,
        rasterio.open(examples / "road.tif") as road,
    ):
        assert (mask.shape, mask.transform, mask.crs) == (road.shape, road.transform, road.crs)
        assert sum(value > 0 for [value] in mask.sample(middles)) > 0.9 * len(middles)
        assert (mask.read(1) > 0).mean() < 0.02


def test_the_tile_size_changes_nothing(road, examples, tmp_path):
    other = geocrack.segment(examples / "road.tif", tmp_path / "out", tile=700)
    assert len(other.cracks) == len(road.cracks)
    assert other.cracks.length_m.sum() == pytest.approx(road.cracks.length_m.sum(), rel=0.001)
    assert other.coverage.area_m2[0] == pytest.approx(road.coverage.area_m2[0], rel=0.001)
