"""How much `geocrack compare` calls changed between drone photos taken seconds apart.

python benchmarks/neighbouring_photos.py FOLDER [--keep FOLDER]

FOLDER holds one flight's photos, such as those of OpenDroneMap's sample "brighton-beach". Each
photo is rectified onto the one before it, by a homography of the road, and the two are segmented
and compared. Nothing changed, so every change is false.
"""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import click
import cv2
import numpy as np
import pandas as pd

import geocrack

sys.path[0] = str(Path(__file__).parents[1] / "tests")
from change import sites  # noqa: E402

PIXEL_M = 0.017
MATCHED_AT = 0.4
"""The scale at which features are matched."""


def homography(first, second):
    """Return the map from the second photo's pixels to the first's, or None with little overlap."""
    sift = cv2.SIFT_create(4000)
    small = [
        cv2.resize(p, None, None, MATCHED_AT, MATCHED_AT, cv2.INTER_AREA) for p in (first, second)
    ]
    (points, features), (others, other_features) = (sift.detectAndCompute(p, None) for p in small)
    pairs = cv2.BFMatcher().knnMatch(other_features, features, k=2)
    good = [best for best, next_best in pairs if best.distance < 0.75 * next_best.distance]
    if len(good) < 60:
        return None
    source = np.array([others[pair.queryIdx].pt for pair in good]) / MATCHED_AT
    target = np.array([points[pair.trainIdx].pt for pair in good]) / MATCHED_AT
    return cv2.findHomography(source, target, cv2.RANSAC, 4)[0]


def segment_pair(paths, results):
    """Segment the part of two photos that both show, in the first one's pixels."""
    first, second = (cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGBA) for path in paths)
    if (matrix := homography(first, second)) is None:
        return
    second = cv2.warpPerspective(second, matrix, first.shape[1::-1], flags=cv2.INTER_CUBIC)
    first[..., 3] = second[..., 3] = 255 * (second[..., 3] == 255)
    grid = sites.grid(1j * len(first) * PIXEL_M, PIXEL_M)
    for image, result in zip((first, second), results, strict=True):
        geocrack.segment(sites.save(result.with_suffix(".tif"), image, grid), result)


def trial(paths, folder):
    name = "-".join(path.stem for path in paths)
    results = [folder / f"{name}_{visit}" for visit in (0, 1)]
    if not results[1].exists():
        segment_pair(paths, results)
    try:
        totals = geocrack.compare(*results, folder / name, overwrite=True).summary["totals"]
    except geocrack.GeocrackError as error:
        print(name, "is left out:", error.args[1])
        return {}
    changed_m = sum(totals[f"{kind}_m"] for kind in sites.CHANGED)
    shared_m = changed_m + totals["uncertain_m"] + totals["unchanged_m"]
    return {name: {"shared_m": shared_m, "changed": changed_m, "uncertain": totals["uncertain_m"]}}


@click.command()
@click.argument("photos", type=Path)
@click.option("--keep", type=Path, help="Write the results here, or use those that are here.")
def main(photos, keep):
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for paths in pairwise(sorted(photos.glob("*.JPG"))):
            rows |= trial(paths, folder)
    table = pd.DataFrame(rows).T
    table.loc["all"] = table.sum()
    table[["changed", "uncertain"]] = table[["changed", "uncertain"]].div(table["shared_m"], axis=0)
    print(table.to_string(formatters=["{:.0f}".format, "{:.1%}".format, "{:.1%}".format]))


if __name__ == "__main__":
    main()
