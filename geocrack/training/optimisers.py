"""The optimisers of a recipe, and which of a network's parameters each one takes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from geocrack.networks import Network, Published
from geocrack.networks.topology import COVERAGE_HEAD
from geocrack.training.recipe import Recipe

# Shares of the recipe's learning rate, chosen by judgement.
_ADAM_RATE = 0.4
_IMAGENET_RATE = 0.06


class Muon(torch.optim.Optimizer):
    """The Muon optimiser (Jordan et al. 2024), for convolution kernels.

    torch's own Muon takes only matrices, and needs bfloat16, which many CPUs lack.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float, precision: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr, "momentum": 0.95, "weight_decay": 0.03})
        self._precision = torch.bfloat16 if precision == torch.bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Move each kernel along its gradient with Nesterov momentum, orthogonalised."""
        for group in self.param_groups:
            for kernel in (each for each in group["params"] if each.grad is not None):
                gradient = kernel.grad.flatten(1)
                average = self.state[kernel].setdefault("average", torch.zeros_like(gradient))
                average.lerp_(gradient, 1 - group["momentum"])
                update = _orthogonalised(gradient.lerp(average, group["momentum"]), self._precision)
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.reshape(kernel.shape), alpha=group["lr"])


def _orthogonalised(matrix: Tensor, precision: torch.dtype) -> Tensor:
    """The matrix with all singular values near 1, by Jordan's Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T, precision).T
    matrix = (matrix / (matrix.norm() + 1e-7)).to(precision)
    for _ in range(5):
        gram = matrix @ matrix.T
        step = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, step, matrix, beta=3.4445)
    return matrix


def optimisers_for(
    network: Network, recipe: Recipe, precision: torch.dtype
) -> list[tuple[torch.optim.Optimizer, float]]:
    """Optimisers that cover the network between them, each with its share of the learning rate.

    Parameters whose share is 0 are frozen.
    """
    groups = defaultdict(list)
    for parameter, kind, share in _assigned(network, recipe):
        parameter.requires_grad_(share > 0)
        if share:
            groups[kind, share].append(parameter)
    builders: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "adam": torch.optim.Adam,
        "muon": partial(Muon, precision=precision),
    }
    return [
        (builders[kind](parameters, recipe.learning_rate), share)
        for (kind, share), parameters in groups.items()
    ]


def _assigned(network: Network, recipe: Recipe) -> Iterator[tuple[Tensor, str, float]]:
    """Each parameter, with its optimiser and its share of the learning rate.

    Muon takes the kernels that mix many channels, except an ImageNet encoder's: it is slow on them.
    """
    imagenet: set[Tensor] = set()
    if isinstance(network, Published) and network.imagenet:
        imagenet = {each for layer, _ in network.imagenet_layers() for each in layer.parameters()}
    for name, layer in network.named_modules():
        share = 1 if name.split(".")[0] in COVERAGE_HEAD else recipe.crack_rate
        mixes_many = (
            isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)
            and layer.groups == 1
            and layer.out_channels > 3
            and name not in ("crack", "cells")
        )
        for parameter in layer.parameters(recurse=False):
            if recipe.optimiser == "adam":
                yield parameter, "adam", share
            elif parameter.ndim > 1 and parameter in imagenet:
                yield parameter, "adam", share * _IMAGENET_RATE
            elif parameter.ndim > 1 and mixes_many:
                yield parameter, "muon", share
            else:
                yield parameter, "adam", share * _ADAM_RATE
