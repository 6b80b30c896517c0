"""The accuracy and speed of `geocrack mosaic`.

    python benchmarks/mosaic.py flight FOLDER     a rendered flight over known cracks
    python benchmarks/mosaic.py drive FOLDER      a rendered drive, with a 1 Hz GPX track
    python benchmarks/mosaic.py scaling FOLDER    20, 200 and 1,000 small photos
    python benchmarks/mosaic.py real FOLDER       the sample flight, and pycolmap's defaults on it

Rendered pictures are kept in FOLDER and used again. `real` needs GEOCRACK_DATA.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import shapely
from affine import Affine

import geocrack

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from mosaicking import rendered
from support.slabs import save

_COLMAP_DEFAULTS = """
import sys, pycolmap
photos, folder = sys.argv[1:]
pycolmap.logging.minloglevel = 2
pycolmap.extract_features(folder + "/default.db", photos)
pycolmap.match_exhaustive(folder + "/default.db")
pycolmap.incremental_mapping(folder + "/default.db", photos, folder)
"""


_TIMER = """
import resource, subprocess, sys, time
start_s = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
wall_s, used = time.perf_counter() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN)
cpu_s, peak_mb = used.ru_utime + used.ru_stime, used.ru_maxrss / 1000
print(f"  {wall_s:.1f} s, {cpu_s:.1f} CPU s, {peak_mb:.0f} MB", file=sys.stderr)
"""
"""A small process in between, since a child's peak memory starts at its parent's."""


def timed(*arguments):
    """Run Python, print its time and peak memory, and return its output."""
    command = [sys.executable, "-c", _TIMER, sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def run_mosaic(*arguments):
    found = json.loads(timed("-m", "geocrack", "mosaic", *arguments, "--overwrite", "--json", "-q"))
    first = found["mosaics"][0]
    print(
        f"  files: {len(found['mosaics'])}, pictures: {first['pictures']}, "
        f"pixel: {first['pixel_mm']:.1f} mm, scale: ±{first['scale_error']:.1%}, "
        f"masked: {first['masked_share']:.1%}"
    )
    return first


def compare_cracks(folder, site, mosaic, within_m):
    """Segment a mosaic and the true orthomosaic, and match each known crack in both."""
    share = site.pixel_m * 1000 / mosaic["pixel_mm"]
    true_rgb = cv2.resize(site.rgb, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
    save(folder / "true.tif", true_rgb, site.transform @ Affine.scale(1 / share), rendered.CRS)
    rows = []
    for name, path in (("true", folder / "true.tif"), ("mosaic", mosaic["path"])):
        cracks = geocrack.segment(path, folder / f"{name}_cracks", overwrite=True).cracks
        middles = shapely.centroid(site.cracks)
        apart_m = shapely.distance(cracks.geometry.centroid.to_numpy()[:, None], middles)
        nearest = cracks.iloc[apart_m.argmin(axis=0)]
        print(
            f"  {name}: {len(cracks)} cracks for {len(middles)}, "
            f"{(apart_m.min(axis=0) < within_m).sum()} matched, "
            f"length {cracks.length_m.sum() / shapely.length(site.cracks).sum() - 1:+.1%}, "
            f"worst place {apart_m.min(axis=0).max():.2f} m"
        )
        rows.append(nearest.width_mean_mm.to_numpy() / mosaic["pixel_mm"])
    gaps_px = rows[1] - rows[0]
    print(
        f"  widths against the true one's: {gaps_px.mean():+.2f} px, worst {abs(gaps_px).max():.2f}"
    )


def flight(folder):
    """Three strips from 12 m, over ground that slopes by 3% and rolls by 15 cm."""
    site = rendered.cracked((4, 6), 900, 0.005, (5, 8, 12))
    site.height = lambda x, y: 0.03 * x + 0.15 * np.sin(x / 4) * np.cos(y / 5)
    camera = rendered.Camera((1600, 1200), 1200, distortion=0.16, samples=2)
    centres = [(x, y, 12) for y in (4, 9, 14) for x in np.linspace(3, 24, 7)]
    if not (folder / "flight").exists():
        rendered.fly(folder / "flight", site, camera, centres)
    compare_cracks(folder, site, run_mosaic(folder / "flight", "-o", folder / "flight.tif"), 1)


def drive(folder):
    """Twelve seconds of 1080p from 1.6 m, with a bonnet, a bend and a stop."""
    site = rendered.cracked((1, 20), 800, 0.004, (6, 9, 12), margin_px=(400, 1800))
    clock_s = np.linspace(-3, 15, 1801)
    speeds = 8 * np.clip(np.abs(clock_s - 6) / 2 - 0.25, 0, 1)
    distances_m = np.cumsum(speeds) / 100 - 24

    def place_at(time_s):
        east = np.interp(time_s, clock_s, distances_m)
        return np.array([east, 3.2 + 0.5 * np.sin(east / 8), 1.6])

    if not (folder / "drive.mp4").exists():
        camera = rendered.Camera((1920, 1080), 1300, distortion=0.12)
        frames = rendered.drive_frames(
            site, camera, place_at, np.arange(360) / 30, pitch_deg=20, has_bonnet=True
        )
        rendered.save_video(folder / "drive.mp4", frames, 30)
    track = rendered.save_gpx(folder / "drive.gpx", place_at, range(-2, 15), error_m=1.0)
    options = "--track", track, "--camera-height", "1.6m", "-o", folder / "drive.tif"
    compare_cracks(folder, site, run_mosaic(folder / "drive.mp4", *options), 1.5)


def scaling(folder, counts=(20, 200, 1000)):
    """Square blocks of 640 x 480 px photos that overlap by 70% and 55%."""
    camera = rendered.Camera((640, 480), 500, distortion=0.1)
    for count in map(int, counts):
        strips = round((count / 1.25) ** 0.5)
        centres = [
            (5 + 2.9 * (n // -(-count // strips)), 4 + 1.45 * (n % -(-count // strips)), 5)
            for n in range(count)
        ]
        if not (folder / str(count)).exists():
            east_m, north_m, _ = np.max(centres, axis=0) + 5
            site = rendered.Site(
                rendered.stained(0, (int(north_m * 100), int(east_m * 100))), 0.01, []
            )
            rendered.fly(folder / str(count), site, camera, centres, gps_error_m=0.1)
        print(f"{count} photos")
        run_mosaic(folder / str(count), "-o", folder / f"{count}.tif")


def real(folder):
    photos = Path(os.environ["GEOCRACK_DATA"], "samples", "flight")
    print("geocrack mosaic")
    run_mosaic(photos, "-o", folder / "real.tif")
    print("pycolmap's defaults, poses only")
    (folder / "default.db").unlink(missing_ok=True)
    timed("-c", _COLMAP_DEFAULTS, photos, folder)


if __name__ == "__main__":
    name, folder, *counts = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    benchmark = {"flight": flight, "drive": drive, "scaling": scaling, "real": real}[name]
    benchmark(Path(folder), *([counts] if counts else []))
