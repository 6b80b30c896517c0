"""The models that come with geocrack."""

from typing import Any

from geocrack import networks

_PURPOSES = {
    "fast-unet": "The default, for any surface and for mosaics of any size",
    "vs-unet": "The road paper's network, with blocks that see several scales",
    "se-ru-net": "The tunnel paper's network, with residual blocks and channel attention",
    "resnet-aspp-unet": "The facade paper's network, with an ImageNet encoder",
    "cascade-lite": "The dam paper's network, in two stages that share their weights",
}


def models() -> list[dict[str, Any]]:
    """The facts of each shipped model. Speed and accuracy are None until they are measured."""
    shipped = networks.shipped()
    rows = []
    for name in (name for name in _PURPOSES if name in shipped):
        model = networks.load(name)
        description = model.description
        rows.append(
            {
                "name": name,
                "purpose": _PURPOSES[name],
                "parameters": sum(each.numel() for each in model.network.parameters()),
                "megabytes": shipped[name].stat().st_size / 1e6,
                "options": description.options,
                "megapixels_per_second": description.card.get("megapixels_per_second"),
                "centre_line_iou": description.card.get("centre_line_iou"),
                "measured_on": description.card.get("measured_on"),
                "training": description.training,
            }
        )
    return rows
