"""Time every command through the command line, Python and the QGIS plugin, at two sizes.

GEOCRACK_DATA=... python benchmarks/commands.py FOLDER [COMMAND]... [--through WAY]...

The images are 26 and 260 megapixels of real, cracked asphalt. `mosaic` takes the 20 and 200 photos
that `benchmarks/mosaic.py scaling FOLDER 20 200` leaves in FOLDER, and `train` takes 6 and 60
labelled photos for six seconds. `review` counts until its address is printed. The plugin's time
includes the start of QGIS, and needs `qgis_process`.
"""

import os
import shutil
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from review_speed import edit
from speed_parts.files import orthomosaic, real_failed_asphalt

ROOT = Path(__file__).resolve().parents[1]
SIZES = {"small": (5120, 20, 6), "large": (16_128, 200, 60)}
"""The image's side in pixels, the photos of the mosaic, and the labelled photos."""
WAYS = ("command", "python", "plugin")
_QGIS_PROCESS = shutil.which("qgis_process.bin") or "qgis_process"
"""Debian's wrapper adds an option that the program refuses."""
_REVIEW_READY = "on_ready=lambda address: print(address, flush=True)"


class Call(NamedTuple):
    """One command's inputs, under the plugin's names for them, and its options."""

    inputs: dict[str, Path]
    options: dict[str, object]
    in_plugin: bool = True


def calls(folder: Path, size: str) -> dict[str, Call]:
    side_px, photos, labelled = SIZES[size]
    image, result, out = (folder / f"{size}{ending}" for ending in (".tif", "_cracks", "_out"))
    labels, cracks = folder / f"{size}_labels", result / "cracks.gpkg"
    if not image.exists():
        orthomosaic(image, side_px, scene=real_failed_asphalt)
        source = Path(os.environ["GEOCRACK_DATA"], "data/research/deepcrack/train")
        for kind in ("images", "masks"):
            (labels / kind).mkdir(parents=True)
            for file in sorted((source / kind).iterdir())[:labelled]:
                shutil.copy(file, labels / kind)
    if not result.exists():
        timed([sys.executable, "-m", "geocrack", "segment", image, "-o", result])
    survey = {"standard": "astm-d6433", "grid": "5m", "output": out}
    return {
        "info": Call({"INPUT": image}, {}, False),
        "segment": Call({"INPUT": image}, {"output": out}),
        "update": Call({"RESULT": out / "cracks.gpkg"}, {}),
        "review": Call({"RESULT": result}, {}, False),
        "survey": Call({"RESULT": cracks}, survey),
        "compare": Call({"OLD": cracks, "NEW": cracks}, {"output": out}),
        "mosaic": Call({"INPUT": folder / str(photos)}, {"output": out / "mosaic.tif"}),
        "train": Call({"DATA": labels}, {"minutes": 0.1, "output": out / "m.safetensors"}, False),
    }


def words_for(name: str, call: Call, way: str) -> list[object]:
    options = {key: str(x) if isinstance(x, Path) else x for key, x in call.options.items()}
    if way == "plugin":
        layers = {
            key: f"{path}|layername=cracks" if path.suffix == ".gpkg" else path
            for key, path in call.inputs.items()
        }
        pairs = [f"{key.upper()}={value}" for key, value in (layers | options).items()]
        return [_QGIS_PROCESS, "run", f"geocrack:{name}", "--", *pairs]
    inputs = list(map(str, call.inputs.values()))
    if way == "python":
        more = f"browser=False, {_REVIEW_READY}" if name == "review" else ""
        script = f"import geocrack; geocrack.{name}(*{inputs}, **{options}, {more})"
        return [sys.executable, "-c", script]
    flags = [f"--{key}={value}" for key, value in options.items()]
    flags += ["--no-browser"] * (name == "review")
    return [sys.executable, "-m", "geocrack", name, *inputs, *flags]


def timed(words: list[object], until: str | None = None) -> tuple[float, float]:
    """Return the seconds that a program takes, and the most between two lines that it prints."""
    times, said = [time.monotonic()], []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(list(map(str, words)), **pipes) as process:
        for line in process.stdout:
            times.append(time.monotonic())
            said.append(line)
            if until and until in line:
                process.kill()
                break
        else:
            if process.wait():
                raise SystemExit(f"This failed: {words}\n{''.join(said[-20:])}")
            times.append(time.monotonic())
    return times[-1] - times[0], max(later - earlier for earlier, later in pairwise(times))


def enable_plugin(folder: Path) -> None:
    """Give QGIS a profile of its own in `folder`, with the plugin and this Python's geocrack."""
    os.environ |= {
        "QGIS_PLUGINPATH": str(ROOT / "qgis_plugin"),
        "QGIS_CUSTOM_CONFIG_PATH": str(folder / "qgis"),
        "QT_QPA_PLATFORM": "offscreen",
        "PATH": f"{os.defpath}{os.pathsep}{Path(sys.executable).parent}",
    }
    shutil.rmtree(folder / "qgis", ignore_errors=True)  # enabling it twice is an error
    timed([_QGIS_PROCESS, "plugins", "enable", "geocrack_qgis"])


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path, resolve_path=True))
@click.argument("commands", nargs=-1)
@click.option("--through", "ways", type=click.Choice(WAYS), multiple=True, default=WAYS)
def main(folder: Path, commands: tuple[str, ...], ways: tuple[str, ...]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    os.environ["GEOCRACK_PROGRESS"] = "json"
    if "plugin" in ways:
        enable_plugin(folder)
    by_size = {size: calls(folder, size) for size in SIZES}
    print(f"| seconds, small and large | {' | '.join(ways)} | longest wait with no progress |")
    for name in commands or by_size["small"]:
        seconds = np.full((len(ways), len(SIZES), 2), np.nan)
        for row, way in enumerate(ways):
            for column, (size, each) in enumerate(by_size.items()):
                out = folder / f"{size}_out"
                shutil.rmtree(out, ignore_errors=True)
                if name == "train":
                    out.mkdir()
                if name == "update":
                    edit(shutil.copytree(folder / f"{size}_cracks", out) / "cracks.gpkg")
                if way != "plugin" or each[name].in_plugin:
                    until = "http://" if name == "review" else None
                    seconds[row, column] = timed(words_for(name, each[name], way), until)
        cells = [f"{small:.1f}, {large:.1f}" for small, large in seconds[:, :, 0]]
        row = " | ".join([f"`{name}`", *cells, f"{seconds[0, :, 1].max():.1f}"])
        print(f"| {row.replace('nan, nan', '')} |", flush=True)


if __name__ == "__main__":
    main()
