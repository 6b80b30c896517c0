"""Find, trace and measure cracks in drone orthomosaics and photos.

Names load on first use, so that `geocrack --help` imports neither torch nor GDAL.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geocrack.core.errors import GeocrackError, UsageError

if TYPE_CHECKING:
    from geocrack import networks
    from geocrack.api.compare import compare
    from geocrack.api.evaluate import evaluate
    from geocrack.api.export import export
    from geocrack.api.info import info
    from geocrack.api.models import models
    from geocrack.api.mosaic import mosaic
    from geocrack.api.review import review
    from geocrack.api.segment import segment
    from geocrack.api.survey import Survey, survey
    from geocrack.api.trace import trace
    from geocrack.api.train import train
    from geocrack.api.update import update
    from geocrack.change.output import Changes
    from geocrack.mosaicking.output import Mosaic, Mosaics
    from geocrack.results.result import Batch, Result

__all__ = [
    "Batch",
    "Changes",
    "GeocrackError",
    "Mosaic",
    "Mosaics",
    "Result",
    "Survey",
    "UsageError",
    "compare",
    "evaluate",
    "export",
    "info",
    "models",
    "mosaic",
    "networks",
    "review",
    "segment",
    "survey",
    "trace",
    "train",
    "update",
]

_CLASS_MODULES = {
    "Batch": "results.result",
    "Changes": "change.output",
    "Mosaic": "mosaicking.output",
    "Mosaics": "mosaicking.output",
    "Result": "results.result",
    "Survey": "api.survey",
}


def __getattr__(name: str) -> Any:
    if name == "networks":
        return import_module("geocrack.networks")
    if name not in __all__:
        raise AttributeError(f"module 'geocrack' has no attribute {name!r}")
    module = _CLASS_MODULES.get(name, f"api.{name}")
    return getattr(import_module(f"geocrack.{module}"), name)


def __dir__() -> list[str]:
    return __all__
