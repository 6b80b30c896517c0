"""How well `geocrack review` orders its work, and how true its spot check and its widths are.

GEOCRACK_DATA=... python benchmarks/review.py order [--split test] [--keep FOLDER]
GEOCRACK_DATA=... python benchmarks/review.py spot-check [--split test] [--keep FOLDER]
python benchmarks/review.py drawn

The first two lay uavcrackx out as a road, and let its labels stand in for the reviewer: a line is
rejected unless most of it lies on a label, and each labelled stretch with no line is drawn.
"""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, read_file
from strips import PIXEL_M, Strip, labelled_strip

import geocrack
from geocrack.api.review_stakes import stakes_of
from geocrack.condition.assessment import rate
from geocrack.condition.distress_types import TYPES
from geocrack.condition.plan import saved_plan
from geocrack.results.read import read_result
from geocrack.results.spot_check import estimate_errors
from geocrack.reviewing.order import review_order
from geocrack.reviewing.session import Session
from geocrack.reviewing.squares import SIDE_PX, Deck

ON_LABEL_M = 6 * PIXEL_M
SHORTEST_DRAWN_M = 20 * PIXEL_M
BESIDE_M = 100 * PIXEL_M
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
    """Count the actions after which each unit's PCI stays within 2 of the labels'."""
    with work_folder(keep) as folder:
        strip, lines = judged_strip(folder, split)
        road = {"road": strip.centre_line, "width": f"{strip.width_m}m"}
        road["interval"] = f"{pictures * strip.picture_m}m"
        for name in ("found", "labelled"):
            geocrack.survey(folder / name, standard="astm-d6433", overwrite=True, **road)
        rating = Rating(folder, lines)
        stakes = stakes_of(folder / "found")
        with Session(folder / "found", "labels") as session:
            items = review_order(session.file, stakes)
            to_layer = session.file.ground.to_layer
    outlines = {item: to_layer(each["placed"]) for item, each in items.patterns.items()}
    rows = lines.index[lines["confidence"].notna()].to_series()
    print(f"{len(rows)} lines, {(~lines['is_true']).sum()} false; {len(lines) - len(rows)} missed")

    by_row = items.of_cracks.index.to_series().groupby(items.of_cracks).min()
    rows_of_patterns = {by_row[item]: outlines[item] for item in outlines if item in by_row}
    no_areas = rating.patterns[:0]
    reviews = {
        "row order, line by line": actions_of(lines, rows, {}, no_areas),
        "row order, with areas": actions_of(
            lines, items.of_cracks.map(by_row), rows_of_patterns, rating.patterns
        ),
        "the review's order": actions_of(lines, items.of_cracks, outlines, rating.patterns),
    }
    for name, actions in reviews.items():
        counts = np.unique([0, *np.geomspace(4, len(actions), 30).round()]).astype(int)
        errors = np.array([rating.errors_after(actions[:count]) for count in counts])
        stays = np.logical_and.accumulate(errors[::-1] <= 2)[::-1]
        needed = np.where(stays.any(axis=0), counts[stays.argmax(axis=0)], np.inf)
        print(f"{name}. Actions that each unit needs: {np.sort(needed)}")
        table = {"within 2": stays.sum(axis=1), "mean error": errors.mean(axis=1).round(1)}
        print(pd.DataFrame(table, pd.Index(counts, name="actions")).T.to_string())


class Action(NamedTuple):
    """What one action settles: some lines by fid, an area of the labels, or a pattern's outline."""

    fids: Sequence[int] = ()
    area: int | None = None
    overruled: shapely.Geometry | None = None


def actions_of(
    lines: GeoDataFrame, item_of: pd.Series, outlines: dict, patterns: GeoDataFrame
) -> list[Action]:
    """Return the actions of a reviewer who is led through items, and corrects what is beside each.

    A pattern that was found is overruled, and each of the labels' `patterns` is drawn and then
    graded. Lines inside those need no action. Other lines are accepted, rejected or drawn one by
    one. Whatever lies beside no item comes last.
    """
    inside = lines.intersection(patterns.union_all()).length > lines.length / 2
    missed = lines[lines["confidence"].isna() & ~inside]
    actions: list[Action] = []
    drawn_lines: set[int] = set()
    drawn_areas: set[int] = set()

    def draw(areas: pd.Index, fids: pd.Index) -> None:
        for area in areas.difference(list(drawn_areas)):
            actions.extend([Action(), Action(area=area)])
        actions.extend(Action([fid]) for fid in fids.difference(list(drawn_lines)))
        drawn_areas.update(areas)
        drawn_lines.update(fids)

    left_over = []
    for item, fids in item_of.groupby(item_of).groups.items():
        loose = [Action([fid]) for fid in fids[~inside[fids]]]
        if item in outlines:
            actions.append(Action(overruled=outlines[item]))
            left_over += loose
        else:
            actions += loose
        near = [
            table.index[table.sindex.query(lines.geometry[fids], "dwithin", distance=BESIDE_M)[1]]
            for table in (patterns, missed)
        ]
        draw(near[0], near[1][missed.length[near[1]] > BESIDE_M])
    actions += left_over
    draw(patterns.index, missed.length.sort_values(ascending=False).index)
    return actions


class Rating:
    """Rates the strip as it would be after some actions, against the labels."""

    def __init__(self, folder: Path, lines: GeoDataFrame) -> None:
        self.lines = lines
        drawn = folder / "drawn"
        shutil.rmtree(drawn, ignore_errors=True)
        shutil.copytree(folder / "found", drawn)
        missed = lines[lines["confidence"].isna()].assign(crack_id=lambda rows: rows.index)
        missed[["crack_id", "review", "geometry"]].to_file(
            drawn / "cracks.gpkg", layer="cracks", mode="a"
        )
        self.stored = read_result(drawn)
        self.plan = saved_plan(self.stored, drawn)

        labelled = read_result(folder / "labelled", beside=self.stored.plane)
        ratings = rate(labelled, self.plan.layout, self.plan.standard)
        self.labels_pci = pci_of(ratings.units)
        areas = GeoDataFrame(ratings.inventory.areas)
        areas = areas.dissolve(["pattern", "type", "severity"]).reset_index()
        self.patterns = GeoDataFrame(
            {
                "type": np.take(TYPES, areas["type"]),
                "severity": np.take(self.plan.standard.severities, areas["severity"]),
                "area_id": 10_000 + areas.index,
                "review": "accepted",
            },
            geometry=self.stored.plane.to_layer(areas.geometry.to_numpy()),
            crs=lines.crs,
        )

    def errors_after(self, actions: list[Action]) -> np.ndarray:
        lines, stored = self.lines, self.stored
        is_settled = lines.index.isin([fid for action in actions for fid in action.fids])
        is_present = np.where(is_settled, lines["is_true"], lines["confidence"].notna())
        ids = lines["crack_id"].fillna(lines.index.to_series())[is_present]
        is_kept = stored.cracks["crack_id"].isin(ids).to_numpy()
        drawn = self.patterns.loc[[each.area for each in actions if each.area is not None]]
        drawn = GeoDataFrame(
            pd.DataFrame(drawn), geometry=stored.plane.to_metres(drawn.geometry.to_numpy())
        )
        overruled = np.array([each.overruled for each in actions if each.overruled], object)
        stored = replace(
            stored,
            lines=stored.lines[is_kept],
            cracks=stored.cracks[is_kept].reset_index(drop=True),
            stations=stored.stations[stored.stations["crack_id"].isin(ids)],
            areas=pd.concat([stored.areas, drawn], ignore_index=True),
            rejected_areas=stored.plane.to_metres(overruled),
        )
        units = rate(stored, self.plan.layout, self.plan.standard).units
        return np.abs(pci_of(units) - self.labels_pci)


def pci_of(units: pd.DataFrame) -> np.ndarray:
    return units["pci"].fillna(units["pci_high"]).to_numpy(float)


@main.command("spot-check")
@split_option
@keep_option
@click.option("--checks", default=200)
def spot_check(split: str, keep: Path | None, checks: int) -> None:
    """Count how often the 90% intervals hold the truth."""
    with work_folder(keep) as folder:
        _, lines = judged_strip(folder, split)
        ground = read_file(folder / "found/cracks.gpkg", layer="coverage").union_all()
    lines = lines[["confidence", "review", "is_true", "geometry"]].set_crs(
        None, allow_override=True
    )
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
            is_seen = np.isin(
                range(len(lines)), lines.sindex.query(squares.geometry[:count], "intersects")[1]
            )
            reviewed = lines.assign(
                review=lines["review"].mask(is_seen & ~lines["is_true"], "rejected")
            )
            check = estimate_errors(squares[:count], reviewed[is_found | is_seen], NO_AREAS)
            for share, true in truth.items():
                estimate, low, high = getattr(check, share)
                rows.append((count, share, true, estimate, high - low, true < low, true > high))
    columns = ["squares", "share", "truth", "estimate", "width", "too high", "too low"]
    table = pd.DataFrame(rows, columns=columns).groupby(columns[:2]).mean()
    print(table.assign(held=1 - table["too high"] - table["too low"]).round(3))


@main.command()
def drawn() -> None:
    """Draw the example's cracks 2 px beside their true lines, and compare the widths they get."""
    examples = Path(__file__).resolve().parents[1] / "examples"
    with work_folder(None) as folder:
        result = geocrack.segment(examples / "road.tif", folder / "result")
        pixel_mm = result.summary["pixel_mm"]
        truth = read_file(examples / "road_truth.geojson").to_crs(result.cracks.crs)
        truth = truth[truth["kind"] != "sealed"]
        beside = truth.simplify(pixel_mm / 1000).offset_curve(2 * pixel_mm / 1000).line_merge()
        cracks = result.cracks[:0].reindex(truth.index).set_geometry(beside)
        cracks.to_file(result.folder / "cracks.gpkg", layer="cracks")
        widths_mm = geocrack.update(result.folder).cracks["width_mean_mm"].to_numpy()
    errors_px = np.abs(widths_mm - truth["width_mean_mm"]) / pixel_mm
    print(f"{(errors_px <= 0.5).sum()} of {len(truth)} lines are within 0.5 px")
    print(f"error: mean {errors_px.mean():.2f} px, greatest {errors_px.max():.2f} px")


if __name__ == "__main__":
    main()
