"""What a run is asked for, and what its caller gets back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from geocrack.segmentation.tile_task import Subject
from geocrack.tracing import CLEANING, Cleaning

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, kw_only=True)
class Settings:
    threshold: float
    tile_px: int
    mask: bool
    formats: Sequence[str]
    record: dict[str, Any]
    """What the summary says of the model and of the options."""
    cleaning: Cleaning = CLEANING


@cache
def versions() -> dict[str, str]:
    names = "geocrack", "onnxruntime", "torch", "rasterio", "pyproj", "shapely"
    return {name: version(name) for name in names}


def notices_of(subjects: Sequence[Subject]) -> list[str]:
    return [
        f"{subject.view.name}: {notice}" if len(subjects) > 1 else notice
        for subject in subjects
        for notice in subject.view.notices
    ]
