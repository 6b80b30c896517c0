"""`geocrack.info`: what an image can show, before any time is spent on it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from geocrack.core.paths import UserPath
from geocrack.segmentation.discover import Input
from geocrack.segmentation.estimate import describe_inputs
from geocrack.segmentation.jobs import InputOptions

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def info(
    inputs: Input | Iterable[Input],
    *,
    model: UserPath = "fast-unet",
    device: str = "auto",
    gsd: str | None = None,
    distance: str | None = None,
    aoi: "UserPath | GeoDataFrame | None" = None,
    bands: str | Sequence[int] | None = None,
    linear: bool = False,
    face_slope: str | None = None,
) -> list[dict[str, Any]]:
    """Return each image's size, scale and smallest measurable width, ready for JSON.

    The arguments are those of `segment`. The images' `seconds` add up to the time that it would
    take on this machine, judged from a short trial. Among several inputs, one that cannot be read
    is listed with only `name`, `paths` and `error`.
    """
    options = InputOptions(
        gsd=gsd, distance=distance, aoi=aoi, bands=bands, linear=linear, face_slope=face_slope
    )
    return describe_inputs(inputs, options, model, device)
