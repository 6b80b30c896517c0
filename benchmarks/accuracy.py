"""How well a model finds cracks in imagery that it has never seen.

    python benchmarks/accuracy.py SHARED [--model NAME|FILE] [--split train]

SHARED holds data/ and samples/. Every picture goes through `segment` with its defaults, and the
polylines in the GeoPackage are scored. The research sets' train folders are the validation data:
`--split train` also fits the model's `calibration` on them.
"""

import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

import click
import cv2
import numpy as np
import pandas as pd
import pyogrio
import shapely
from scipy.optimize import minimize
from scipy.special import expit, logit

import geocrack
from geocrack.tracing.settings import USUAL_LENGTH_PX
from geocrack.training.evaluation import (
    LINE_TOLERANCE_PX,
    MatchCounts,
    match_lines,
    rasterise_lines,
)

MEAN_OF = ["deepcrack", "cfd", "uavcrackx", "crack500", "facade", "paveseg", "tunnel_lining"]
SETS = [f"research/{name}" for name in (*MEAN_OF, "neg_tunnel")]
SETS += ["open/uav_dam", "open/neg_caliterra", "open/neg_seneca"]
VALIDATION_ONLY = ["research/dim", "research/close_asphalt", "research/neg_paving"]
"""These have no test split, so they are always scored on their train folders."""
BANDS = [0, 0.55, 0.65, 0.75, 0.85, 0.95, 1]


def segmented(pictures: Path, model: str) -> Iterator[tuple[Path, pd.DataFrame]]:
    """Each picture's GeoPackage and cracks, with lines as (column, row)."""
    with tempfile.TemporaryDirectory() as scratch:
        batch = geocrack.segment(pictures, Path(scratch, "found"), model=model)
        for path in sorted(batch.folder.glob("*/cracks.gpkg")):
            cracks = pyogrio.read_dataframe(path, layer="cracks")
            yield path, cracks.set_geometry(cracks.scale(1, -1, origin=(0, 0)))


def score(folder: Path, model: str) -> tuple[MatchCounts, MatchCounts, float, pd.DataFrame]:
    """A set's centre lines, the same at a fixed 4 px, its megapixels, and a row for each crack."""
    overlap, at_4_px, area_px, rows = MatchCounts(), MatchCounts(), 0, []
    for path, cracks in segmented(folder / "images", model):
        mask = cv2.imread(str(folder / "masks" / f"{path.parent.name}.png"), 0) > 127
        found = rasterise_lines(np.asarray(cracks.geometry), mask.shape)
        match = match_lines(mask, found)
        labelled = match.labelled
        overlap += MatchCounts.of_lines(match, found)
        at_4_px += MatchCounts.between(labelled, found, LINE_TOLERANCE_PX)
        area_px += labelled.size
        away_px = cv2.distanceTransform((~labelled).view(np.uint8), cv2.DIST_L2, 0)
        for crack in cracks.itertuples():
            xy = shapely.get_coordinates(crack.geometry.segmentize(1)).astype(int)
            x, y = xy.clip(0, np.array(labelled.shape[::-1]) - 1).T
            is_real = np.mean(mask[y, x] | (away_px[y, x] <= LINE_TOLERANCE_PX)) > 0.5
            rows.append((crack.confidence, crack.length_px, is_real))
    cracks = pd.DataFrame(rows, columns=["confidence", "length_px", "real"])
    return overlap, at_4_px, area_px / 1e6, cracks


def off_pavement(samples: Path, model: str) -> Iterator[str]:
    outlines = tomllib.loads(Path(__file__).with_name("pavement.toml").read_text())
    for name in [*(f"photos/{photo}" for photo in outlines), "rasters/rgb_18mm.tif"]:
        with tempfile.TemporaryDirectory() as scratch:
            result = geocrack.segment(samples / name, Path(scratch, "found"), model=model)
        total = result.cracks.length_px.sum()
        if Path(name).name not in outlines:
            yield f"| {name} | | | | | {total / result.summary['totals']['megapixels']:.0f} |"
            continue
        a, b, c, d, e, f = result.summary["sources"][0]["transform"]
        pavement = shapely.from_wkt(outlines[Path(name).name])
        lines = result.cracks.geometry
        off = lines.difference(shapely.affinity.affine_transform(pavement, [a, b, d, e, c, f]))
        share = shapely.length(np.asarray(off)).sum() / shapely.length(np.asarray(lines)).sum()
        yield f"| {name} | {total:,.0f} px found, {share:.1%} of it off the pavement | | | | |"


def refitted(cracks: pd.DataFrame, calibration: list[float]) -> list[float]:
    """Logistic regression on the cracks that were kept, from the calibration that they have."""
    size = np.log(cracks.length_px / USUAL_LENGTH_PX)
    odds = logit(cracks.confidence.clip(1e-6, 1 - 1e-6))
    terms = np.column_stack(
        [np.ones(len(size)), (odds - calibration[0] - calibration[2] * size) / calibration[1], size]
    )
    real = cracks.real.to_numpy()

    def surprise(weights: np.ndarray) -> float:
        return -np.log(np.abs(expit(terms @ weights) - ~real)).mean()

    return minimize(surprise, calibration).x.round(2).tolist()


@click.command(help=__doc__)
@click.argument("shared", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", default="fast-unet", show_default=True)
@click.option("--split", default="test", type=click.Choice(["test", "train"]), show_default=True)
def main(shared: Path, model: str, split: str) -> None:
    click.echo(
        "| set | centre-line IoU | at a fixed 4 px | recall | precision | false px a megapixel |"
    )
    click.echo("|---|---|---|---|---|---|")
    ious, found = [], []
    for name in SETS + VALIDATION_ONLY:
        folder = shared / "data" / name / ("train" if name in VALIDATION_ONLY else split)
        if not folder.is_dir() or (split == "train" and name.startswith("open/")):
            continue
        lines, at_4_px, megapixels, cracks = score(folder, model)
        figures = (
            f"{lines.iou:.3f} | {at_4_px.iou:.3f} | {lines.recall:.3f} | {lines.precision:.3f}"
        )
        figures = figures if lines.labelled else " | | | "
        click.echo(f"| {folder.parent.name} | {figures} | {lines.false / megapixels:,.0f} |")
        ious += [(lines.iou, at_4_px.iou)] * (folder.parent.name in MEAN_OF)
        found += [cracks] * bool(len(cracks))
    means = " | ".join(f"{mean:.3f}" for mean in np.mean(ious, axis=0))
    click.echo(f"| mean of {len(ious)} research sets | {means} | | | |")
    if split == "test":
        click.echo("\n".join(off_pavement(shared / "samples", model)))

    cracks = pd.concat(found)
    click.echo(
        "\n| confidence | cracks | mean confidence | share that is real |\n|---|---|---|---|"
    )
    for band, rows in cracks.groupby(pd.cut(cracks.confidence, BANDS), observed=True):
        means = f"{rows.confidence.mean():.2f} | {rows.real.mean():.2f}"
        click.echo(f"| {band.left:g} to {band.right:g} | {len(rows):,} | {means} |")
    if split == "train":
        calibration = geocrack.networks.load(model).description.calibration or [0, 1, 0]
        click.echo(f"\ncalibration = {refitted(cracks, list(calibration))}")


if __name__ == "__main__":
    main()
