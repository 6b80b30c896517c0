"""How a model holds up in shade, darkness and blur, and when the picture is turned or enlarged.

    python benchmarks/robustness.py SHARED [--model NAME|FILE] [--split train]

Labelled pictures are spoilt, and go through `segment` with its defaults. Inside `coverage`, the
share of cracks found should stay near that of the same cracks in the clean picture. The faults are
made here, and not by the code that the model was trained with.
"""

import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
import pyogrio
import shapely
from accuracy import segmented
from rasterio.features import rasterize

from geocrack.core.pixels import LINEAR, Bytes, Flags, to_srgb
from geocrack.training.evaluation import (
    LINE_TOLERANCE_PX,
    MatchCounts,
    match_lines,
    rasterise_lines,
)

SETS = ["uavcrackx", "cfd", "deepcrack"]
PICTURES_A_SET = 20


def darkened(bgr: Bytes, rng: np.random.Generator) -> Bytes:
    """Six stops less light, with shot noise and read noise."""
    electrons = rng.poisson(LINEAR[bgr] / 64 * 4000) + rng.normal(0, 5, bgr.shape)
    return to_srgb(electrons / 4000)


def dappled(bgr: Bytes, rng: np.random.Generator) -> Bytes:
    """Half in the blue shade of leaves."""
    fields = (cv2.GaussianBlur(rng.normal(size=bgr.shape[:2]), (0, 0), px) * px for px in (4, 12))
    shade = cv2.GaussianBlur((sum(fields) > 0).astype(float), (0, 0), 1.5)
    return to_srgb(LINEAR[bgr] * (1 - shade[..., None] * (1 - np.array([0.22, 0.16, 0.13]))))


def smeared(bgr: Bytes, rng: np.random.Generator) -> Bytes:
    """Moved by 9 px during the exposure."""
    return cv2.blur(bgr, (9, 1) if rng.random() < 0.5 else (1, 9))


def defocused(bgr: Bytes, rng: np.random.Generator) -> Bytes:
    return cv2.GaussianBlur(bgr, (0, 0), 2)


FAULTS = {"clean": None} | {each.__name__: each for each in (darkened, dappled, smeared, defocused)}
TURNS = {
    "turned half round": (partial(np.rot90, k=2),) * 2,
    "turned a quarter": (np.rot90, partial(np.rot90, k=-1)),
    "mirrored": (np.fliplr,) * 2,
}
"""Each with the function that undoes it."""
ENLARGEMENTS = (2, 4)


def enlarged(bgr: Bytes, times: int) -> Bytes:
    return cv2.resize(bgr, None, fx=times, fy=times, interpolation=cv2.INTER_CUBIC)


def lines_and_coverage(
    pictures: dict[str, Bytes], change: Callable[[Bytes], Bytes], model: str, shrink: int = 1
) -> dict[str, tuple[Flags, Flags]]:
    """Change the pictures and segment them. Return masks of the lines and of the coverage.

    The masks are `shrink` times smaller than the changed pictures.
    """
    changed = {name: change(bgr) for name, bgr in pictures.items()}
    masks = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, bgr in changed.items():
            cv2.imwrite(str(Path(folder, f"{name}.png")), bgr)
        for path, cracks in segmented(Path(folder), model):
            rows, columns, _ = changed[path.parent.name].shape
            shape = rows // shrink, columns // shrink
            lines = cracks.scale(1 / shrink, 1 / shrink, origin=(0, 0))
            areas = pyogrio.read_dataframe(path, layer="coverage")
            areas = areas.scale(1 / shrink, -1 / shrink, origin=(0, 0))
            covered = rasterize([*areas, shapely.Point(-9, -9)], shape) > 0
            masks[path.parent.name] = rasterise_lines(np.asarray(lines), shape), covered
    return masks


@click.command(help=__doc__)
@click.argument("shared", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", default="fast-unet", show_default=True)
@click.option("--split", default="test", type=click.Choice(["test", "train"]), show_default=True)
def main(shared: Path, model: str, split: str) -> None:
    pictures, cracks = {}, {}
    for name in SETS:
        paths = sorted((shared / "data/research" / name / split / "images").iterdir())
        for path in paths[:: len(paths) // PICTURES_A_SET][:PICTURES_A_SET]:
            key = f"{name}_{len(pictures)}"
            pictures[key] = cv2.imread(str(path))
            cracks[key] = cv2.imread(str(path.parents[1] / f"masks/{path.stem}.png"), 0) > 127

    click.echo("| picture | found | covered | found in coverage | against clean, there |")
    click.echo("|---|---|---|---|---|")
    clean = lines_and_coverage(pictures, np.asarray, model)
    for name, fault in FAULTS.items():
        rng = np.random.default_rng(0)
        results = lines_and_coverage(pictures, partial(fault, rng=rng), model) if fault else clean
        px: Counter[str] = Counter()
        for key, (found, covered) in results.items():
            labelled, recalled, _ = match_lines(cracks[key], found)
            px.update(all=covered.size, covered=covered.sum())
            px.update(labelled=labelled.sum(), recalled=recalled.sum())
            px.update(labelled_in=(labelled & covered).sum(), found_in=(recalled & covered).sum())
            px.update(clean_in=(match_lines(cracks[key], clean[key][0]).recalled & covered).sum())
        ratios = [("recalled", "labelled"), ("covered", "all")]
        ratios += [("found_in", "labelled_in"), ("found_in", "clean_in")]
        figures = " | ".join(f"{px[part] / max(px[whole], 1):.3f}" for part, whole in ratios)
        click.echo(f"| {name} | {figures} |")

    click.echo("\n| picture | length that agrees |\n|---|---|")
    for name, (turn, back) in TURNS.items():
        counts = MatchCounts()
        for key, (found, _) in lines_and_coverage(pictures, turn, model).items():
            counts += MatchCounts.between(clean[key][0], back(found).copy(), LINE_TOLERANCE_PX)
        click.echo(f"| {name} | {counts.f1:.3f} |")
    for times in ENLARGEMENTS:
        counts = MatchCounts()
        results = lines_and_coverage(pictures, partial(enlarged, times=times), model, times)
        for key, (found, _) in results.items():
            counts += MatchCounts.between(clean[key][0], found, LINE_TOLERANCE_PX)
        click.echo(f"| enlarged {times} times | {counts.f1:.3f} |")


if __name__ == "__main__":
    main()
