"""Flights, walls and drives rendered over a known surface, for tests and benchmarks.

The camera here shares no code with geocrack's own. A site's x runs east and its y north, from the
bottom left corner of its texture.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product

import av
import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import IFDRational
from pyproj import Transformer
from scipy.spatial.transform import Rotation
from support.slabs import draw

CRS = "EPSG:32632"
ORIGIN = np.array([500_000.0, 5_300_000.0])
START = datetime(2026, 5, 4, 9, 30, tzinfo=UTC)
_TO_DEGREES = Transformer.from_crs(CRS, 4326, always_xy=True).transform
_SKY = (150, 180, 220)


def level(x, y):
    return 0 * x


@dataclass
class Site:
    rgb: np.ndarray
    pixel_m: float
    cracks: list
    """Their centre lines, in `CRS`."""
    height: Callable = level

    @property
    def transform(self):
        top = ORIGIN[1] + len(self.rgb) * self.pixel_m
        return Affine(self.pixel_m, 0, ORIGIN[0], 0, -self.pixel_m, top)

    def offset_m(self, rgb, valid, transform):
        """How far east and north a mosaic's middle lies from where it should, and its scale."""
        sift = cv2.SIFT_create(1500)
        found = [sift.detectAndCompute(rgb, valid), sift.detectAndCompute(self.rgb, None)]
        matches = cv2.BFMatcher(crossCheck=True).match(found[0][1], found[1][1])
        own = np.array([transform @ np.add(found[0][0][x.queryIdx].pt, 0.5) for x in matches])
        true = np.array([self.transform @ np.add(found[1][0][x.trainIdx].pt, 0.5) for x in matches])
        own, true = (own - own.mean(axis=0), own), (true - ORIGIN, true)
        matrix, is_inlier = cv2.estimateAffine2D(
            true[0], own[0], ransacReprojThreshold=6 * self.pixel_m
        )
        is_inlier = is_inlier.ravel() > 0
        assert is_inlier.sum() > 30
        return (own[1] - true[1])[is_inlier].mean(axis=0), matrix[:, :2]


def stained(seed, shape):
    """Concrete with blotches of every size, which is quick to make and has no cracks."""
    rng = np.random.default_rng(seed)
    grey = np.full(shape, 140, np.float32)
    for size_px, depth in ((3, 7), (7, 8), (18, 7), (60, 6)):
        noise = rng.standard_normal((shape[0] // size_px + 2, shape[1] // size_px + 2), np.float32)
        grey += depth * cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)
    return cv2.cvtColor(cv2.convertScaleAbs(grey), cv2.COLOR_GRAY2RGB)


def cracked(slabs, slab_px, pixel_m, widths_px, margin_px=(0, 0)):
    """A site of (rows, columns) slabs with one crack each, which run east and north in turn."""
    site = Site(
        stained(0, tuple(np.multiply(slabs, slab_px) + np.multiply(margin_px, 2))), pixel_m, []
    )
    for number, (row, column) in enumerate(product(*map(range, slabs))):
        width_px = widths_px[number % len(widths_px)]
        rgb, [line] = draw(number, [width_px], (slab_px, slab_px))
        xy = np.array(line.coords)
        if (row + column) % 2:
            rgb, xy = rgb.transpose(1, 0, 2), xy[:, ::-1]
        top, left = np.multiply((row, column), slab_px) + margin_px
        part = site.rgb[top : top + slab_px, left : left + slab_px]
        part[:] = np.clip(part * (rgb / np.median(rgb)), 0, 255)
        x, y = np.add(xy, (left, top)).T
        site.cracks.append(shapely.LineString(np.column_stack(site.transform @ (x, y))))
    return site


@dataclass
class Camera:
    size: tuple[int, int]
    focal_px: float
    distortion: float = 0.0
    """A corner's ray is this much farther out than its pixel."""
    samples: int = 1

    def shoot(self, site, centre, pitch_deg=90, heading_deg=0, roll_deg=0, exposure=1.0):
        """A pitch of 90 looks straight down, and a heading of 90 has east at the top."""
        columns, rows = np.multiply(self.size, self.samples)
        x, y = np.meshgrid(
            *((np.arange(-1, n // 4 + 1) + 0.5) * 4 - n / 2 for n in (columns, rows))
        )
        bulge = 1 + self.distortion * (x**2 + y**2) / ((columns / 2) ** 2 + (rows / 2) ** 2)
        focal = np.full_like(x, self.focal_px * self.samples)
        turn = Rotation.from_euler("xyz", (-pitch_deg, roll_deg, -heading_deg), degrees=True)
        rays = np.dstack([x * bulge, focal, -y * bulge]) @ turn.as_matrix().T
        rays /= np.maximum(-rays[..., 2:], 1e-3)
        east, north = centre[0] + 0 * x, centre[1] + 0 * x
        for _ in range(1 if site.height is level else 5):
            drop = centre[2] - site.height(east, north)
            east, north = centre[0] + rays[..., 0] * drop, centre[1] + rays[..., 1] * drop
        places = np.dstack([east / site.pixel_m, len(site.rgb) - north / site.pixel_m]) - 0.5
        places = cv2.resize(places.astype(np.float32), None, fx=4, fy=4)[4:-4, 4:-4]
        rgb = cv2.remap(site.rgb, places, None, cv2.INTER_LINEAR, borderValue=_SKY)
        rgb = cv2.resize(rgb, self.size, interpolation=cv2.INTER_AREA)
        return cv2.convertScaleAbs(rgb, alpha=exposure)

    def save(self, path, rgb, position=None, pitch_deg=None, time_s=None, has_focal=True):
        """Write a JPEG with a camera's tags. `position` is in the site's metres."""
        exif = Image.Exif()
        tags = exif.get_ifd(ExifTags.IFD.Exif)
        if has_focal:
            tags[ExifTags.Base.FocalLengthIn35mmFilm] = round(
                self.focal_px * 43.27 / np.hypot(*self.size)
            )
        if time_s is not None:
            taken = START + timedelta(seconds=time_s)
            tags[ExifTags.Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
            tags[ExifTags.Base.SubsecTimeOriginal] = f"{taken:%f}"[:3]
        if position is not None:
            lon, lat = (
                (int(x), int(x * 60) % 60, IFDRational(round(x * 3600 % 60 * 1e5), 10**5))
                for x in degrees(position)
            )
            altitude = IFDRational(round(1000 * (200 + position[2])), 1000)
            exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: lat, 3: "E", 4: lon, 6: altitude})
        xmp = "" if pitch_deg is None else f'<x drone-dji:GimbalPitchDegree="{-pitch_deg}"/>'
        Image.fromarray(rgb).save(path, exif=exif, xmp=xmp.encode(), quality=93)


def degrees(position):
    return _TO_DEGREES(*(ORIGIN + position[:2]))


def fly(folder, site, camera, centres, *, gps_error_m=0.3, pitch_deg=90, has_gimbal=True):
    """Photos from `centres`, with a wobbling gimbal, changing exposure and imperfect GPS."""
    rng = np.random.default_rng(1)
    folder.mkdir(parents=True, exist_ok=True)
    for number, centre in enumerate(np.array(centres, float)):
        wobble = rng.normal((pitch_deg, 0, 0), (0.7, 2, 0.7))
        rgb = camera.shoot(site, centre, *wobble, exposure=rng.uniform(0.85, 1.15))
        position = None if gps_error_m is None else centre + rng.normal(0, gps_error_m, 3)
        tagged_pitch = pitch_deg if has_gimbal else None
        camera.save(folder / f"IMG_{number}.JPG", rgb, position, tagged_pitch, 2 * number)
    return folder


def drive_frames(site, camera, place_at, times_s, *, pitch_deg, has_bonnet=False):
    """Frames from a camera that pitches as it follows `place_at`, a function of time."""
    rng = np.random.default_rng(2)
    heading_deg = 90
    for time_s in times_s:
        east, north, _ = place_at(time_s + 0.05) - place_at(time_s - 0.05)
        heading_deg = np.degrees(np.arctan2(east, north)) if east or north else heading_deg
        sway = min(np.hypot(east, north) * 10, 1) * np.sin(np.array([7, 4]) * time_s)
        rgb = camera.shoot(site, place_at(time_s), pitch_deg + sway[0], heading_deg, 0.4 * sway[1])
        if has_bonnet:
            columns, rows = camera.size
            cv2.ellipse(
                rgb, ((columns / 2, rows), (1.3 * columns, 0.3 * rows), 0), (40, 50, 110), -1
            )
        yield cv2.add(rgb, rng.integers(0, 3, rgb.shape, np.uint8))


def save_video(path, frames, rate, start=START):
    with av.open(str(path), "w") as file:
        if start:
            file.metadata["creation_time"] = f"{start:%Y-%m-%dT%H:%M:%S}Z"
        stream = file.add_stream("libx264", rate, {"crf": "18", "preset": "ultrafast"})
        for number, rgb in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width, _ = rgb.shape
            file.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        file.mux(stream.encode())
    return path


def save_gpx(path, place_at, times_s, error_m, start=START):
    rng = np.random.default_rng(3)
    points = []
    for time_s in times_s:
        lon, lat = degrees(place_at(time_s) + rng.normal(0, error_m, 3))
        time = f"{start + timedelta(seconds=float(time_s)):%Y-%m-%dT%H:%M:%S}Z"
        points.append(f'<trkpt lat="{lat:.8f}" lon="{lon:.8f}"><time>{time}</time></trkpt>')
    track = f"<trk><trkseg>{''.join(points)}</trkseg></trk>"
    path.write_text(f'<gpx xmlns="http://www.topografix.com/GPX/1/1">{track}</gpx>')
    return path


def read(path):
    """A mosaic's colours, its mask, its transform and its tags."""
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as file:
        return np.dstack(file.read()[:3]), file.read(4), file.transform, file.tags()
