"""A model: a torch network with its weights and its description."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from geocrack.core.errors import UsageError
from geocrack.networks.blocks import Published
from geocrack.networks.cascade_lite import CascadeLite
from geocrack.networks.convnext_unet import ConvNeXtUNet
from geocrack.networks.fast_unet import FastUNet
from geocrack.networks.files import Description, ModelFile, opening, read
from geocrack.networks.integers import QuantisedUNet
from geocrack.networks.resnet_aspp_unet import ResNetASPPUNet
from geocrack.networks.se_ru_net import SERUNet, SEUNet
from geocrack.networks.unet import UNet
from geocrack.networks.vs_unet import VSUNet

Network = FastUNet | Published

NETWORKS: dict[str, type[Network]] = {
    "fast-unet": FastUNet,
    "vs-unet": VSUNet,
    "se-ru-net": SERUNet,
    "resnet-aspp-unet": ResNetASPPUNet,
    "cascade-lite": CascadeLite,
    "unet": UNet,
    "se-unet": SEUNet,
    "convnext-unet": ConvNeXtUNet,
}


@dataclass(frozen=True, slots=True)
class Model:
    network: Network
    description: Description
    integers: QuantisedUNet | None = None
    """What finds the cracks, where there is one. `network` is then for training and export."""

    def save(self, path: Path) -> None:
        """Kernels are stored in float16. Batch norm's statistics need the range of float32."""
        weights = {
            key: (tensor.half() if tensor.ndim == 4 else tensor).cpu().contiguous().numpy()
            for key, tensor in self.network.state_dict().items()
        }
        ModelFile(self.description, weights, self.integers).write(path)


def build(name: str, **options: Any) -> Network:
    """An untrained network, at its paper's size unless the options say otherwise."""
    if name not in NETWORKS:
        raise UsageError(name, "no such network", f"Use one of {', '.join(NETWORKS)}")
    try:
        return NETWORKS[name](**options)
    except (TypeError, ValueError) as error:
        cause = f"its options are wrong ({str(error).rpartition('() ')[2]})"
        raise UsageError(name, cause, "See docs/networks.md") from error


def load(model: str | PathLike[str]) -> Model:
    """Load a shipped model by its name, or a model file."""
    description, weights, integers = read(model)
    with opening(model):
        network = NETWORKS[description.network](**description.options)
        network.load_state_dict({key: torch.tensor(each) for key, each in weights.items()})
    return Model(network.eval(), description, integers)
