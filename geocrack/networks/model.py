"""A model: a torch network with its weights and its description."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from geocrack.core.errors import UsageError
from geocrack.core.paths import UserPath, user_path
from geocrack.networks.blocks import Published
from geocrack.networks.cascade_lite import CascadeLite
from geocrack.networks.convnext_unet import ConvNeXtUNet
from geocrack.networks.fast_unet import FastUNet
from geocrack.networks.files import (
    FORMAT_VERSION,
    Description,
    ModelFile,
    locate,
    read,
    reporting_damage,
)
from geocrack.networks.int8 import QuantisedUNet
from geocrack.networks.resnet_aspp_unet import ResNetASPPUNet
from geocrack.networks.se_ru_net import SERUNet, SEUNet
from geocrack.networks.topology import COVERAGE_HEAD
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
    """A torch network with its weights, and what its file says of them."""

    network: Network
    description: Description
    quantised: QuantisedUNet | None = None
    """The int8 weights of a fast-unet, which a CPU uses in place of `network`."""

    def save(self, path: UserPath) -> None:
        """Write the model file. Kernels are stored in float16, and all else as it is."""
        weights = {
            key: (tensor.half() if tensor.ndim == 4 else tensor).cpu().contiguous().numpy()
            for key, tensor in self.network.state_dict().items()
        }
        ModelFile(self.description, weights, self.quantised).write(user_path(path))


def build(name: str, **options: Any) -> Network:
    """Return an untrained network, at its paper's size unless `options` say otherwise."""
    if name not in NETWORKS:
        raise UsageError(name, "no such network", f"Use one of {', '.join(NETWORKS)}")
    try:
        return NETWORKS[name](**options)
    except (TypeError, ValueError) as error:
        cause = f"its options are wrong ({str(error).rpartition('() ')[2]})"
        raise UsageError(name, cause, "See the manual's page on networks") from error


def with_coverage_head(model: Model) -> Model:
    """Return a fast-unet that finds the same cracks, with an untrained coverage head."""
    options = model.description.options | {"coverage_head": True}
    network = build(model.description.network, **options)
    weights = model.network.state_dict()
    kept = {key: each for key, each in weights.items() if key.split(".")[0] not in COVERAGE_HEAD}
    network.load_state_dict(kept, strict=False)
    description = replace(model.description, options=options, format_version=FORMAT_VERSION)
    return Model(network.eval(), description)


def load(model: UserPath) -> Model:
    """Load a model that is given by its path, or by its name if it is shipped."""
    description, weights, quantised = read(model)
    with reporting_damage(locate(model)):
        network = NETWORKS[description.network](**description.options)
        network.load_state_dict({key: torch.tensor(each) for key, each in weights.items()})
    return Model(network.eval(), description, quantised)
