"""How well `geocrack review` orders its work, how true its spot check is, and how fast it runs.

GEOCRACK_DATA=... python benchmarks/review.py order [--split test] [--keep FOLDER]
GEOCRACK_DATA=... python benchmarks/review.py spot-check [--split test] [--keep FOLDER]
python benchmarks/review.py speed [--cracks 100000] [--keep FOLDER]

The first two lay uavcrackx out as a road, and let its labels stand in for the reviewer: a line is
rejected unless most of it lies on a label, and each labelled stretch with no line is drawn.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import pandas as pd
import psutil
import shapely
from geopandas import GeoDataFrame, read_file
from strips import PIXEL_M, Strip, labelled_strip

import geocrack
from geocrack.api.review_stakes import stakes_of
from geocrack.condition.assessment import rate
from geocrack.condition.plan import saved_plan
from geocrack.results.read import read_result
from geocrack.results.spot_check import estimate_errors
from geocrack.reviewing.order import review_order
from geocrack.reviewing.session import Session
from geocrack.reviewing.squares import SIDE_PX, Deck

ON_LABEL_M = 6 * PIXEL_M
SHORTEST_DRAWN_M = 20 * PIXEL_M
NO_AREAS = GeoDataFrame(columns=["confidence", "review", "type"], geometry=[])

split_option = click.option("--split", default="test", help="Constants are chosen on train.")
keep_option = click.option("--keep", type=Path, help="Work here, and use what is here already.")


@click.group()
def main() -> None:
    pass


@contextmanager
def work_folder(keep: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        yield keep or Path(scratch)


def judged_strip(folder: Path, split: str) -> tuple[Strip, GeoDataFrame]:
    """Return the strip, and its lines by fid: those found, with `is_true`, then those missed."""
    strip = labelled_strip(folder, split)
    if not (folder / "labelled").exists():
        geocrack.segment(strip.image, folder / "found", overwrite=True)
        geocrack.trace(strip.mask, folder / "labelled", image=strip.image)
    found, labelled = (
        read_file(folder / name / "cracks.gpkg", layer="cracks", fid_as_index=True)
        for name in ("found", "labelled")
    )
    found["is_true"] = beyond(found, labelled).length < found.length / 2
    missed = beyond(labelled, found[found["is_true"]]).line_merge().explode()
    missed = GeoDataFrame(geometry=missed[missed.length > SHORTEST_DRAWN_M].array)
    missed.index += found.index.max() + 1
    return strip, pd.concat([found, missed.assign(is_true=True, review="accepted")])


def beyond(lines: GeoDataFrame, others: GeoDataFrame):
    """Return the part of each line that lies on none of the others."""
    line, other = others.sindex.query(lines.geometry, "dwithin", distance=ON_LABEL_M)
    zones = others.buffer(ON_LABEL_M).iloc[other].groupby(line).agg(shapely.union_all)
    zones = zones.reindex(range(len(lines)), fill_value=shapely.Polygon())
    return lines.difference(zones.set_axis(lines.index).set_crs(lines.crs, allow_override=True))


@main.command()
@split_option
@keep_option
@click.option("--pictures", default=4, help="The length of a unit, in pictures.")
def order(split: str, keep: Path | None, pictures: int) -> None:
    """Count the actions after which each unit's PCI stays within 2 of its target."""
    with work_folder(keep) as folder:
        strip, lines = judged_strip(folder, split)
        road = {"road": strip.centre_line, "width": f"{strip.width_m}m"}
        road["interval"] = f"{pictures * strip.picture_m}m"
        for name in ("found", "labelled"):
            geocrack.survey(folder / name, standard="astm-d6433", overwrite=True, **road)
        rating = Rating(folder, lines)
        with Session(folder / "found", "labels") as session:
            items = review_order(session.file, stakes_of(folder / "found"))
        labels_pci = rating.pci_of(read_result(folder / "labelled"), folder / "labelled")

    is_missed = lines["confidence"].isna()
    print(f"{(~is_missed).sum()} lines, {(~lines['is_true']).sum()} false; {is_missed.sum()} missed")
    final_pci = rating.after(lines.index)
    for name, pci in (("unreviewed", rating.after([])), ("corrected in full", final_pci)):
        error = np.abs(pci - labels_pci)
        print(f"{name}: {(error <= 2).sum()} of {len(pci)} units within 2, by {error.mean():.1f}")
    orders = {"row order": pd.Series(lines.index, lines.index)[~is_missed], "review": items.of_cracks}
    for name, item_of in orders.items():
        actions = actions_in_order(lines, item_of)
        counts = np.unique(np.geomspace(1, len(actions), 60).round().astype(int))
        pci = np.array([rating.after(sum(actions[:count], [])) for count in [0, *counts]])
        print(f"{name}: {len(actions)} actions in all")
        for target, wanted in (("the labels'", labels_pci), ("its final", final_pci)):
            is_near = np.abs(pci - wanted) <= 2
            stays = np.logical_and.accumulate(is_near[::-1])[::-1]
            needed = np.array([0, *counts])[stays.argmax(axis=0)][stays[-1]]
            print(
                f"  within 2 of {target} PCI: {len(needed)} units, after a median of "
                f"{np.median(needed):.0f} actions and at most {needed.max()}"
            )
        errors = np.abs(pci - final_pci).mean(axis=1)
        at = [np.interp(count, [0, *counts], errors) for count in (0, 25, 50, 100, 200, 400)]
        print(f"  mean points from final after 0, 25, 50, 100, 200, 400: {np.round(at, 1)}")


def actions_in_order(lines: GeoDataFrame, item_of: pd.Series) -> list[list[int]]:
    """Return the fids that each action settles.

    An item's false lines are rejected one by one, and the rest accepted at once, or all rejected at
    once. A missed crack is drawn when it first lies beside an item, or else at the end.
    """
    missed = lines[lines["confidence"].isna()]
    actions: list[list[int]] = []
    drawn: set[int] = set()
    for _, fids in item_of.groupby(item_of).groups.items():
        item = lines.loc[fids]
        if item["is_true"].any():
            actions += [[fid] for fid in item.index[~item["is_true"]]]
        actions.append(list(fids))
        near = missed.sindex.query(item.geometry, "dwithin", distance=100 * PIXEL_M)[1]
        actions += [[fid] for fid in missed.index[np.unique(near)] if fid not in drawn]
        drawn.update(missed.index[near])
    return actions + [[fid] for fid in missed.index if fid not in drawn]


class Rating:
    """Rates the strip as it would be after some of its lines were settled."""

    def __init__(self, folder: Path, lines: GeoDataFrame) -> None:
        self.lines = lines
        self.folder = folder / "drawn"
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(folder / "found", self.folder)
        missed = lines[lines["confidence"].isna()].assign(crack_id=lambda rows: rows.index)
        missed = missed[["crack_id", "review", "geometry"]]
        missed.to_file(self.folder / "cracks.gpkg", layer="cracks", mode="a")
        self.stored = read_result(self.folder)
        self.plan = saved_plan(self.stored, self.folder)

    def after(self, fids) -> np.ndarray:
        lines, stored = self.lines, self.stored
        is_present = lines["confidence"].notna().mask(lines.index.isin(fids), lines["is_true"])
        ids = lines["crack_id"].fillna(lines.index.to_series())[is_present.astype(bool)]
        is_kept = stored.cracks["crack_id"].isin(ids).to_numpy()
        stored = replace(
            stored,
            lines=stored.lines[is_kept],
            cracks=stored.cracks[is_kept].reset_index(drop=True),
            stations=stored.stations[stored.stations["crack_id"].isin(ids)],
        )
        return self.pci_of(stored)

    def pci_of(self, stored, folder: Path | None = None) -> np.ndarray:
        plan = saved_plan(stored, folder) if folder else self.plan
        units = rate(stored, plan.layout, plan.standard).units
        return units["pci"].fillna(units["pci_high"]).to_numpy(float)


@main.command("spot-check")
@split_option
@keep_option
@click.option("--checks", default=200)
def spot_check(split: str, keep: Path | None, checks: int) -> None:
    """Count how often the 90% intervals hold the truth."""
    with work_folder(keep) as folder:
        strip, lines = judged_strip(folder, split)
        ground = read_file(folder / "found/cracks.gpkg", layer="coverage").union_all()
    lines = lines[["confidence", "review", "is_true", "geometry"]].set_crs(None, allow_override=True)
    west, south, east, north = ground.bounds
    copies = [lines.set_geometry(lines.translate(k * (east - west))) for k in (0, 1, 7, 12, 30)]
    sites = {
        "the strip": (lines, ground),
        "5 copies in a sound road 10 times their area": (
            pd.concat(copies, ignore_index=True),
            shapely.box(west, south, west + 50 * (east - west), north),
        ),
    }
    for name, (site_lines, site) in sites.items():
        print(name)
        simulate_checks(site_lines, site, checks)


def simulate_checks(lines: GeoDataFrame, ground: shapely.Geometry, checks: int) -> None:
    is_found = lines["confidence"].notna()
    missed_m = lines.length[~is_found].sum()
    truth = {
        "missed": missed_m / lines.length[lines["is_true"]].sum(),
        "false": lines.length[~lines["is_true"]].sum() / lines.length[is_found].sum(),
    }
    deck = Deck(np.array([ground]), np.asarray(lines.geometry[is_found]), SIDE_PX * PIXEL_M)
    rows = []
    for seed in range(checks):
        rng = np.random.default_rng(seed)
        dealt = []
        for _ in range(30):
            dealt.append(deck.deal(np.array([square for square, _ in dealt], object), rng))
        squares = GeoDataFrame(dealt, columns=["geometry", "chance"])
        squares = squares.assign(checked=True, drawn_m=0, rejected_m=0, unreviewed_m=0)
        for count in (10, 30):
            is_seen = np.isin(range(len(lines)), lines.sindex.query(squares.geometry[:count], "intersects")[1])
            reviewed = lines.assign(review=lines["review"].mask(is_seen & ~lines["is_true"], "rejected"))
            check = estimate_errors(squares[:count], reviewed[is_found | is_seen], NO_AREAS)
            for share, true in truth.items():
                estimate, low, high = getattr(check, share)
                rows.append((count, share, true, estimate, high - low, true < low, true > high))
    columns = ["squares", "share", "truth", "estimate", "width", "too high", "too low"]
    table = pd.DataFrame(rows, columns=columns).groupby(columns[:2]).mean()
    print(table.assign(held=1 - table["too high"] - table["too low"]).round(3))


if __name__ == "__main__":
    main()
