"""Videos and stills from a vehicle, rendered over a known road."""

from datetime import timedelta

import geopandas
import numpy as np
import pytest
import shapely
from mosaicking import rendered

import geocrack

CAMERA = rendered.Camera((448, 252), 280, distortion=0.1)
ROAD = rendered.Site(rendered.stained(4, (500, 2000)), 0.012, [])


def place_at(time_s):
    """Six metres a second along a bend, with a stop of one second."""
    east = 1 + 6 * (time_s - np.clip(time_s - 1.5, 0, 1))
    return np.array([east, 3 + 0.3 * np.sin(east / 5), 1.5])


def errors(mosaic):
    offset_m, matrix = ROAD.offset_m(*rendered.read(mosaic.path)[:3])
    return np.abs(offset_m).max(), np.abs(np.linalg.svd(matrix, compute_uv=False) - 1).max()


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    times_s = np.arange(41) / 10
    frames = rendered.drive_frames(ROAD, CAMERA, place_at, times_s, pitch_deg=25, has_bonnet=True)
    return rendered.save_video(tmp_path_factory.mktemp("drive") / "drive.mp4", frames, 10)


def test_drive_with_a_stop_and_a_bonnet_is_placed_by_its_track(tmp_path, video):
    track = rendered.save_gpx(tmp_path / "track.gpx", place_at, range(-1, 6), error_m=0.15)

    [mosaic] = geocrack.mosaic(
        video, tmp_path / "road.tif", track=track, camera_height="1.5m"
    ).mosaics

    offset_m, stretch = errors(mosaic)
    assert offset_m < 0.4
    assert stretch < min(0.04, mosaic.scale_error)
    assert mosaic.pictures < 34  # none from the stop
    rgb, _, _, tags = rendered.read(mosaic.path)
    assert not (
        (rgb[..., 2] > 2 * rgb[..., 0].astype(int)) & (rgb[..., 2] > 60)
    ).any()  # the bonnet
    [line] = geopandas.read_file(mosaic.centre_line).geometry
    truth = shapely.LineString([place_at(t)[:2] + rendered.ORIGIN for t in np.arange(0, 5, 0.1)])
    assert truth.buffer(0.7).contains(line)
    assert line.coords[0][0] < line.coords[-1][0] - 17
    assert shapely.from_wkt(tags["GEOCRACK_CENTRE_LINE"]).length == pytest.approx(line.length, 0.01)


def test_stills_looking_down_make_a_local_strip(tmp_path):
    times_s = np.arange(8) / 12
    frames = rendered.drive_frames(
        ROAD, CAMERA, lambda t: place_at(t) + np.array([2, 0, 1]), times_s, pitch_deg=85
    )
    for number, rgb in enumerate(frames):
        CAMERA.save(tmp_path / f"still_{number + 7}.jpg", rgb)

    [mosaic] = geocrack.mosaic(
        tmp_path, tmp_path / "road.tif", camera_height="2.5m", field_of_view=77.3
    ).mosaics

    assert (mosaic.kind, mosaic.crs) == ("strip", None)
    assert errors(mosaic)[1] < min(0.05, mosaic.scale_error)
    assert mosaic.length_m == pytest.approx(3.5 + 1.9, abs=0.4)  # the way, and one picture's length


def test_track_from_another_time_is_refused_with_the_likely_offset(tmp_path, video):
    start = rendered.START + timedelta(hours=2)
    track = rendered.save_gpx(tmp_path / "track.gpx", place_at, range(5), 0, start)
    with pytest.raises(geocrack.GeocrackError, match=r"another time.*--time-offset.*7200"):
        geocrack.mosaic(video, tmp_path / "road.tif", track=track)


def test_camera_that_stands_still_is_refused(tmp_path):
    video = rendered.save_video(tmp_path / "still.mp4", [ROAD.rgb[:240, :400].copy()] * 5, 10)
    with pytest.raises(geocrack.GeocrackError, match="does not move"):
        geocrack.mosaic(video, tmp_path / "road.tif")


@pytest.mark.parametrize("content", [b"", b"ffconcat version 1.0\nfile drive.mp4\n"])
def test_file_that_is_no_video_is_refused(video, content):
    video.with_name("list.mp4").write_bytes(content)
    with pytest.raises(geocrack.GeocrackError, match="not a video"):
        geocrack.mosaic(video.with_name("list.mp4"), video.with_name("road.tif"))
