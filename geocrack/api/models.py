"""`geocrack.models`: the models that come with geocrack."""

from typing import Any

from geocrack import networks

_PURPOSES = {
    "fast-unet": "The default: use it for every surface",
    "vs-unet": "For comparison: dilated convolutions",
    "se-ru-net": "For comparison: residual blocks",
    "resnet-aspp-unet": "For comparison: an ImageNet encoder",
    "cascade-lite": "For comparison: two light stages",
}
_PAPERS = {
    "vs-unet": '"A Variable-scale VS-UNet Model for Road Crack Detection"',
    "se-ru-net": (
        'Chang, Rao, Zhao and Li (2021), "Research on Tunnel Crack Segmentation Algorithm Based on '
        'Improved U-Net Network"'
    ),
    "resnet-aspp-unet": (
        'Liu, Ren, Zheng and Niu (2024), "Building exterior wall crack detection based on aerial '
        'images and improved U-Net"'
    ),
    "cascade-lite": (
        'Shui, Zhang, Chen, Xiong and Fu (2023), "Method for lightweight crack segmentation based '
        'on convolutional neural network"'
    ),
}


def models() -> list[dict[str, Any]]:
    """Return a dictionary for each shipped model: its purpose, paper, size, speed and accuracy.

    `paper` is None for geocrack's own network, and so is a figure that has not been measured.
    """
    rows = []
    for name, purpose in _PURPOSES.items():
        if name not in networks.shipped():
            continue
        model = networks.load(name)
        card = model.description.card
        rows.append(
            {
                "name": name,
                "purpose": purpose,
                "paper": _PAPERS.get(name),
                "parameters": sum(each.numel() for each in model.network.parameters()),
                "megabytes": networks.locate(name).stat().st_size / 1e6,
                "options": model.description.options,
                "megapixels_per_second": card.get("megapixels_per_second"),
                "centre_line_iou": card.get("centre_line_iou"),
                "measured_on": card.get("measured_on"),
                "training": model.description.training,
            }
        )
    return rows
