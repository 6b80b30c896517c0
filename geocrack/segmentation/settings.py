"""The options of `segment` and `trace`: checked once, and recorded in the summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geocrack.core.errors import UsageError
from geocrack.core.grid import TILE_PX
from geocrack.segmentation.adjustment import DOWNSCALES, cleaning_at
from geocrack.segmentation.jobs import InputOptions
from geocrack.segmentation.tiling import STEP_PX
from geocrack.tracing import CLEANING, Cleaning

if TYPE_CHECKING:
    from geocrack.inference import Segmenter

_MAX_WORKERS = 512
_MAX_TILE_PX = 8192
"""A worker holds several arrays of a tile's size, of up to 200 MB each at this side."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All that decides a result, other than its input files."""

    input_options: InputOptions
    segmenter: "Segmenter | None"
    """The model. None when a mask is traced."""
    threshold: float
    downscale: int | None = None
    """None means that it is chosen for each raster."""
    tile_px: int = TILE_PX
    mask: bool = False
    """Whether to write mask.tif."""
    formats: tuple[str, ...] = ()
    workers: int | None = None
    """How many cores to use, which changes no result. None means all that memory allows."""

    def cleaning_at(self, downscale: int) -> Cleaning:
        """Return the rules that decide which traced lines are cracks, in a raster shrunk so."""
        return cleaning_at(self.segmenter.description, downscale) if self.segmenter else CLEANING

    @property
    def notices(self) -> tuple[str, ...]:
        """The notices that apply to every input, such as that a GPU could not be used."""
        return self.segmenter.notices if self.segmenter else ()

    def record(self) -> dict[str, Any]:
        """Return the summary's `model`, `settings` and `versions`. They hold no folder's name."""
        model = None
        options: dict[str, Any] = {
            "threshold": self.threshold,
            "tile": self.tile_px,
            "mask": self.mask,
        }
        options |= vars(self.input_options) | {"aoi": _aoi_name(self.input_options.aoi)}
        if self.segmenter:
            model = {"name": self.segmenter.description.name, "sha256": self.segmenter.sha256}
            hardware = {"device": self.segmenter.device, "precision": self.segmenter.precision}
            options = hardware | options | {"downscale": self.downscale}
        return {"model": model, "settings": options, "versions": dict(_library_versions())}


def checked_threshold(threshold: float) -> float:
    """Return `--threshold`, or raise a `UsageError` if it is no probability."""
    if not 0 < threshold < 1:
        raise UsageError("--threshold", f"{threshold:g} is not between 0 and 1", "Try 0.5")
    return threshold


def checked_downscale(downscale: int | None) -> int | None:
    """Return `--downscale`, or raise a `UsageError`."""
    if downscale not in (None, *DOWNSCALES):
        raise UsageError("--downscale", f"it cannot be {downscale}", "Give 1, 2, 4 or 8")
    return downscale and int(downscale)


def checked_workers(workers: int | None) -> int | None:
    """Return `--workers`, or raise a `UsageError`."""
    if workers is not None and workers not in range(1, _MAX_WORKERS + 1):
        remedy = f"Give 1 to {_MAX_WORKERS}, or leave it out to use every core"
        raise UsageError("--workers", f"it cannot be {workers}", remedy)
    return workers and int(workers)


def checked_tile(tile_px: int) -> int:
    """Return `--tile` rounded up to a multiple of `STEP_PX`, or raise a `UsageError`."""
    if not 0 < tile_px <= _MAX_TILE_PX:
        remedy = f"Give {STEP_PX} to {_MAX_TILE_PX} pixels, or leave it out"
        raise UsageError("--tile", f"{tile_px} is out of range", remedy)
    return tile_px + -tile_px % STEP_PX


def checked_formats(names: Sequence[str]) -> tuple[str, ...]:
    """Return the names of `--format`, or raise an error now and not after hours of work."""
    if not names:
        return ()
    if isinstance(names, str):
        raise UsageError("formats", "it takes a list of names", f'Write formats=["{names}"]')
    from geocrack.results.exports import check_formats  # it imports pandas, which is slow

    return check_formats(names)


def _aoi_name(aoi: object) -> str | None:
    if aoi is None:
        return None
    return Path(aoi).name if isinstance(aoi, str | PathLike) else type(aoi).__name__


@cache
def _library_versions() -> dict[str, str]:
    names = ("geocrack", "onnxruntime", "torch", "rasterio", "pyproj", "shapely")
    return {name: version(name) for name in names}
