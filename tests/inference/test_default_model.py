"""What the default model must find and must leave, on drawings that share no code with its own."""

import cv2
import numpy as np
import pytest
import shapely
from support.slabs import draw, in_pixels, length_near, save

import geocrack
from geocrack.core.pixels import to_srgb

SHAPE = (384, 640)


def surface(rng, grain):
    stones = cv2.GaussianBlur(rng.normal(0, 1, SHAPE), (0, 0), 1)
    return 0.25 * np.exp(stones / stones.std() * grain)


def band(rng, width_px, sway_px=20, zigzag_px=1.0):
    x = np.arange(-12, SHAPE[1] + 12, 4.0)
    y = SHAPE[0] / 2 + sway_px * np.sin(x / 50) + np.cumsum(rng.normal(0, zigzag_px, len(x)))
    fine = np.zeros((SHAPE[0] * 4, SHAPE[1] * 4), np.uint8)
    cv2.polylines(fine, [np.int32(np.c_[x, y] * 4)], False, 255, round(width_px * 4))
    share = cv2.resize(fine, SHAPE[::-1], interpolation=cv2.INTER_AREA) / 255
    return share, shapely.LineString(np.c_[x, y]) & shapely.box(0, 0, *SHAPE[::-1])


def segmented(light, tmp_path):
    light = cv2.GaussianBlur(np.dstack([light] * 3) if light.ndim == 2 else light, (0, 0), 0.7)
    return geocrack.segment(save(tmp_path / "scene.tif", to_srgb(light)), tmp_path / "out")


@pytest.mark.parametrize(
    ("width_px", "floor", "grain", "zigzag_px"),
    [
        pytest.param(0.75, 0.15, 0.04, 1, id="hairline"),
        pytest.param(3, 0.12, 0.04, 0, id="meandering"),
        pytest.param(3, 0.3, 0.3, 1.5, id="in coarse asphalt"),
        pytest.param(12, 0.1, 0.08, 1, id="wide"),
        pytest.param(50, 0.08, 0.2, 2, id="very wide"),
        pytest.param(3, 2.5, 0.06, 1.2, id="white with calcite"),
    ],
)
def test_open_cracks_are_found(tmp_path, width_px, floor, grain, zigzag_px):
    rng = np.random.default_rng(1)
    share, line = band(rng, width_px, zigzag_px=zigzag_px)
    cracks = segmented(surface(rng, grain) * (1 - share * (1 - floor)), tmp_path).cracks
    assert length_near([line], in_pixels(cracks), 3 + width_px / 6) > 0.85 * line.length
    assert cracks.length_px.sum() < 1.1 * line.length and not cracks.sealed.any()


@pytest.mark.parametrize("width_px", [2, 4, 8])
def test_a_line_ends_where_its_crack_does(tmp_path, width_px):
    rgb, [line] = draw(1, [width_px])
    [found] = in_pixels(geocrack.segment(save(tmp_path / "a.tif", rgb), tmp_path / "out").cracks)
    assert found.bounds[::2] == pytest.approx(line.bounds[::2], abs=5)


def test_a_band_of_sealant_is_one_sealed_crack(tmp_path):
    rng = np.random.default_rng(2)
    share, line = band(rng, 24, zigzag_px=0.5)
    cracks = segmented(surface(rng, 0.25) * (1 - share) + 0.06 * share, tmp_path).cracks
    assert cracks.sealed.to_list() == [True]
    assert cracks.length_px.sum() == pytest.approx(line.length, rel=0.1)


def test_joints_markings_and_shadows_are_no_cracks(tmp_path):
    light = surface(np.random.default_rng(3), 0.15)
    light[:, 100:104] *= 0.15
    light[60:84] = 0.75
    rows, columns = np.indices(SHAPE)
    light *= 1 - 0.7 * cv2.GaussianBlur((columns - rows * 0.6 > 350) * 1.0, (0, 0), 2)
    assert segmented(light, tmp_path).cracks.empty


def test_a_forest_has_no_cracks_and_a_crown_is_not_surveyed_ground(tmp_path, shared):
    result = geocrack.segment(shared / "samples/rasters/rgb_18mm.tif", tmp_path / "out")
    totals = result.summary["totals"]
    assert totals["length_px"] / totals["megapixels"] <= 100
    a, b, c, d, e, f = result.summary["sources"][0]["transform"]
    crown = shapely.affinity.affine_transform(shapely.box(300, 200, 560, 500), [a, b, d, e, c, f])
    assert result.coverage.intersection(crown).area.sum() < 0.05 * crown.area


def test_a_wide_crack_is_found_among_stones_as_large_as_itself(tmp_path):
    rng = np.random.default_rng(4)
    stones = cv2.GaussianBlur(rng.normal(0, 1, SHAPE), (0, 0), 5)
    share, line = band(rng, 16, zigzag_px=3)
    light = surface(rng, 0.2) * np.exp(stones / stones.std() * 0.5) * (1 - 0.75 * share)
    cracks = segmented(light, tmp_path).cracks
    assert length_near([line], in_pixels(cracks), 8) > 0.8 * line.length
    assert cracks.length_px.sum() < 1.1 * line.length


def van(light, rng):
    light[110:290, 120:520] = 0.55
    light[125:275, 430:470] = 0.03  # the windscreen
    light[290:310, 130:530] *= 0.3  # its shadow


def steel_roof(light, rng):
    light[60:330, 80:560] = 0.45 + 0.12 * np.sin(np.arange(480) / 2.5)


def snow(light, rng):
    heaps = cv2.GaussianBlur(rng.normal(0, 1, (270, 480)), (0, 0), 14)
    light[60:330, 80:560] = 0.8 + 0.03 * heaps / heaps.std()


def block_paving(light, rng):
    rows, columns = np.indices(SHAPE)
    light[(rows % 40 < 3) | ((columns + rows // 40 * 40) % 80 < 3)] *= 0.3


def smear(light, rng):
    light[:] = cv2.blur(light, (25, 1))


@pytest.mark.parametrize("cover", [van, steel_roof, snow, block_paving, smear])
def test_what_hides_the_pavement_is_neither_cracked_nor_surveyed(tmp_path, cover):
    rng = np.random.default_rng(5)
    light = surface(rng, 0.15) * np.exp(rng.normal(0, 0.25, SHAPE))
    cover(light, rng)
    result = segmented(light, tmp_path)
    middle = shapely.box(160, 140, 420, 260)
    assert result.cracks.empty
    assert (
        shapely.area(shapely.intersection(in_pixels(result.coverage), middle)).sum()
        < 0.2 * middle.area
    )
