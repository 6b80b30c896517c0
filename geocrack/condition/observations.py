"""What a reviewed result holds, sorted into cracks, areas of cracking and other defects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from geocrack.condition.allowance import Allowance, allowance_for
from geocrack.condition.distress_types import CRACK_TYPES, LINE_TYPES, TYPES
from geocrack.condition.overrides import given_severities, given_types
from geocrack.condition.resolution import smallest_width_at_cracks
from geocrack.condition.standard import ALLIGATOR, BLOCK, Standard
from geocrack.condition.widths import Profiles
from geocrack.results.read import StoredResult

_REVIEWED_SHARE = 0.95
"""A result counts as reviewed once this share of its length has been. Chosen by judgement."""
_DEFECT_COLUMNS = ["type", "given_severity", "area_id", "crack_id", "review", "note", "geometry"]


@dataclass(frozen=True, kw_only=True)
class Observations:
    """Types and severities are codes, in which -1 leaves it to the survey."""

    lines: NDArray
    cracks: pd.DataFrame
    """Rows of `StoredResult.cracks`, one for each of `lines`, with these columns too:

    - `given_type`, `given_severity`: what a reviewer typed.
    - `is_vouched`: a reviewer drew it, accepted it or described it.
    - `is_reviewed`: that, or they changed its line.
    - `smallest_width_mm`: the finest crack that shows where it lies.
    """
    profiles: Profiles
    areas: pd.DataFrame
    """Areas whose cracks are not counted by length, for `find_patterns`, in order of priority."""
    excluded: NDArray
    """Polygons in which a reviewer found no pattern."""
    defects: pd.DataFrame
    """Lines and areas that are measured by their own shape, and not by any cracks."""
    allowance: Allowance
    review: dict[str, Any]
    """Counts of the cracks by review, and the share of their length that was reviewed."""


def observations_of(stored: StoredResult, standard: Standard) -> Observations:
    """Sort the lines and areas of a result by what `standard` makes of their types."""
    cracks = _cracks(stored, standard)
    areas = _areas(stored, standard)
    lines = np.asarray(stored.lines)

    # An area with a line's type describes the cracks in it. With none, it stands for a line itself.
    labels = areas[areas["type"].isin(map(TYPES.index, LINE_TYPES))]
    cracks, used = _labelled(cracks, lines, labels)
    is_crack = cracks["given_type"].to_numpy() < len(CRACK_TYPES)
    other_lines = cracks.assign(type=cracks["given_type"], geometry=lines)[~is_crack]
    is_pattern = areas["type"].isin([ALLIGATOR, BLOCK])
    defects = pd.concat([areas[~is_pattern].drop(used), other_lines], ignore_index=True)

    hides_cracks = np.array([standard.distress(kind).hides != "nothing" for kind in TYPES])
    has_rule = bool(standard.alligator or standard.block)
    patterns = areas[is_pattern & (areas["by_reviewer"] | has_rule)]
    patterns = patterns.sort_values("given_severity", ascending=False, kind="stable")
    hiding = areas[~is_pattern & hides_cracks[areas["type"]]]
    kept = cracks if is_crack.all() else cracks[is_crack].reset_index(drop=True)
    stations = stored.stations
    stations = stations if is_crack.all() else stations[stations["crack_id"].isin(kept["crack_id"])]
    return Observations(
        lines=lines[is_crack],
        cracks=kept,
        profiles=Profiles(kept, stations),
        areas=pd.concat([hiding, patterns], ignore_index=True),
        excluded=np.concatenate([stored.rejected_areas, labels["geometry"].to_numpy()]),
        defects=defects[_DEFECT_COLUMNS].astype({"type": np.int8}),
        allowance=allowance_for(stored),
        review=_review(cracks, areas, stored),
    )


def _cracks(stored: StoredResult, standard: Standard) -> pd.DataFrame:
    cracks = stored.cracks
    path = stored.folder / "cracks.gpkg"
    is_drawn = cracks["stored_id"].isna() | cracks["width_mean_mm"].isna()
    is_described = cracks["width_typed"] | cracks[["type", "severity"]].notna().any(axis=1)
    is_vouched = (cracks["review"] == "accepted") | is_drawn | is_described
    return cracks.assign(
        given_type=given_types(cracks, "crack_id", standard, path),
        given_severity=given_severities(cracks, "crack_id", standard, path),
        is_vouched=is_vouched,
        is_reviewed=is_vouched | cracks["edited"],
        smallest_width_mm=smallest_width_at_cracks(stored),
    )


def _areas(stored: StoredResult, standard: Standard) -> pd.DataFrame:
    """The detector finds only alligator cracking, so an area of another type is a reviewer's."""
    areas = pd.DataFrame(stored.areas).reset_index(drop=True)
    path = stored.folder / "cracks.gpkg"
    kind = given_types(areas, "area_id", standard, path)
    by_reviewer = areas["confidence"].isna() | (areas["review"] == "accepted")
    return areas.assign(
        type=np.where(kind < 0, TYPES.index("longitudinal"), kind),
        given_severity=given_severities(areas, "area_id", standard, path),
        by_reviewer=by_reviewer | areas["severity"].notna() | (kind != ALLIGATOR),
        geometry=np.asarray(stored.areas.geometry.array),
    )


def _labelled(
    cracks: pd.DataFrame, lines: NDArray, labels: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Index]:
    """Cracks with the type and severity of the label around their middle, and the labels used."""
    if labels.empty:
        return cracks, labels.index
    middles = shapely.line_interpolate_point(lines, 0.5, normalized=True)
    label, crack = shapely.STRtree(middles).query(labels["geometry"].to_numpy(), "intersects")
    given = {}
    for name, source in {"given_type": "type", "given_severity": "given_severity"}.items():
        around = np.full(len(cracks), -1, np.int8)
        around[crack] = labels[source].to_numpy()[label]
        given[name] = np.where(cracks[name] < 0, around, cracks[name])
    return cracks.assign(**given), labels.index[np.unique(label)]


def _review(cracks: pd.DataFrame, areas: pd.DataFrame, stored: StoredResult) -> dict[str, Any]:
    """Rejected lines count as reviewed, and so do those inside a reviewer's area of cracking.

    A result with no lines is reviewed only if it shows that someone has looked at it.
    """
    is_reviewed = cracks["is_reviewed"].to_numpy(copy=True)
    outlines = areas["geometry"][areas["by_reviewer"] & areas["type"].isin([ALLIGATOR, BLOCK])]
    if len(outlines):
        middles = shapely.line_interpolate_point(stored.lines, 0.5, normalized=True)
        is_reviewed[shapely.STRtree(middles).query(outlines.to_numpy(), "intersects")[1]] = True
    rejected_m = float(shapely.length(stored.rejected).sum())
    reviewed_m = cracks["length_m"][is_reviewed].sum() + rejected_m
    all_m = cracks["length_m"].sum() + rejected_m
    was_looked_at = bool(len(areas) or stored.spot_check) and areas["by_reviewer"].all()
    share = reviewed_m / all_m if all_m else float(was_looked_at)
    return {
        "cracks": len(cracks),
        "accepted": (cracks["review"] == "accepted").sum(),
        "drawn_or_reshaped": cracks["edited"].sum(),
        "rejected": len(stored.rejected),
        "reviewed_m": reviewed_m,
        "unreviewed_m": all_m - reviewed_m,
        "reviewed_share": share,
        "is_reviewed": share >= _REVIEWED_SHARE,
    }
