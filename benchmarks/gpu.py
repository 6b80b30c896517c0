"""Check a GPU against the CPU, and time the whole command on it. It needs no data files.

python benchmarks/gpu.py [--device cuda] [--gigapixels 20]

It exits with 1 if the device's cracks are not the CPU's. The timed raster takes 0.2 GB a
gigapixel in the temporary folder, and its result as much again.
"""

import json
import tempfile
from pathlib import Path

import click
import torch
from speed import python
from speed_parts.files import orthomosaic

import geocrack
from geocrack.inference.devices import choose_devices
from geocrack.runner import usable_cores

TOLERANCE = 0.005
SCARCE_BYTES = 100 << 20
"""Too little for a whole block."""


def totals(path: Path, **options) -> dict:
    result = geocrack.segment(path, path.with_suffix(""), overwrite=True, **options)
    return result.summary["totals"]


def agrees(label: str, found: dict, expected: dict) -> bool:
    error = found["length_m"] / expected["length_m"] - 1
    counts = f"{found['cracks']} cracks for the CPU's {expected['cracks']}"
    print(f"{label}: {counts}, length {error:+.3%}", flush=True)
    return abs(error) <= TOLERANCE


def checks(folder: Path, device: str, gpus: list[torch.device]) -> list[bool]:
    orthomosaic(large := folder / "large.tif", 5120, alligator=True)
    orthomosaic(small := folder / "small.tif", 1280, alligator=True)
    expected, other = totals(large, device="cpu"), {"model": "cascade-lite"}
    passed = [
        agrees("Same cracks", totals(large, device=device), expected),
        agrees("In many small blocks", totals(large, device=device, tile=768), expected),
        agrees(
            "With cascade-lite",
            totals(small, device=device, **other),
            totals(small, device="cpu", **other),
        ),
    ]
    if gpus:  # last, since the smaller parts stay
        torch.cuda.empty_cache()
        for gpu in gpus:
            room_bytes = torch.cuda.memory_reserved(gpu) + SCARCE_BYTES
            share = room_bytes / torch.cuda.get_device_properties(gpu).total_memory
            torch.cuda.set_per_process_memory_fraction(share, gpu)
        found = totals(large, device=device, tile=4096)
        refusals = sum(torch.cuda.memory_stats(gpu)["num_ooms"] for gpu in gpus)
        passed.append(agrees(f"Out of memory {refusals} times", found, expected) and refusals > 0)
    return passed


def timed(folder: Path, device: str, gigapixels: float) -> None:
    orthomosaic(road := folder / "road.tif", 256 * round((gigapixels * 1e9) ** 0.5 / 256))
    run = python("geocrack", "segment", road, "-o", folder / "road", "--device", device, "--json")
    megapixels = json.loads(run.output)["totals"]["megapixels"]
    print(f"{megapixels:,.0f} MP in {run.seconds:.1f} s: {megapixels / run.seconds:,.1f} MP/s")


@click.command(help=__doc__)
@click.option("--device", default="cuda", show_default=True)
@click.option("--gigapixels", default=20.0, show_default=True, help="To time. 0 only checks.")
def main(device: str, gigapixels: float) -> None:
    try:
        devices = choose_devices(device)
    except geocrack.GeocrackError as error:
        raise click.ClickException(str(error)) from error
    gpus = [each for each in devices if each.type == "cuda"]
    names = ", ".join(map(torch.cuda.get_device_name, gpus)) or device
    print(f"{names}; {usable_cores()} cores; torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        if not all(checks(Path(folder), device, gpus)):
            raise click.ClickException(f"A check failed. Lengths may differ by {TOLERANCE:.1%}.")
        if gigapixels:
            timed(Path(folder), device, gigapixels)


if __name__ == "__main__":
    main()
