"""Folders as people keep them: several years of a site, and photogrammetry projects."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from affine import Affine
from PIL import ExifTags, Image
from support.scene import COLUMNS, ROWS, rgb, write
from support.slabs import UTM, draw

import geocrack
from geocrack.segmentation.jobs import plan

RNG = np.random.default_rng(0)
SLOPE = np.add.outer(np.linspace(0, 1, ROWS), np.linspace(0, 0.5, COLUMNS))
HEIGHTS = {
    "rough, high": np.float32(RNG.normal(100, 0.3, SLOPE.shape)),
    "rough, low": np.float32(RNG.normal(20, 0.3, SLOPE.shape)),
    "a ramp at sea level": np.float32(SLOPE * 0.6 + RNG.normal(0, 0.001, SLOPE.shape)),
    "a facade's relief": np.float32(RNG.normal(0, 0.01, SLOPE.shape)),
    "level": np.full(SLOPE.shape, 12.0),
    "whole centimetres": np.uint16(35_000 + 200 * SLOPE),
    "whole metres": np.int16(300 + 20 * SLOPE),
}


def ortho(path, values=None, *, left=0, top=0, shrink=1.0, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = rgb() if values is None else values
    if shrink != 1:
        values = cv2.resize(
            values, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA
        )
    place = UTM @ Affine.translation(left, top) @ Affine.scale(shrink)
    return write(path, values, transform=place, **profile)


def picture(path, side_px=256, make=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: make} if make else {})
    Image.fromarray(rgb()[:side_px, :side_px]).save(path, exif=exif)
    return path


def names(inputs, **options):
    return [[path.name for path in job.paths] for job in plan(inputs, **options)]


def with_new_crack():
    return cv2.line(rgb(), (40, 20), (160, 40), (60, 60, 60), 2)


LATER = {
    "only a new crack": lambda path: ortho(path, with_new_crack()),
    "another flight": lambda path: ortho(path, draw(5, [3], (ROWS, COLUMNS))[0], left=90.3),
    "coarser": lambda path: ortho(path, with_new_crack(), shrink=1.6),
    "a finer part": lambda path: ortho(path, with_new_crack()[:120, :200], shrink=0.5),
}


@pytest.mark.parametrize("later", LATER)
def test_two_surveys_of_one_site_are_two_results(later, tmp_path):
    ortho(tmp_path / "spring.tif")
    LATER[later](tmp_path / "autumn.tif")
    assert names(tmp_path) == [["autumn.tif"], ["spring.tif"]]


def test_years_stay_apart_though_nothing_changed(tmp_path):
    ortho(tmp_path / "site_20230514.tif")
    ortho(tmp_path / "site_2024.tif")
    assert len(plan(tmp_path)) == 2


def test_copies_of_one_survey_are_one_result(tmp_path):
    ortho(tmp_path / "full.tif")
    ortho(tmp_path / "small file.tif", compress="jpeg", photometric="ycbcr")
    ortho(tmp_path / "preview.tif", shrink=4)
    ortho(tmp_path / "deep.tif", rgb().astype(np.uint16) * 9)
    assert len(plan(tmp_path)) == 1


@pytest.mark.parametrize("pattern", ["{}/part {}.tif", "part {1} {0}.tif"])
def test_each_survey_keeps_its_own_tiles(pattern, tmp_path):
    surveys = {"first": (rgb(), [0, 150, 300]), "second": (rgb()[::-1], [0, 220, 330, COLUMNS])}
    for survey, (values, cuts) in surveys.items():
        for number, (left, right) in enumerate(pairwise(cuts)):
            ortho(tmp_path / pattern.format(survey, number), values[:, left:right], left=left)
    groups = [[str(path.relative_to(tmp_path)) for path in job.paths] for job in plan(tmp_path)]
    assert [["second" in name for name in group] for group in groups] == [[False] * 2, [True] * 3]


def test_flights_that_share_only_a_collar_are_one_result(tmp_path):
    below = np.tri(ROWS, COLUMNS, dtype=bool)
    ortho(tmp_path / "a.tif", mask=below)
    ortho(tmp_path / "b.tif", rgb()[::-1], mask=~below, left=0.5)
    assert len(plan(tmp_path)) == 1


@pytest.mark.parametrize("kind", HEIGHTS)
def test_heights_are_known_by_their_values(kind, tmp_path):
    path = ortho(tmp_path / "export.tif", HEIGHTS[kind])
    with pytest.raises(geocrack.GeocrackError, match=r"export\.tif: it is a surface model"):
        plan(path)
    assert names(path, bands="1") == [["export.tif"]]
    ortho(tmp_path / "site.tif")
    with plan(sorted(tmp_path.iterdir()))[0].open()[0] as image:
        assert image.notices == ["export.tif was left out, as it is a surface model."]


@pytest.mark.parametrize(("white", "dtype"), [(1, "f4"), (255, "f4"), (4095, "u2"), (9999, "i2")])
def test_deep_grey_imagery_is_no_surface_model(white, dtype, tmp_path):
    ortho(tmp_path / "grey.tif", (rgb()[..., 1] * (white / 255)).astype(dtype))
    assert names(tmp_path) == [["grey.tif"]]


def test_a_name_alone_does_not_make_a_surface_model(tmp_path):
    ortho(tmp_path / "dsm_ortho.tif")
    ortho(tmp_path / "dsm_coloured.tif", cv2.applyColorMap(np.uint8(SLOPE * 170), cv2.COLORMAP_JET))
    assert names(tmp_path) == [["dsm_ortho.tif"]]


def test_textures_and_web_tiles_are_left_out_wherever_they_lie(tmp_path):
    (tmp_path / "bridge.mtl").write_text("newmtl a\nmap_Kd maps/atlas 1.jpg\n")
    (tmp_path / "pier.fbx").write_bytes(b"Kaydara")
    refused = {
        picture(tmp_path / "maps/atlas 1.jpg", 200): "texture",
        picture(tmp_path / "pier1.png"): "texture",
        picture(tmp_path / "xyz/21/1101/700.png"): "web map tile",
    }
    kept = ["12/3/1.png", "crack.png", "pier.jpg"]
    for name in kept:
        picture(tmp_path / name, 200)
    assert [job.title for job in plan(tmp_path)] == kept
    for path, kind in refused.items():
        with pytest.raises(geocrack.GeocrackError, match=f"{kind}, not imagery"):
            plan(path)


PROJECTS = {
    "OpenDroneMap": ("odm_orthophoto/odm_orthophoto.tif", "opensfm/stats/overlap.png"),
    "Pix4D": ("3_dsm_ortho/2_mosaic/a_transparent_mosaic_group1.tif", "1_initial/report/ortho.png"),
    "DJI Terra": ("map/result.tif", "map/report/screennail.png"),
}


@pytest.mark.parametrize("program", PROJECTS)
def test_a_project_gives_its_orthomosaic_alone(program, tmp_path):
    mosaic, report = (tmp_path / "project" / name for name in PROJECTS[program])
    ortho(mosaic)
    ortho(mosaic.with_name("index.tif"), rgb()[::-1, :, 0])
    picture(report)
    picture(tmp_path / "project/images/DJI_1.jpg", make="DJI")
    picture(tmp_path / "close-up.png")
    assert names(tmp_path) == [["close-up.png"], [mosaic.name]]
    assert names(tmp_path / "project/images") == [["DJI_1.jpg"]]


def test_metashape_s_own_store_is_left_out(tmp_path):
    (tmp_path / "dam.psx").write_text("<document/>")
    ortho(tmp_path / "dam.files/0/0/orthomosaic/tile-0-0.tif", rgb()[::-1])
    (tmp_path / "dam.files/project.zip").write_bytes(b"PK")
    ortho(tmp_path / "dam.tif")
    assert names(tmp_path) == [["dam.tif"]]


def test_a_video_and_overlapping_photos_point_to_mosaic(shared, tmp_path):
    (tmp_path / "drive.MP4").write_bytes(b"\0\0\0\x18ftypmp42")
    for given in (tmp_path, tmp_path / "drive.MP4"):
        with pytest.raises(geocrack.GeocrackError, match=r"MP4: it is a video.*geocrack mosaic"):
            plan(given)
    [notice] = plan(shared / "samples/flight")[0].notices
    assert "geocrack mosaic" in notice
    assert not plan(shared / "samples/flight", gsd="0.1mm")[0].notices  # too small to meet
