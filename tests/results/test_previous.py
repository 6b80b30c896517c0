"""Next year's result keeps this year's numbers and review, wherever nothing has changed."""

import cv2
import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from affine import Affine
from support.slabs import UTM, draw, save

import geocrack
from geocrack.api.previous import PreviousResult

SHAPE = (900, 768)
WIDTHS_PX = (3, 4, 5, 4, 3, 4)
REJECTED, GAUGED, WIDENED, GROWN, MISSED, FIXED = range(6)
POTHOLES = [(100, 150), (600, 450)]


def trace(folder, rgb, lines, transform):
    folder.mkdir()
    mask = np.zeros(SHAPE, np.uint8)
    cv2.polylines(mask, [np.int32(line.coords) for line in lines], False, 255, 5)
    image = save(folder / "slab.tif", rgb, transform)
    return geocrack.trace(
        save(folder / "mask.tif", mask, transform), folder / "cracks", image=image
    )


def on_map(shape, transform=UTM):
    return shapely.affinity.affine_transform(shape, transform.to_shapely())


def with_potholes(rgb, centres):
    for centre in centres:
        cv2.circle(rgb, centre, 14, (60, 60, 60), -1)
    return rgb


@pytest.fixture(scope="module")
def years(tmp_path_factory):
    """Both results' cracks, by their place in `WIDTHS_PX`, the new areas, and the notices."""
    folder = tmp_path_factory.mktemp("years")
    rgb, lines = draw(5, WIDTHS_PX, SHAPE)
    half = shapely.ops.substring(lines[GROWN], 0, 0.6, normalized=True)
    old = trace(folder / "old", with_potholes(rgb.copy(), POTHOLES), [*lines[:GROWN], half], UTM)

    cracks = old.cracks.assign(review="accepted", severity="low")
    cracks.loc[REJECTED, ["review", "note"]] = "rejected", "a joint"
    cracks.loc[[GAUGED, WIDENED], "width_mean_mm"] = 7.5, 9.5
    drawn = {
        "crack_id": [20, 21],
        "type": "transverse",
        "sealed": False,
        "width_resolved": False,
        "edited": False,
    }
    shapes = [on_map(lines[each].simplify(2)) for each in (MISSED, FIXED)]
    cracks = pd.concat([cracks, geopandas.GeoDataFrame(drawn, geometry=shapes, crs=cracks.crs)])
    shapes = [on_map(shapely.Point(centre).buffer(18)) for centre in POTHOLES]
    areas = geopandas.GeoDataFrame({"type": ["pothole"] * 2}, geometry=shapes, crs=cracks.crs)
    for name, table in {"cracks": cracks, "areas": areas}.items():
        pyogrio.write_dataframe(table, old.folder / "cracks.gpkg", name)

    # Dimmer, and placed 9 cm off. One crack is new, one wider and one mended. A hole is filled.
    later = rgb.copy()
    cv2.polylines(later, [np.int32(lines[WIDENED].coords)], False, (50, 50, 50), 9)
    later[750:] = draw(6, [], SHAPE)[0][750:]
    later[430:470, 580:620] = later[760:800, 580:620]
    fresh = shapely.LineString([(100, 8), (400, 14)])
    cv2.polylines(later, [np.int32(fresh.coords)], False, (50, 50, 50), 3)
    later = 0.8 * with_potholes(later, POTHOLES[:1])
    later = np.uint8(later + np.random.default_rng(0).normal(0, 2, later.shape))
    shifted = Affine.translation(0.08, -0.04) @ UTM
    new = trace(folder / "new", later, [fresh, *lines[:MISSED]], shifted)
    notices = []
    carried = PreviousResult(old.folder).carry_into(new, notices.append)
    return carried, notices


def test_cracks_keep_their_numbers_and_a_new_one_gets_an_unused_number(years):
    result, _ = years
    assert result.cracks["crack_id"].tolist() == [22, 1, 2, 3, 4, 20]
    stations = result.stations.sjoin_nearest(result.cracks[["crack_id", "geometry"]])
    assert (stations["crack_id_left"] == stations["crack_id_right"]).all()


def test_only_what_changed_waits_for_review(years):
    cracks = years[0].cracks.set_index("crack_id")
    assert cracks.index[cracks["review"] == "unreviewed"].tolist() == [22, 1 + WIDENED, 1 + GROWN]
    assert cracks.loc[1 + REJECTED, ["review", "note"]].tolist() == ["rejected", "a joint"]
    assert cracks.loc[1 + GAUGED, ["width_mean_mm", "severity"]].tolist() == [7.5, "low"]
    assert cracks.loc[1 + WIDENED, "width_mean_mm"] == pytest.approx(21, abs=3)
    assert cracks.loc[[1 + WIDENED, 1 + GROWN], "severity"].isna().all()
    assert years[0].summary["totals"]["cracks"] == 5


def test_what_was_drawn_is_carried_only_where_the_imagery_agrees(years):
    result, notices = years
    missed = result.cracks.iloc[-1]
    assert missed["type"] == "transverse"
    bound_px = missed["width_error_mm"] / result.summary["pixel_mm"]
    assert abs(missed["width_mean_px"] - WIDTHS_PX[MISSED]) < min(bound_px, 1)
    [pothole] = result.areas.geometry
    expected = on_map(shapely.Point(POTHOLES[0]), Affine.translation(0.08, -0.04) @ UTM)
    assert pothole.centroid.distance(expected) < 0.006
    assert notices[-1].endswith("crack 21, area 2 (pothole).")
