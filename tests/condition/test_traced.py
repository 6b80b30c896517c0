"""From a drawn mask, through `trace`, to the hand calculation. `pytest -s` prints the figures."""

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from condition.sites import GROUND, Course, quantities, second_case

import geocrack

PIXEL_M = 0.005


def draw(path, cracks, bounds):
    west, south, east, north = bounds
    mask = np.zeros((int((north - south) / PIXEL_M), int((east - west) / PIXEL_M)), np.uint8)
    for row in cracks:
        xy = (shapely.get_coordinates(row["geometry"]) - (west, north)) / (PIXEL_M, -PIXEL_M)
        thickness = max(round(row["width_mean_mm"] / 1000 / PIXEL_M), 1)
        cv2.polylines(mask, [np.int32(16 * (xy - 0.5))], False, 255, thickness, shift=4)
    grid = {"crs": GROUND, "transform": Affine(PIXEL_M, 0, west, 0, -PIXEL_M, north), "tiled": True}
    with rasterio.open(path, "w", "GTiff", *mask.shape[::-1], 1, dtype="uint8", **grid) as file:
        file.write(mask, 1)
    return path


@pytest.mark.parametrize(("heading_deg", "radius_m"), [(25, None), (-20, 45)])
def test_the_second_worked_case(tmp_path, heading_deg, radius_m):
    road = Course(230 / 7, heading_deg, radius_m)
    mask = draw(
        tmp_path / "mask.tif", second_case(road), road.area(0, road.length_m, -3.6, 3.6).bounds
    )
    result = geocrack.trace(mask, tmp_path / "result")
    found = road.survey(result, interval="50m")

    measured = quantities(found)
    print(
        measured,
        found.units["pci"][0],
        found.units["crack_length_m"][0],
        result.cracks.length.sum(),
    )
    assert measured.pop("alligator") == pytest.approx(4.6, rel=0.05)
    assert measured == pytest.approx({"longitudinal": 45, "transverse": 30}, rel=0.01)
    assert found.units["pci"][0] == pytest.approx(61.9, abs=0.5)
    pieces = road.survey(result.folder, interval="4m").units["crack_length_m"]
    assert pieces.sum() == pytest.approx(result.summary["totals"]["length_m"], rel=1e-5)
