"""Time `geocrack segment` beside the usual recipe, and print the tables of docs/benchmarks.md.

python benchmarks/speed.py [ROW]... [--cache FOLDER] [--device NAME] [--model FILE]

With no ROW it leaves out `avx2` and the `huge` and `vast` ones, and takes three minutes on two
cores. It needs Linux or macOS, and `avx2` needs x86-64 Linux and a C compiler. The rows of real
imagery need GEOCRACK_DATA, the folder that holds data/ and samples/.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import click


class Case(NamedTuple):
    title: str
    input: str
    options: tuple[str, ...] = ()


CASES = {
    "asphalt": Case("Real cracked asphalt", "asphalt.tif"),
    "failed": Case("Real asphalt, densely cracked all over", "failed.tif"),
    "park": Case("Real trees and lawn, with a road", "park.tif"),
    "road": Case("Drawn road", "road.tif"),
    "alligator": Case("A tenth alligator cracking", "alligator.tif"),
    "striped": Case("Road in a striped TIFF", "striped.tif"),
    "mask": Case("Road with `--mask`", "road.tif", ("--mask",)),
    "small": Case("Road, a tenth the size", "small.tif"),
    "corridor": Case("Corridor, 5% of its raster", "corridor.tif"),
    "huge-corridor": Case("Corridor, 5% of its raster", "huge-corridor.tif"),
    "huge": Case("Road", "huge.tif"),
    "huge-mask": Case("Road with `--mask`", "huge.tif", ("--mask",)),
    "huge-striped": Case("Road in a striped TIFF", "huge-striped.tif"),
    "vast-corridor": Case("Corridor, 5% of its raster", "vast-corridor.tif"),
    "vast": Case("Road", "vast.tif"),
    "photo": Case("One photo", "photo.jpg", ("--gsd", "2mm")),
    "photos": Case("1,000 photos of 320 x 256 px", "photos", ("--gsd", "2mm")),
    "avx2": Case("Road, with only AVX2", "road.tif"),
}
RECIPES = {
    "baseline": "Baseline, on a crop",
    "recipe": "Its recipe with fast-unet, on a crop",
    "avx2-baseline": "Baseline, with only AVX2",
}
ROWS = ["baseline", *CASES, "help"]
FULL = {"corridor": "road", "huge-corridor": "huge", "vast-corridor": "vast"}
SMALLER = {"road": "small", "huge": "road", "vast": "huge"}
SMALLER |= {"huge-mask": "mask", "huge-striped": "striped"}
_NOT_INHERITED = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")


class Run(NamedTuple):
    seconds: float
    cpu_s: float = 0
    peak_gb: float = 0
    output: str = ""
    megapixels: float = 0
    stages: dict[str, float] | None = None


def python(*words: object, **environment: str) -> Run:
    """Run a module in a process of its own. This one stays small, as a child inherits its peak."""
    inherited = {key: value for key, value in os.environ.items() if key not in _NOT_INHERITED}
    command, started = [sys.executable, "-m", *map(str, words)], time.monotonic()
    process = subprocess.Popen(
        command, cwd=Path(__file__).parent, env=inherited | environment, stdout=subprocess.PIPE
    )
    output = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Run(time.monotonic() - started, usage.ru_utime + usage.ru_stime, peak_gb, output)


def segment(case: Case, cache: Path, options: list[str], **environment: str) -> Run:
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        stages, result = Path(scratch, "stages.json"), Path(scratch, "result")
        words = ["segment", cache / case.input, "-o", result, *options, *case.options]
        run = python("speed_parts.stages", stages, *words, "--quiet", **environment)
        totals = json.loads((result / "summary.json").read_text()).get("totals", {})
        return run._replace(
            megapixels=totals.get("megapixels", 0), stages=json.loads(stages.read_text())
        )


def recipes(cache: Path, **environment: str) -> dict[str, Run]:
    timed = json.loads(python("speed_parts.baseline", cache / "small.tif", **environment).output)
    return {name: Run(seconds, megapixels=mp) for name, (mp, seconds) in timed.items()}


def only_avx2(cache: Path) -> dict[str, str]:
    """The environment in which a process sees an older laptop's CPU."""
    source, library = Path(__file__).parent / "speed_parts/only_avx2.c", cache / "only_avx2.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return {"LD_PRELOAD": str(library)}


def speeds(runs: dict[str, Run]) -> list[list[str]]:
    table = [["Run", "MP", "Seconds", "MP/s", "Times the baseline", "CPU s", "Peak GB", "Note"]]
    titles = RECIPES | {name: case.title for name, case in CASES.items()} | {"help": "`--help`"}
    for name, run in runs.items():
        baseline = runs.get("avx2-baseline" if name.startswith("avx2") else "baseline")
        pace = run.megapixels / run.seconds
        ratio = baseline and pace * baseline.seconds / baseline.megapixels
        figures = {",.0f": run.megapixels, ".2f": run.seconds, ",.2f": pace, ",.1f": ratio}
        cells = [format(value, form) if value else "" for form, value in figures.items()]
        used = [f"{run.cpu_s:.1f}", f"{run.peak_gb:.2f}"] if run.stages else ["", ""]
        table.append([titles[name], *cells, *used, note(name, runs)])
    return table


def note(name: str, runs: dict[str, Run]) -> str:
    run = runs[name]
    if FULL.get(name) in runs:
        return f"{run.seconds / runs[FULL[name]].seconds:.1%} of the full raster's time"
    if name == "photos":
        return f"{run.seconds / 1000:.3f} s a photo"
    if smaller := runs.get(SMALLER.get(name)):
        return (
            f"{run.peak_gb / smaller.peak_gb:.2f} times the memory of {smaller.megapixels:.0f} MP"
        )
    return ""


def breakdown(runs: dict[str, Run]) -> list[list[str]]:
    """Tabulate the CPU milliseconds that each stage takes for a megapixel."""
    columns = {}
    for name, run in runs.items():
        if run.stages and run.megapixels > 100:
            seconds = Counter(run.stages)
            seconds["other"] = run.cpu_s - seconds.total()
            seconds["all"] = run.cpu_s
            columns[name] = {
                stage: f"{1000 * spent_s / run.megapixels:.1f}"
                for stage, spent_s in seconds.items()
            }
    stages = next(iter(columns.values()), {})
    rows = [[stage, *(column.get(stage, "") for column in columns.values())] for stage in stages]
    return rows and [["CPU ms a megapixel", *columns], *rows]


def show(table: list[list[str]]) -> None:
    for row in table[:1] + [["---"] * len(head) for head in table[:1]] + table[1:]:
        print(f"| {' | '.join(row)} |")
    print()


@click.command(help=__doc__)
@click.argument("rows", nargs=-1, type=click.Choice([*ROWS, "all"]))
@click.option(
    "--cache",
    type=Path,
    default=Path(tempfile.gettempdir(), "geocrack-speed"),
    help="Where the generated inputs are kept: 0.2 GB, and 6 GB with all rows.",
)
@click.option("--device", default="cpu", show_default=True)
@click.option(
    "--model", default="fast-unet", show_default=True, help="Or the full path of another fast-unet."
)
def main(rows: tuple[str, ...], cache: Path, device: str, model: str) -> None:
    options = ["--device", device, "--model", model]
    wanted = rows or {row for row in ROWS if not row.startswith(("huge", "vast", "avx2"))}
    rows = [row for row in ROWS if row in wanted or "all" in wanted]
    cache = cache.resolve()
    cache.mkdir(parents=True, exist_ok=True)
    inputs = {"small.tif", "photo.jpg", *(CASES[row].input for row in rows if row in CASES)}
    if missing := [cache / name for name in inputs if not (cache / name).exists()]:
        python("speed_parts.files", *missing)
    segment(CASES["photo"], cache, options)  # brings the libraries from the disk
    runs = {}
    for row in rows:
        if row == "baseline":
            runs |= recipes(cache)
        elif row == "avx2":
            runs["avx2-baseline"] = recipes(cache, **only_avx2(cache))["baseline"]
            runs[row] = segment(CASES[row], cache, options, **only_avx2(cache))
        elif row == "help":
            runs[row] = min(python("geocrack", "--help") for _ in range(3))
        else:
            runs[row] = segment(CASES[row], cache, options)
        click.echo(f"{row}: {runs[row].seconds:.2f} s", err=True)
    show(speeds(runs))
    show(breakdown(runs))


if __name__ == "__main__":
    main()
