"""The PCI from `segment` against that from the labels, on uavcrackx laid out as a road.

GEOCRACK_DATA=... python benchmarks/rating.py [--split test] [--shrink 1.5] [--keep FOLDER]
"""

import tempfile
from pathlib import Path

import click
from strips import labelled_strip

import geocrack


@click.command()
@click.option("--model", default="fast-unet", show_default=True)
@click.option("--split", default="test", help="Constants are chosen on train.")
@click.option("--pictures", default="*", help="A pattern of names, such as x4_*.")
@click.option("--shrink", default=1.0, help="Make the image's pixels this much coarser.")
@click.option("--keep", type=Path, help="Write the results here, or use those that are here.")
def main(model: str, split: str, pictures: str, shrink: float, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        strip = labelled_strip(folder, split, pictures, shrink)
        if not (folder / "found").exists():
            geocrack.segment(strip.image, folder / "found", model=model)
            sharp = labelled_strip(folder / "sharp", split, pictures)
            geocrack.trace(sharp.mask, folder / "labelled", image=sharp.image)
        for count in (1, 4):
            found, labelled = (
                geocrack.survey(
                    folder / name,
                    standard="astm-d6433",
                    road=strip.centre_line,
                    width=f"{strip.width_m}m",
                    interval=f"{count * strip.picture_m}m",
                    overwrite=True,
                )
                for name in ("found", "labelled")
            )
            print_units(found.units, labelled.units["pci"], count)
    for source, survey in {"segment": found, "the labels": labelled}.items():
        index = survey.summary["index"]
        alligator_m2 = survey.distresses.query("type == 'alligator'").area.sum()
        print(
            f"From {source}: PCI {index['value']} ({index['low']} to {index['high']}), "
            f"and {alligator_m2:.1f} m2 of alligator cracking"
        )


def print_units(units, true_pci, count: int) -> None:
    """A unit that is not rated has a range from 0 to its best case."""
    is_held = true_pci.between(units["pci_low"].fillna(0), units["pci_high"].fillna(100))
    error = units["pci"] - true_pci
    print(
        f"{len(units)} units of {count} picture(s), {units['pci'].count()} rated: the range holds "
        f"the labels' PCI in {is_held.mean():.0%}, and is "
        f"{(units['pci_high'] - units['pci_low']).mean():.0f} points wide. "
        f"Bias {error.mean():+.1f}, mean error {error.abs().mean():.1f}"
    )


if __name__ == "__main__":
    main()
