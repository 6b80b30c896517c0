"""Reading the `type` and `severity` that a reviewer has typed, as one standard understands them."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from geocrack.condition.distress_types import FOUND_TYPES, TYPES
from geocrack.condition.standard import Standard
from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.pixels import Ints

_OTHER_NAMES = {
    "raveling": "ravelling",
    "fatigue": "alligator",
    "circumferential": "transverse",
    "patching": "patch",
    "spalling": "spall",
}
_SYNONYMS = (("low", "light", "l"), ("medium", "moderate", "m"), ("high", "heavy", "h"))
"""So that one review serves each of the standards for roads."""


def given_types(table: pd.DataFrame, id_field: str, standard: Standard, path: Path) -> Ints:
    """Return each row's `type` as its place in `TYPES`, or -1 where the survey is to decide.

    The standard's own name for a type will do. `id_field` and `path` are for errors.
    """
    codes = _type_codes(standard)
    if standard.geometry.angle_deg == 45:  # which leaves no room for diagonal cracks
        codes["diagonal"] = -1
    return _codes(table, "type", id_field, codes, list(TYPES), path)


def inspected_types(typed: str | Iterable[str], standard: Standard) -> list[str]:
    """Return the types that `--inspected` names: "all", or a list that may have commas in it."""
    texts = [typed] if isinstance(typed, str) else typed
    names = [_plain(name) for text in texts for name in re.split("[,;]", text) if name.strip()]
    others = [kind for kind in standard.distresses if kind not in FOUND_TYPES]
    if names and not others:
        cause = "this standard's file lists no distress besides cracking"
        raise UsageError(
            "--inspected", cause, "Leave the option out, or add them under [distresses]"
        )
    if "all" in names:
        return others
    kinds = {_plain(name): TYPES[code] for name, code in _type_codes(standard).items()}
    if unknown := [name for name in names if kinds.get(name) not in (*others, *FOUND_TYPES)]:
        cause = f"this standard has no distress {unknown[0]!r}"
        raise UsageError("--inspected", cause, f"Give all, or some of {', '.join(others)}")
    return [kind for kind in others if kind in map(kinds.get, names)]


def _type_codes(standard: Standard) -> dict[str, int]:
    names = {distress.name: kind for kind, distress in reversed(standard.distresses.items())}
    names |= {kind: kind for kind in TYPES} | _OTHER_NAMES
    return {name + s: TYPES.index(kind) for name, kind in names.items() for s in ("", "s")}


def given_severities(table: pd.DataFrame, id_field: str, standard: Standard, path: Path) -> Ints:
    """Return each row's `severity` as its place among the standard's, or -1 where it has none."""
    codes = {name: code for code, name in enumerate(standard.severities)}
    for synonyms in _SYNONYMS:
        if known := [code for name, code in codes.items() if _plain(name) in synonyms]:
            codes = dict.fromkeys(synonyms, known[0]) | codes
    return _codes(table, "severity", id_field, codes, standard.severities, path)


def _codes(
    table: pd.DataFrame,
    field: str,
    id_field: str,
    codes: dict[str, int],
    choices: list[str],
    path: Path,
) -> Ints:
    by_plain_name = {_plain(name): code for name, code in codes.items()}
    typed = table[field].dropna()
    found = typed.map(_plain).map(by_plain_name)
    if len(unknown := typed[found.isna()]):
        text = unknown.iloc[0]
        row = f"{id_field.removesuffix('_id')} {table[id_field][unknown.index[0]]}"
        likely = get_close_matches(text, choices, 1, cutoff=0.75) or choices
        cause = f"{row} has the {field} {text!r}, which this standard does not know"
        raise GeocrackError(path, cause, f"Change it to {', '.join(likely)}, or clear it")
    return found.reindex(table.index).fillna(-1).to_numpy(np.int8)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
