"""What each crack and pattern does to a result's rating, which sets the order of its review."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from geocrack.condition.assessment import rate
from geocrack.condition.distress_types import TYPES
from geocrack.condition.indices import Deducts, Weighted
from geocrack.condition.inputs.units import LayoutOptions
from geocrack.condition.inventory import Inventory
from geocrack.condition.plan import plan_survey, saved_plan
from geocrack.condition.scoring import scored_as
from geocrack.condition.standard import ALLIGATOR, BLOCK, SHIPPED, load_standard
from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Floats
from geocrack.results.read import read_result
from geocrack.reviewing.order import Stakes

_USUAL_STANDARD = "astm-d6433"

# These were chosen by judgement.
_SEVERITY_STEP = 3
"""Under a standard with no index of densities, a severity counts this many times the one below."""
_PATTERN_M_PER_M2 = 3


def stakes_of(folder: Path) -> Stakes:
    """Rate a result as its survey does or, if it has none, as a pavement under ASTM D6433.

    One that cannot be rated, as with no scale, has no stakes, and is reviewed by length.
    """
    severities = {name: list(load_standard(name).severities) for name in SHIPPED}
    try:
        stored = read_result(folder)
        if (folder / "survey.json").exists():
            plan = saved_plan(stored, folder)
            severities = {plan.standard_name: list(plan.standard.severities)}
        else:
            plan = plan_survey(stored, _USUAL_STANDARD, LayoutOptions())
        inventory = rate(stored, plan.layout, plan.standard).inventory
    except GeocrackError:
        return Stakes(severities=severities)

    entries = inventory.entries.loc[inventory.counted.index]
    areas = inventory.areas
    of_entries, of_areas, _ = np.split(_stakes(inventory), np.cumsum([len(entries), len(areas)]))
    crack_id = inventory.observed.cracks["stored_id"].to_numpy()[entries["crack"]]
    areas = areas.assign(stake=of_areas)[areas["type"].isin([ALLIGATOR, BLOCK])]
    patterns = areas.groupby("pattern").agg(
        geometry=("geometry", shapely.union_all),
        type=("type", "first"),
        severity=("severity", "max"),
        stake=("stake", "sum"),
    )
    is_surveyed = len(severities) == 1
    return Stakes(
        cracks=pd.Series(of_entries).groupby(crack_id).sum(),
        patterns=patterns.assign(
            geometry=stored.plane.to_layer(patterns["geometry"].to_numpy(object)),
            type=[TYPES[code] for code in patterns["type"]],
            severity=np.take(plan.standard.severities, patterns["severity"])
            if is_surveyed
            else None,
        ),
        severities=severities,
    )


def _stakes(inventory: Inventory) -> Floats:
    """Return how far its unit's index would move without each of `inventory.items`."""
    standard = inventory.standard
    index = standard.index
    items = inventory.items()
    quantity = items["quantity"].to_numpy(float) * items["scored"].to_numpy(bool)
    unit = items["unit"].to_numpy(int)
    if not isinstance(index, Deducts | Weighted):
        is_area = items["type"].isin([ALLIGATOR, BLOCK]).to_numpy()
        weight = quantity * np.where(is_area, _PATTERN_M_PER_M2, 1)
        weight *= float(_SEVERITY_STEP) ** items["worst"].to_numpy(float)
        return weight / np.sqrt(np.fmax(np.bincount(unit, weight)[unit], 1e-9))

    stakes = np.zeros(len(items))
    rows = np.flatnonzero(quantity > 0)
    if not len(rows):
        return stakes
    keys, key = scored_as(items.iloc[rows], "severity", standard)
    unit = unit[rows]
    density = 100 * quantity[rows] / np.fmax(inventory.layout.surveyed_m2, 1e-9)[unit]
    totals = np.zeros((len(keys), len(inventory.layout.units)))
    np.add.at(totals, (key, unit), density)
    without = totals[:, unit]
    without[key, np.arange(len(rows))] -= density
    before, after = (
        index.score(dict(zip(keys, densities.clip(0), strict=True)))
        for densities in (totals, without)
    )
    stakes[rows] = np.abs(after - before[unit])
    return stakes
