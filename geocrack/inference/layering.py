"""fast-unet as the layers that `sweep` takes."""

import copy
from functools import partial

import torch
from torch import Tensor, nn

from geocrack.inference.fusing import Packed
from geocrack.inference.squaring import squares_on_cpu
from geocrack.inference.sweeping import Layer
from geocrack.networks.fast_unet import SQUARES_REACH_PX, FastUNet, Up, squares

_SIGNED = {2: torch.int16, 4: torch.int32}


def layers_of(network: FastUNet, packed: bool) -> list[Layer]:
    """From a network that `for_inference` gave. The last two give its logits."""
    layers: list[Layer] = []

    def then(layer: Layer) -> Layer:
        layers.append(layer)
        return layer

    def through(part: nn.Module, layer: Layer, relu: bool = True) -> Layer:
        for each in (copy.copy(x) for x in part.modules() if isinstance(x, nn.Conv2d)):
            reach_px, each.padding = int(each.padding[0]) * layer.step_px, (0, 0)
            plain = nn.Sequential(each, nn.ReLU(True)) if relu else each
            compute = Packed(each, relu) if packed else plain
            layer = then(Layer(compute, (layer,), layer.step_px * each.stride[0], reach_px))
        return layer

    def up(part: Up, coarse: Layer, skip: Layer) -> Layer:
        doubled = through(_doubled(part.narrow[0]), coarse, relu=False)
        return then(Layer(_added, (doubled, skip), skip.step_px))

    def features(shrink: int, glanced: Layer | None) -> tuple[Layer, Layer]:
        like = network.cells.weight
        first = partial(squares_on_cpu if like.is_cpu else squares, dtype=like.dtype)
        at4 = then(Layer(first, (), 4 * shrink, SQUARES_REACH_PX * shrink, shrink))
        at4 = through(network.encode4, through(network.embed, at4))
        at8 = through(network.encode8, at4)
        at16 = through(network.encode16, at8)
        skip = then(Layer(torch.add, (at8, glanced), at8.step_px)) if glanced else at8
        at8 = through(network.decode8, up(network.up8, at16, skip))
        return through(network.decode4, up(network.up4, at8, at4)), at16

    glanced = None
    if network.glance is not None:
        glanced = through(network.glance, features(2, None)[0], relu=False)
    at4, at16 = features(1, glanced)
    through(network.crack, at4, relu=False)
    through(network.cells, at16, relu=False)
    return layers


def _doubled(layer: nn.Module) -> nn.Module:
    """A copy with its channels twice over, which in memory is each cell twice in a row."""
    layer = copy.deepcopy(layer)
    for name, values in list(layer.named_parameters()):
        setattr(layer, name, nn.Parameter(torch.cat([values, values]), requires_grad=False))
    return layer


def _added(doubled: Tensor, skip: Tensor) -> Tensor:
    """What is left of `Up` after `_doubled`."""
    rows = doubled.permute(0, 2, 3, 1).unflatten(3, (2, -1)).flatten(2, 3)
    pairs = skip.permute(0, 2, 3, 1).unflatten(1, (-1, 2)) + rows[:, :, None]
    pairs.view(_SIGNED[pairs.itemsize]).clamp_(min=0)  # a ReLU, in a sixth of the time
    return pairs.flatten(1, 2).permute(0, 3, 1, 2)
