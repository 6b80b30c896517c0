"""What each crack and pattern does to a result's rating, which sets the order of its review."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from geocrack.condition.assessment import rate
from geocrack.condition.distress_types import TYPES
from geocrack.condition.indices import Deducts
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
"""Under a standard with no deduct curves, each severity counts this many times the one before."""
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
    words = plan.standard.severities if len(severities) == 1 else [None] * 10
    return Stakes(
        cracks=pd.Series(of_entries).groupby(crack_id).sum(),
        patterns=patterns.assign(
            geometry=stored.plane.to_layer(patterns["geometry"].to_numpy(object)),
            type=[TYPES[code] for code in patterns["type"]],
            severity=[words[code] for code in patterns["severity"]],
        ),
        severities=severities,
    )


def _stakes(inventory: Inventory) -> Floats:
    """Return each of `inventory.items`' share of what its unit loses."""
    standard = inventory.standard
    items = inventory.items()
    quantity = items["quantity"].to_numpy(float) * items["scored"].to_numpy()
    unit = items["unit"].to_numpy(int)
    if not isinstance(standard.index, Deducts):
        is_area = items["type"].isin([ALLIGATOR, BLOCK]).to_numpy()
        weight = quantity * np.where(is_area, _PATTERN_M_PER_M2, 1)
        weight *= float(_SEVERITY_STEP) ** items["worst"].to_numpy(float)
        return weight / np.sqrt(np.fmax(np.bincount(unit, weight)[unit], 1e-9))

    rows = np.flatnonzero(quantity > 0)
    keys, key = scored_as(items.iloc[rows], "severity", standard)
    total = pd.Series(quantity[rows]).groupby([unit[rows], key]).transform("sum").to_numpy()
    density = 100 * total / np.fmax(inventory.layout.surveyed_m2[unit[rows]], 1e-9)
    stakes = np.zeros(len(items))
    for place, scored in enumerate(keys):
        stakes[rows[key == place]] = standard.index.deduct(scored, density[key == place])
    stakes[rows] *= quantity[rows] / total
    return stakes
