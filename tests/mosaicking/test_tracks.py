"""Tracks as receivers, drones and spreadsheets write them."""

import numpy as np
import pytest
from pyproj import Geod

from geocrack import GeocrackError
from geocrack.mosaicking.tracks import own_track, read_track
from geocrack.mosaicking.video import Video

NOON_S = 1_777_896_000
"""2026-05-04 12:00 UTC."""
CUES = "1\n00:00:00,000 --> 00:00:01,000\n{}\n\n2\n00:00:01,500 --> 00:00:02,000\n{}\n"
GPX = """<gpx><trk><trkseg>
<trkpt lat="47.2" lon="9.4"><time>2026-05-04T14:00:01.5+02:00</time></trkpt>
<trkpt lat="47.1" lon="9.3"><time>2026-05-04T12:00:00Z</time></trkpt>
</trkseg></trk></gpx>"""


@pytest.mark.parametrize(
    ("name", "text", "start_s"),
    [
        (
            "a.gpx",
            GPX,
            NOON_S,
        ),
        (
            "a.SRT",
            CUES.format(
                "[latitude: 47.1] [longitude: 9.3]", "[latitude : 47.2] [longtitude : 9.4]"
            ),
            0,
        ),
        ("a.srt", CUES.format("HOME(1.0,2.0) GPS(9.3,47.1,18)", "GPS (9.4, 47.2, 18)"), 0),
        ("a.srt", CUES.format("GPS(47.1,9.3,0.0M)", "GPS(47.2,9.4,0.0M)"), 0),
        ("a.csv", "My drive\nTime (s);Latitude;Longitude\n0;47,1;9,3\n1;0;0\n1,5;47,2;9,4\n", 0),
        ("a.csv", f"lon,lat,timestamp\n9.3,47.1,{NOON_S}000\n9.4,47.2,{NOON_S + 1}500\n", NOON_S),
        (
            "a.csv",
            "Date,Time,Lat,Lng\n2026/05/04,12:00:00,47.1,9.3\n2026/05/04,12:00:01.5,47.2,9.4\n",
            NOON_S,
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_spelling_gives_the_same_track(tmp_path, name, text, start_s, encoding):
    (tmp_path / name).write_text(text, encoding=encoding)

    track = read_track(tmp_path / name)

    assert track.fixes[:, :2].tolist() == [[9.3, 47.1], [9.4, 47.2]]
    assert track.times_s.tolist() == [start_s, start_s + 1.5]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.csv",
            "time,lat,lon\n04/05/2026 12:00,47,9\n04/05/2026 12:01,48,9\n",
            "day or the month",
        ),
        ("a.csv", "time,lat,lon\n12:00:00,47,9\n12:00:01,48,9\n", "no date"),
        ("a.csv", "time,lat,lon\n0,5300000,500000\n1,5300001,500000\n", "not latitudes"),
        ("a.csv", "x,y\n1,2\n", "names the columns"),
        ("a.gpx", "<gpx><trkpt", "not sound GPX"),
        ("a.gpx", "<gpx/>", "fewer than two"),
        ("a.srt", CUES.format("Hello", "there"), "fewer than two"),
        ("a.kml", "", "not a kind of track"),
    ],
)
def test_doubtful_track_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(GeocrackError, match=message):
        read_track(tmp_path / name)


def test_gopro_holds_its_own_track(shared):
    track = own_track(Video.open(shared / "samples/videos/max-heromode.mp4"))

    assert track.fixes[0, :2] == pytest.approx((-117.3273, 33.1268), abs=1e-4)  # its location tag
    speed = Geod(ellps="WGS84").line_length(*track.fixes[:, :2].T) / np.ptp(track.times_s)
    assert speed == pytest.approx(1.25, abs=0.15)  # the receiver's own figure, in metres a second
