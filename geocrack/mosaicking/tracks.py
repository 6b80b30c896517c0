"""GPS tracks: GPX, DJI's subtitles, CSV, and the stream inside a GoPro's video."""

import re
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
from defusedxml import DefusedXmlException, ElementTree

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Floats
from geocrack.core.text import read_text
from geocrack.core.units import NUMBER
from geocrack.mosaicking.video import Video
from geocrack.vector.table import numbers, read_typed_table

LARGEST_MB = 200
_COLUMNS = {
    "lon": r"(gps_?)?(lon|lng|long|longitude)(_deg(rees)?|_dd)?",
    "lat": r"(gps_?)?(lat|latitude)(_deg(rees)?|_dd)?",
    "altitude": r"(gps_?)?(alt|altitude|ele|elevation|height)(_m)?",
    "time": r"(gps_?|utc_?)?(time|t|timestamp|date_?time|seconds|utc)(_s|_sec|_seconds|_utc)?",
    "date": r"(gps_?|utc_?)?date",
    "name": r"(file|photo|image|source_?file)(_?name)?|name|label",
}
_DEGREES = r"\s*([-+]?\d+\.\d+)"
_CUE = re.compile(r"(\d+):(\d\d):(\d\d[,.]\d+)\s*-->")
_NAMED_FIX = re.compile(rf"latitude\s*:{_DEGREES}.*?longt?itude\s*:{_DEGREES}", re.S | re.I)
_LISTED_FIX = re.compile(rf"GPS\s*\({_DEGREES}\s*,{_DEGREES}\s*,\s*[-\d.]+(M?)")
_CLOCK_FROM_S = 1e9
"""A time after this, which is in 2001, is a date. A smaller one counts from the first picture."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Track:
    """Positions, each with a time or the name of a photo."""

    path: Path
    fixes: Floats
    """(n, 3) longitudes, latitudes and altitudes, of which the last may be NaN."""
    times_s: Floats
    names: list[str] | None = None

    @property
    def has_dates(self) -> bool:
        """Whether times count from 1970, and not from the first picture."""
        return bool(self.times_s[0] > _CLOCK_FROM_S)


def read_track(path: Path) -> Track:
    """Read a GPX, SRT or CSV file. Fixes come in the order of time, without void ones."""
    reader = {".gpx": _gpx, ".srt": _srt, ".csv": _csv, ".txt": _csv}.get(path.suffix.lower())
    if reader is None:
        raise GeocrackError(path, "it is not a kind of track", "Give a .gpx, .srt or .csv file")
    if not path.is_file():
        raise GeocrackError(path, "there is no such file", "Check the path")
    if path.stat().st_size > LARGEST_MB * 10**6:
        raise GeocrackError(path, f"it is over {LARGEST_MB} MB", "Cut it to the time of the survey")
    track = _tidied(path, reader(path))
    if track is None:
        remedy = "Give a track whose points have a latitude, a longitude and a time"
        raise GeocrackError(path, "it holds fewer than two usable positions", remedy)
    return track


def own_track(video: Video) -> Track | None:
    """Return the track inside a GoPro's video, or in the subtitles that a drone saved beside it."""
    for subtitles in (video.path.with_suffix(".SRT"), video.path.with_suffix(".srt")):
        if subtitles.is_file() and (track := _tidied(subtitles, _srt(subtitles))):
            return track
    rows = []
    for start_s, duration_s, packet in video.data_packets("GoPro MET"):
        fixes = list(_gpmf_fixes(packet))
        rows += [(start_s + duration_s * n / len(fixes), *fix) for n, fix in enumerate(fixes)]
    return _tidied(video.path, pd.DataFrame(rows, columns=["time", "lat", "lon"], dtype=float))


def _tidied(path: Path, table: pd.DataFrame) -> Track | None:
    key = "name" if "name" in table else "time"
    table = table.reindex(columns=list(_COLUMNS)).dropna(subset=["lon", "lat", key])
    table = table[(table["lon"] != 0) | (table["lat"] != 0)]  # what a receiver with no fix writes
    if (table["lon"].abs() > 180).any() or (table["lat"].abs() > 90).any():
        cause = "its positions are not latitudes and longitudes"
        raise GeocrackError(path, cause, "Give them in degrees, and check which column is which")
    table = table.drop_duplicates(key).sort_values("time")
    if len(table) < 2:
        return None
    return Track(
        path=path,
        fixes=table[["lon", "lat", "altitude"]].to_numpy(float),
        times_s=table["time"].to_numpy(float),
        names=table["name"].tolist() if key == "name" else None,
    )


def _gpx(path: Path) -> pd.DataFrame:
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip(b" \t\r\n"))
    except (ParseError, DefusedXmlException, OSError) as error:
        raise GeocrackError(path, f"it is not sound GPX ({error})", "Export it again") from error
    rows = [
        (point.get("lon"), point.get("lat"), point.findtext("{*}ele"), point.findtext("{*}time"))
        for point in root.iterfind(".//{*}trkpt")
    ]
    table = pd.DataFrame(rows, columns=["lon", "lat", "altitude", "time"], dtype=object)
    times = pd.to_datetime(table.pop("time"), utc=True, format="ISO8601", errors="coerce")
    return table.apply(pd.to_numeric, errors="coerce").assign(time=_since_1970_s(times))


def _srt(path: Path) -> pd.DataFrame:
    parts = _CUE.split(read_text(path))[1:]
    rows = []
    for hours, minutes, seconds, text in zip(*(parts[n::4] for n in range(4)), strict=True):
        time_s = 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
        if named := _NAMED_FIX.search(text):
            rows.append((time_s, float(named[1]), float(named[2])))
        elif listed := _LISTED_FIX.search(text):
            # Most models put the longitude first. Those that end with a height in M do not.
            first, second = float(listed[1]), float(listed[2])
            is_latitude_first = abs(second) > 90 or (bool(listed[3]) and abs(first) <= 90)
            rows.append((time_s, first, second) if is_latitude_first else (time_s, second, first))
    table = pd.DataFrame(rows, columns=["time", "lat", "lon"], dtype=float)
    return table[table[["lat", "lon"]].diff().ne(0).any(axis=1)]  # each frame repeats the last fix


def _csv(path: Path) -> pd.DataFrame:
    def roles(names: list[str]) -> dict[str, str]:
        return {
            r: x for r, pattern in _COLUMNS.items() for x in names[::-1] if re.fullmatch(pattern, x)
        }

    def is_header(names: list[str]) -> bool:
        found = roles(names).keys()
        return {"lon", "lat"} <= found and bool({"time", "name"} & found)

    cells = read_typed_table(path, is_header, "time,latitude,longitude", LARGEST_MB)
    cells = cells.loc[:, ~cells.columns.duplicated()]
    text = {role: cells[name] for role, name in roles(list(cells.columns)).items()}
    table = pd.DataFrame(
        {x: numbers(text[x], str(path)) for x in ("lon", "lat", "altitude") if x in text}
    )
    if "name" in text and ("time" not in text or text["name"].str.contains(r"\.\w{3,4}$").all()):
        return table.assign(name=text["name"].str.replace(r".*[/\\]", "", regex=True))
    if "date" in text:
        return table.assign(time=_dates_s(path, text["date"] + " " + text["time"]))
    return table.assign(time=_times_s(path, text["time"]))


def _times_s(path: Path, cells: pd.Series) -> pd.Series:
    """Dates, or seconds from the first picture, or seconds or milliseconds since 1970."""
    if cells.str.fullmatch(f"({NUMBER})?").all():
        times = numbers(cells, str(path))
        return times / 1000 if times.max() > 1000 * _CLOCK_FROM_S else times
    if cells.str.fullmatch(r"[\d:.,]*").all():
        cause = "its times have no date"
        raise GeocrackError(path, cause, "Add a column of dates, or give seconds from the start")
    return _dates_s(path, cells)


def _dates_s(path: Path, cells: pd.Series) -> pd.Series:
    cells = cells.str.strip().str.replace(r"^(\d{4})[:/.](\d+)[:/.]", r"\1-\2-", regex=True)
    orders = (False,) if cells.str.match(r"\d{4}|$").all() else (False, True)
    with warnings.catch_warnings(action="ignore"):
        readings = [
            pd.to_datetime(cells, utc=True, format="mixed", dayfirst=order, errors="coerce")
            for order in orders
        ]
    remedy = "Write times as 2026-03-04T10:15:00Z"
    if (unread := cells[readings[0].isna() & (cells != "")]).size:
        raise GeocrackError(path, f"line {unread.index[0]}: {unread.iloc[0]!r} is no time", remedy)
    if not readings[0].equals(readings[-1]):
        raise GeocrackError(path, "its dates could have the day or the month first", remedy)
    return _since_1970_s(readings[0])


def _since_1970_s(times: pd.Series) -> pd.Series:
    return (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def _gpmf_fixes(block: bytes) -> Iterator[tuple[float, float]]:
    """Latitudes and longitudes in GoPro's nested blocks of key, type, size, count and content."""
    divisor = 1e7
    has_fix = True
    start = 0
    while start + 8 <= len(block):
        key, _, size, count = struct.unpack_from(">4scBH", block, start)
        content = block[start + 8 : start + 8 + size * count]
        start += 8 + -(-size * count // 4) * 4
        if key in (b"DEVC", b"STRM"):
            yield from _gpmf_fixes(content)
        elif key == b"SCAL" and size == 4:
            divisor = int.from_bytes(content[:4]) or divisor
        elif key == b"GPSF":
            has_fix = int.from_bytes(content) >= 2
        elif key in (b"GPS5", b"GPS9") and size >= 8 and has_fix:
            for offset in range(0, len(content) - size + 1, size):
                sample = content[offset : offset + size]
                if key == b"GPS5" or int.from_bytes(sample[-2:]) >= 2:  # GPS9 ends with its fix
                    latitude, longitude = struct.unpack_from(">ii", sample)
                    yield latitude / divisor, longitude / divisor
