"""The optimisers of a recipe, and which of a network's parameters each one takes."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from geocrack.networks import Network, Published
from geocrack.training.recipe import Recipe

# Shares of the recipe's learning rate, chosen by judgement.
_ADAMW_RATE = 0.4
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

    Muon takes the kernels that mix many channels, except an ImageNet encoder's: it is slow on them.
    """
    rate = recipe.learning_rate
    if recipe.optimiser == "adam":
        return [(torch.optim.Adam(network.parameters(), rate), 1)]
    imagenet: list[Tensor] = []
    if isinstance(network, Published) and network.imagenet:
        for layer, _ in network.imagenet_layers():
            imagenet += [each for each in layer.parameters() if each.ndim > 1]
    taken = set(imagenet)
    kernels = [
        layer.weight
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d)
        and layer.groups == 1
        and layer.out_channels > 3
        and name != "crack"
        and layer.weight not in taken
    ]
    taken |= set(kernels)
    rest = [each for each in network.parameters() if each not in taken]
    shares: list[tuple[torch.optim.Optimizer, float]] = [
        (Muon(kernels, rate, precision), 1),
        (torch.optim.AdamW(rest, rate, weight_decay=0), _ADAMW_RATE),
    ]
    if imagenet:
        optimiser = torch.optim.AdamW(imagenet, rate, weight_decay=0, fused=True)
        shares.append((optimiser, _IMAGENET_RATE))
    return shares
