"""Rounding that lets a reader add up a column."""

from collections.abc import Iterable

import numpy as np


def apportioned(values: Iterable[float], digits: int) -> list[str]:
    """Return values, and then their total, rounded so that they add up to it as printed.

    This is the method of largest remainders. Each is still within one of its last digit.
    """
    steps = np.nan_to_num(np.array(list(values), float)) * 10**digits
    rounded = np.floor(steps + 1e-6)
    total = np.floor(steps.sum() + 0.5 + 1e-6)
    rounded[np.argsort(rounded - steps, kind="stable")[: int(total - rounded.sum())]] += 1
    return [f"{step / 10**digits + 0:,.{digits}f}" for step in (*rounded, total)]
