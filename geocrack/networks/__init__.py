"""The networks, and the file that holds a trained one. Names that need torch load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geocrack.networks.files import Description, locate, read, shipped
from geocrack.networks.int8 import QuantisedUNet

if TYPE_CHECKING:
    from geocrack.networks.blocks import Published
    from geocrack.networks.fast_unet import FastUNet, Logits
    from geocrack.networks.model import Model, Network, build, load

__all__ = [
    "Description",
    "FastUNet",
    "Logits",
    "Model",
    "Network",
    "Published",
    "QuantisedUNet",
    "build",
    "load",
    "locate",
    "read",
    "shipped",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "fast_unet" if name == "Logits" else "model"
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return __all__
