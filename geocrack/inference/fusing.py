"""A trained network in fewer layers that compute the same function."""

import copy
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from geocrack.networks import Network
from geocrack.networks.fast_unet import Residual


def for_inference(network: Network, device: torch.device, precision: torch.dtype) -> Network:
    """Return a copy on `device`, with batch norms and shortcuts folded into their convolutions."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    _fold_batch_norms(network)
    for name, module in list(network.named_modules()):
        if isinstance(module, Residual):
            # Adding the input is the same as adding 1 to the centre of each channel's own kernel.
            convolution = module.convolution[0]
            convolution.get_parameter("weight")[:, :, 1, 1].diagonal().add_(1)
            network.set_submodule(name, nn.Sequential(convolution, nn.ReLU(inplace=True)))
    return network.to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _fold_batch_norms(network: Network) -> None:
    """Fold each batch norm that directly follows a convolution into it."""
    sequences = [module for module in network.modules() if isinstance(module, nn.Sequential)]
    for sequence in sequences:
        for (owner, index), (next_owner, next_index) in pairwise(list(_positions(sequence))):
            layer = owner[index]
            following = next_owner[next_index]
            if isinstance(layer, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
                owner[index] = fuse_conv_bn_eval(layer, following)
                next_owner[next_index] = nn.Identity()


def _positions(sequence: nn.Sequential) -> Iterator[tuple[nn.Sequential, int]]:
    """Yield the sequence and the index that hold each layer, however deeply sequences nest."""
    for index, layer in enumerate(sequence):
        if isinstance(layer, nn.Sequential):
            yield from _positions(layer)
        elif not isinstance(layer, nn.Identity):
            yield sequence, index
