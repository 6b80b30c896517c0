"""What `geocrack.mosaic` writes and returns, and the rules for replacing earlier files."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.raster.gdal import open_dataset, reading

MOSAIC_TAG = "GEOCRACK_MOSAIC"
"""Marks a file as geocrack's own, and holds the name of the first mosaic of its run."""


@dataclass(frozen=True, kw_only=True)
class Mosaic:
    """One GeoTIFF. Without a scale, the fields in metres and `scale_error` are None."""

    path: Path
    kind: str
    """"ground" on the map, "face" in a local grid, or "strip" along a path."""
    pictures: int
    width_px: int
    height_px: int
    crs: str | None
    pixel_mm: float | None
    resolution_px: float
    """How many of its pixels one of the camera's covers at most, over 90% of its area."""
    scale_source: str | None
    scale_error: float | None
    """A relative 90% bound."""
    area_m2: float | None
    masked_share: float
    """The share of what the pictures show that is masked as off the surface."""
    seam_step_px: float | None
    """How far apart the two sides of a seam typically were, before they were aligned."""
    centre_line: Path | None
    length_m: float | None
    """Of the centre line."""


@dataclass(frozen=True, kw_only=True)
class Mosaics:
    """The files of one run, the largest first. It can be given to `geocrack.segment` as a path."""

    mosaics: list[Mosaic]
    left_out: dict[Path, str]
    """The photos that are in no mosaic, each with the reason."""
    notices: list[str]

    @property
    def path(self) -> Path:
        """The first mosaic, which is the only one unless the pictures fell into groups."""
        return self.mosaics[0].path

    @property
    def summary(self) -> dict[str, Any]:
        """All of this as plain values, as `--json` prints it."""
        return {
            "mosaics": [
                {key: str(x) if isinstance(x, Path) else x for key, x in asdict(each).items()}
                for each in self.mosaics
            ],
            "left_out": [{"path": str(path), "reason": why} for path, why in self.left_out.items()],
            "notices": self.notices,
        }

    def __fspath__(self) -> str:
        return str(self.path)


def numbered(output: Path, number: int) -> Path:
    """Return the name of a run's first mosaic, second and so on: ortho.tif, ortho_2.tif."""
    return output if number == 1 else output.with_stem(f"{output.stem}_{number}")


def centre_line_path(mosaic: Path) -> Path:
    return mosaic.with_name(f"{mosaic.stem}_path.gpkg")


def check_output(output: Path, overwrite: bool) -> None:
    """Raise `GeocrackError` unless a mosaic may be written at `output`."""
    if output.suffix.lower() not in (".tif", ".tiff"):
        raise UsageError(output, "a mosaic is a GeoTIFF", "End the name of --output with .tif")
    if output.exists() and _first_of_its_run(output) is None:
        cause = "is in the way, and is not a mosaic that geocrack wrote"
        raise GeocrackError(output, cause, "Move it, or choose another name with --output")
    if output.exists() and not overwrite:
        raise GeocrackError(output, "exists", "Add --overwrite, or choose another --output")


def earlier_files(output: Path) -> list[Path]:
    """Return the further mosaics that an earlier run wrote beside `output`."""
    name = re.compile(rf"{re.escape(output.stem)}_\d+{re.escape(output.suffix)}")
    beside = [path for path in output.parent.iterdir() if name.fullmatch(path.name)]
    return [path for path in beside if _first_of_its_run(path) == output.name]


def _first_of_its_run(path: Path) -> str | None:
    with suppress(GeocrackError), reading(path), open_dataset(path, "GTiff") as dataset:
        return dataset.tags().get(MOSAIC_TAG)
    return None
