"""Refit the width regression, and replace the file that geocrack measures with."""

from pathlib import Path

import click
import numpy as np
from safetensors.numpy import save_file

from geocrack.tracing.widths import MODEL_FILE
from geocrack.training.widths.gauge import calibrate, read_gauged
from geocrack.training.widths.regression import fit
from geocrack.training.widths.scenes import simulate


@click.command()
@click.argument("profiles", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--scenes", default=60_000, show_default=True, help="Cracks to simulate.")
def refit(profiles: Path, scenes: int) -> None:
    """Fit to simulated cracks, and calibrate on the gauged PROFILES, a CSV file."""
    first, second = read_gauged(profiles)
    with click.progressbar(range(scenes), label="Simulating") as seeds:
        simulated = [simulate(np.random.default_rng(seed)) for seed in seeds]
    weights = calibrate(fit(simulated), first + second)
    save_file(weights, MODEL_FILE)
    click.echo(f"Wrote {MODEL_FILE}")


if __name__ == "__main__":
    refit()
