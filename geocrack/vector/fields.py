"""Finding the fields of a layer that name its features."""

import re
from collections.abc import Sequence

import pandas as pd

from geocrack.core.errors import GeocrackError
from geocrack.vector.read import MEASURES
from geocrack.vector.table import UNDECODED, field_name


def find_field(table: pd.DataFrame, wanted: str, name: str) -> str:
    """Return the field that the user typed as `wanted`, in any letter case, in the file `name`."""
    if wanted in table:
        return wanted
    fields = [field for field in table if field not in ("geometry", MEASURES)]
    for field in fields:
        if field_name(field) == field_name(wanted):
            return field
    remedy = f"Use one of {', '.join(fields)}" if fields else "Add one"
    raise GeocrackError(name, f"it has no field {wanted}", remedy)


def fields_like(table: pd.DataFrame, patterns: Sequence[str]) -> list[str]:
    """Return the fields that match any of the patterns and are not all blank, the likeliest first.

    Those with no blanks come first, and otherwise they are in the order of the patterns.
    """
    matches = [
        field for pattern in patterns for field in table if re.fullmatch(pattern, field, re.I)
    ]
    is_blank = {field: as_labels(table[field]).isna() for field in matches}
    filled = [field for field in is_blank if not is_blank[field].all()]
    return sorted(filled, key=lambda field: bool(is_blank[field].any()))


def as_labels(values: pd.Series) -> pd.Series:
    """Return a field as whole numbers if all its values are, or else as text. Blanks are null."""
    if pd.api.types.is_numeric_dtype(values) and (values.dropna() % 1 == 0).all():
        return values.astype("Int64")
    return (
        values.astype("string")
        .str.replace("[\\s\xa0]+", " ", regex=True)
        .str.strip()
        .replace("", None)
    )


def refuse_undecoded(labels: pd.Series, name: str) -> None:
    """Raise if names that will be printed in a report have lost characters to a wrong encoding."""
    for label in labels.dropna().astype(str):
        if UNDECODED in label:
            cause = f"the name {label} cannot be read, since its encoding is not UTF-8"
            raise GeocrackError(name, cause, "Save the file again as UTF-8")
