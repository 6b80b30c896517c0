"""From a labeller's mask to what the network is taught."""

import cv2
import numpy as np
from skimage.morphology import skeletonize

from geocrack.core.pixels import Bytes, Flags, grown
from geocrack.training.recipe import Group
from geocrack.training.samples import UNKNOWN, Sample


def _under_brush(rgb: Bytes, brush: Flags) -> Flags:
    """The crack inside a loose stroke: what is nearly as dark as the darkest pixels close by."""
    grey = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), 0.9)
    middle = skeletonize(brush)
    width = int(brush.sum() / middle.sum())
    around = cv2.medianBlur(grey, min(4 * width + 15, 99) | 1)
    if grey[middle].mean() > around[middle].mean():  # filled with dust or calcite
        grey, around = around, grey
    dark = cv2.subtract(around, grey) * grown(brush, 2)
    darkest = cv2.dilate(dark, np.ones((min(width + 4, 15) | 1,) * 2))
    crack = (dark > 0.55 * darkest) & (dark > 4) & grown(brush, 1)
    faded = middle & ~grown(crack, width // 4 + 1)
    return crack | grown(skeletonize(crack) | faded, 1)


def teach(rgb: Bytes, mask: Flags | None, group: Group, zoom: float = 1.0) -> Sample:
    """A picture, shrunk by `zoom`, with its targets.

    A brush's width says nothing of the crack, so the rest of the stroke is left out of the loss.
    """
    if zoom != 1:
        rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        if mask is not None:
            size = rgb.shape[1::-1]
            mask = cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 100 * zoom
    shape = rgb.shape[:2]
    weight = np.full(shape, group.background_weight * (group.role != "unlabelled"), np.float32)
    surface = np.full(shape, {"sound": 255, "hidden": 0}.get(group.role, UNKNOWN), np.uint8)
    crack = np.zeros(shape, bool) if mask is None else mask
    if group.role in ("mixed", "unlabelled"):
        red, green, blue = cv2.split(cv2.blur(rgb, (9, 9)).astype(np.float32))
        surface[(green > 1.02 * red) & (green > 1.3 * blue)] = 0  # plants
    if crack.any():
        surface[cv2.dilate(crack.view(np.uint8), np.ones((41, 41))) > 0] = 255
        if group.role != "outline":
            weight[grown(crack, 2)] = 0
            crack = (
                _under_brush(rgb, crack) if group.role == "brush" else grown(skeletonize(crack), 1)
            )
        weight[crack] = 1
    return Sample.of(rgb, crack, weight, np.where(crack, 0, UNKNOWN).astype(np.uint8), surface)
