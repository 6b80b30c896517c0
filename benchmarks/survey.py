"""Time `geocrack survey` on a winding road with ten cracks a metre.

python benchmarks/survey.py [--km 100] [--in-nets 0.016] [--keep FOLDER]
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np
import pyogrio
import shapely
from geopandas import GeoDataFrame

from geocrack.core.fields import FORMAT_VERSION

CRS = "EPSG:32632"
VERTICES = 8
NET = np.r_[np.arange(11) * 0.25, np.arange(5) * 0.25j], np.array([1j] * 11 + [2.5] * 5)
"""Where each crack of a net starts, and how far it runs."""


def on_road(along_m, offset_m):
    """Bends every few hundred metres, heading north-east."""
    sway_m, slope = 40 * np.sin(along_m / 150), 40 / 150 * np.cos(along_m / 150)
    normal = (slope - 1j) / np.hypot(1, slope)
    z = (along_m + 1j * sway_m + offset_m * normal) * np.exp(0.7j) + (450_000 + 5_300_000j)
    return np.stack([z.real, z.imag], axis=-1)


def nets(rng, count, length_m):
    """They take turns among the four wheel paths. Each crack runs 5 to 30 cm past both ends."""
    paths_m = np.array([-2.625, 0.875, -0.875, 2.625])[np.arange(count) % 4]
    corners = np.linspace(10, length_m - 10, count) + 1j * (paths_m - 0.5)
    start, span = (corners[:, None] + NET[0]).ravel(), np.tile(NET[1], count)
    before, after = rng.uniform(0.05, 0.3, (2, len(span))) * span / abs(span)
    return start - before, before + span + after


def write_result(folder: Path, length_m: float, in_nets: float) -> None:
    """A share of the cracks lie in ragged nets of 16. The rest, of 0.2 to 1.2 m, lie at random."""
    rng, count = np.random.default_rng(0), int(10 * length_m)
    start = rng.uniform(0, length_m, count) + 1j * rng.uniform(-3.4, 3.4, count)
    span = rng.uniform(0.2, 1.2, count) * np.exp(1j * rng.uniform(0, 2 * np.pi, count))
    net_count = int(in_nets * count / 16)
    start[: 16 * net_count], span[: 16 * net_count] = nets(rng, net_count, length_m)
    order = np.argsort(start.real)
    z = start[order, None] + span[order, None] * np.linspace(0, 1, VERTICES)
    z += rng.normal(0, 0.005, z.shape) * (1 + 1j)
    xy = on_road(z.real, z.imag)
    lines, ids, width_mm = (
        shapely.linestrings(xy),
        np.arange(count) + 1,
        rng.lognormal(1.7, 0.6, count),
    )
    length_each_m = shapely.length(lines)
    cracks = {"crack_id": ids, "network_id": ids, "source": "road", "length_m": length_each_m}
    cracks |= dict.fromkeys(("length_px", "width_mean_px", "orientation_deg", "confidence"), 1.0)
    cracks |= {"width_mean_mm": width_mm, "width_max_mm": 1.3 * width_mm, "width_error_mm": 1.0}
    cracks |= {"width_resolved": True, "sealed": rng.random(count) < 0.05, "review": "unreviewed"}
    stations = {"crack_id": np.repeat(ids, 3), "width_mm": np.repeat(width_mm, 3)}
    stations["along_m"] = np.outer(length_each_m, np.array([1, 3, 5]) / 7).ravel()
    points = shapely.line_interpolate_point(np.repeat(lines, 3), stations["along_m"])

    along_m = np.arange(0, length_m + 1, 0.5)
    verges = [
        on_road(along_m, side * rng.uniform(3.4, 4.4, len(along_m)))[::side] for side in (1, -1)
    ]
    layers = {
        "cracks": GeoDataFrame(cracks, geometry=lines),
        "stations": GeoDataFrame(stations, geometry=points),
        "coverage": GeoDataFrame(
            {"source": ["road"]}, geometry=[shapely.Polygon(np.vstack(verges))]
        ),
    }
    for name, layer in layers.items():
        pyogrio.write_dataframe(
            layer.set_crs(CRS), folder / "cracks.gpkg", name, SPATIAL_INDEX="NO"
        )
    centre = shapely.LineString(on_road(along_m[::10], 0))
    GeoDataFrame(geometry=[centre], crs=CRS).to_file(folder / "centre.gpkg")
    summary = {"format_version": FORMAT_VERSION, "name": "road", "sources": [{"name": "road"}]}
    (folder / "summary.json").write_text(
        json.dumps(summary | {"pixel_mm": 2, "smallest_width_mm": 2, "notices": []})
    )


@click.command()
@click.option("--km", default=100.0)
@click.option("--in-nets", default=0.016, help="The share of the cracks that lie in nets.")
@click.option("--keep", type=Path, help="Write the result here, or use the one that is here.")
def main(km: float, in_nets: float, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        if not (folder / "summary.json").exists():
            folder.mkdir(exist_ok=True)
            with ProcessPoolExecutor(1) as pool:  # or the survey would inherit its peak memory
                pool.submit(write_result, folder, 1000 * km, in_nets).result()
        command = [sys.executable, "-m", "geocrack", "survey", folder, "--standard", "astm-d6433"]
        command += ["--road", folder / "centre.gpkg", "--width", "7m", "--overwrite"]
        _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        raise SystemExit("The survey failed.")
    print(f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1e6:.2f} GB at most")


if __name__ == "__main__":
    main()
