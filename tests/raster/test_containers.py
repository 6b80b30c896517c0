"""Images in zips, GeoPackages, HEIC and AVIF files, and on the later pages of a TIFF."""

import json
import zipfile

import numpy as np
import pytest
import rasterio.shutil
import shapely
from geopandas import GeoSeries
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational
from support.scene import COLUMNS, ROWS, assert_same, rgb, write

import geocrack
from geocrack.raster import read_header
from geocrack.segmentation.jobs import plan


def pixels(job):
    with job.open()[0] as image:
        return image.read(image.box).rgb


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, file in files.items():
            archive.write(file, name)
    return path


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site"


def test_a_zipped_mosaic_is_named_by_its_zip(plain, segment, tmp_path):
    ortho = write(tmp_path / "ortho.tif", rgb())
    inner = zipped(tmp_path / "inner.zip", {"map/ortho.tif": ortho})
    result = segment(zipped(tmp_path / "download.zip", {"inner.zip": inner}))
    assert_same(result.cracks, plain)
    [source] = result.summary["sources"]
    assert source["name"] == "download.zip/inner.zip/map/ortho.tif"
    assert "geocrack-" not in json.dumps(source["paths"])


def test_a_zip_beside_its_content_is_not_read_again(folder, tmp_path):
    Image.fromarray(rgb()).save(folder / "wall.png")
    Image.fromarray(rgb()[::-1]).save(tmp_path / "other.png")
    zipped(folder / "backup.zip", {"wall.png": folder / "wall.png"})
    zipped(folder / "later.zip", {"wall.png": tmp_path / "other.png"})
    assert [job.title for job in plan(folder)] == ["later.zip/wall.png", "wall.png"]


def test_zips_that_hold_no_image(folder):
    (folder / "cut.zip").write_bytes(b"PK\3\4 and no more")
    with pytest.raises(geocrack.GeocrackError, match=r"cut\.zip: it is cut off"):
        plan(folder / "cut.zip")[0].open()
    with pytest.raises(geocrack.GeocrackError, match=r"notes\.zip: it holds no images"):
        plan(zipped(folder / "notes.zip", {"notes.txt": folder / "cut.zip"}))


def test_each_raster_of_a_geopackage_is_read_and_its_vectors_are_not(folder, tmp_path):
    scenes = {"NORTH": rgb(), "NORTH AGAIN": rgb()[::-1]}
    for table, values in scenes.items():
        options = {"raster_table": table, "append_subdataset": "yes", "tile_format": "png"}
        source = write(tmp_path / "a.tif", values)
        rasterio.shutil.copy(source, folder / "orthos.gpkg", driver="GPKG", **options)
    GeoSeries([shapely.Point(0, 0)], crs=4326).to_file(folder / "roads.gpkg")
    jobs = plan(folder)
    assert [job.title for job in jobs] == [f"orthos.gpkg, table {table}" for table in scenes]
    assert all(map(np.array_equal, map(pixels, jobs), scenes.values()))


def test_every_page_of_a_tiff_is_read_but_no_reduced_copy(folder):
    pages = [rgb(), rgb()[::-1], rgb()[:, ::-1][: ROWS // 2, : COLUMNS // 2]]
    first, *others = map(Image.fromarray, pages)
    first.save(folder / "scan.tif", save_all=True, append_images=[first.reduce(2), *others])
    jobs = plan(folder / "scan.tif")
    assert [job.name for job in jobs] == ["scan_page1", "scan_page3", "scan_page4"]
    assert all(map(np.array_equal, map(pixels, jobs), pages))


def test_overviews_and_masks_are_no_pages(folder):
    path = write(folder / "a.tif", rgb(), mask=np.ones((ROWS, COLUMNS), bool), tiled=True)
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2, 4])
    assert [job.title for job in plan(folder)] == ["a.tif"]


def test_an_avif_photo_has_the_pixels_and_tags_of_its_jpeg(folder):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Apple"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLength] = IFDRational(57, 10)
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (46, 30, 0), 3: "W", 4: (91, 15, 0)})
    xmp = b'<x:xmpmeta drone-dji:GimbalPitchDegree="-90"></x:xmpmeta>'
    for name in ("a.avif", "b.jpg"):
        Image.fromarray(rgb()).save(
            folder / name, exif=exif.tobytes(), xmp=xmp, quality=90, speed=9
        )
    camera = read_header(folder / "a.avif").camera
    assert camera == read_header(folder / "b.jpg").camera
    assert (camera.focal_mm, camera.position, camera.pitch_deg) == (5.7, (-91.25, 46.5), -90)
    with plan(folder / "a.avif", gsd="2mm")[0].open()[0] as image:
        assert image.position == camera.position and image.notices == []
    assert np.abs(pixels(plan(folder)[0]) - rgb().astype(int)).mean() < 3

    (folder / "a.avif").write_bytes((folder / "a.avif").read_bytes()[:-3000])
    with pytest.raises(geocrack.GeocrackError, match=r"a\.avif: it is cut off or damaged"):
        pixels(plan(folder)[0])


def test_photos_of_one_name_are_told_apart_in_the_index(folder, segment):
    for side in ("north", "south"):
        (folder / side).mkdir()
        Image.fromarray(rgb()[:64]).save(folder / side / "IMG_1.jpg")
    for inputs in (folder, [folder / "north", folder / "south"], sorted(folder.rglob("*.jpg"))):
        assert [job.title for job in plan(inputs)] == ["north/IMG_1.jpg", "south/IMG_1.jpg"]
    batch = segment([folder / "north", folder / "south"])
    for index in ("index.csv", "index.html"):
        text = (batch.folder / index).read_text(encoding="utf-8")
        assert "north/IMG_1.jpg" in text and "south/IMG_1.jpg" in text


def test_a_mosaic_s_tags_reach_its_description(folder):
    with rasterio.open(write(folder / "a.tif", rgb()), "r+") as dataset:
        dataset.update_tags(
            GEOCRACK_SCALE_SOURCE="--camera-height",
            GEOCRACK_SCALE_ERROR="0.05",
            GEOCRACK_RESOLUTION_PX="2.5",
            GEOCRACK_CENTRE_LINE="LINESTRING (0 0, 3 4)",
            GEOCRACK_STRIP_WIDTH_M="nan",
        )
    with plan(folder)[0].open()[0] as image:
        assert image.notices == ["Its scale (±5%) comes from --camera-height."]
        assert (image.frame.scale_error, image.resolution_px) == (0.05, 2.5)
        assert (image.centre_line, image.strip_width_m) == ("LINESTRING (0 0, 3 4)", None)
    with plan(folder, gsd="3mm")[0].open()[0] as image:
        assert image.frame.scale_source == "--gsd"


@pytest.mark.parametrize(
    ("tags", "acquired"),
    [
        ({"ACQUISITION_DATE": "2024-05-14"}, "2024-05-14T00:00:00"),
        ({"EXIF_DateTimeOriginal": "2016:06:23 16:31:59"}, "2016-06-23T16:31:59"),
        ({"EXIF_DateTimeOriginal": "0000:00:00 00:00:00"}, None),
        ({"TIFFTAG_SOFTWARE": "ODM 3.5.4"}, "2023-04-01T09:30:00"),
        ({"TIFFTAG_SOFTWARE": "an editor"}, None),
    ],
)
def test_the_date_is_that_of_the_flight_and_not_of_an_export(tags, acquired, folder):
    with rasterio.open(write(folder / "a.tif", rgb()), "r+") as dataset:
        dataset.update_tags(TIFFTAG_DATETIME="2023:04:01 09:30:00+00:00", **tags)
    with plan(folder)[0].open()[0] as image:
        assert image.acquired == acquired
