"""From a labeller's mask to the ground truth that the network learns.

Sizes and thresholds here were chosen by judgement.
"""

import cv2
import numpy as np
from skimage.morphology import skeletonize

from geocrack.core.pixels import Bytes, Flags, Floats, grown
from geocrack.training.label_mask import Label, LabelledTile
from geocrack.training.recipe import Role
from geocrack.training.samples import UNKNOWN, Sample, TruthBand

_THINNEST_OUTLINE_PX = 1.6
"""A mask whose cracks are thinner than this on average is taken for centre lines."""
_UNREVIEWED_WEIGHT = 64
"""A quarter of the full weight."""
_LARGEST_CELL_PX = 90
_FEWEST_CELLS = 6
_SPECKLE_GAP_PX = 55


def sample_from_mask(
    rgb: Bytes, mask: Flags | None, role: Role, background_weight: float = 1
) -> Sample:
    """Make a sample of an image and its crack mask, if it has one. `role` says what is known.

    The width of a brush or a line says nothing of the crack, so its fringe is left out of the loss.
    """
    shape = rgb.shape[:2]
    is_trusted = role not in ("speckle", "unlabelled", "pattern")
    weight = np.full(shape, background_weight * is_trusted, np.float32)
    surface = np.full(shape, {"sound": 255, "hidden": 0}.get(role, UNKNOWN), np.uint8)
    crack = np.zeros(shape, bool) if mask is None else mask
    if role in ("speckle", "mixed", "unlabelled"):
        red, green, blue = cv2.split(cv2.blur(rgb, (9, 9)).astype(np.float32))
        surface[(green > 1.02 * red) & (green > 1.3 * blue)] = 0  # plants
    if crack.any():
        surface[cv2.dilate(crack.view(np.uint8), np.ones((41, 41))) > 0] = 255
    if crack.any() and is_trusted:
        if role != "outline":
            weight[grown(crack, 2)] = 0
            crack = _under_brush(rgb, crack) if role == "brush" else grown(skeletonize(crack), 1)
        weight[crack] = 1
    sealed = np.where(crack, 0, UNKNOWN).astype(np.uint8)
    blocks = np.full(shape, UNKNOWN, np.uint8)
    pattern = np.full(shape, {"unlabelled": UNKNOWN, "pattern": 255}.get(role, 0), np.uint8)
    return Sample.of(
        rgb, crack, weight, sealed=sealed, surface=surface, blocks=blocks, pattern=pattern
    )


def between_cracks(crack: Flags, cell_px: float) -> Flags:
    """The area that cracks divide into pieces up to about `cell_px` across."""
    radius_px = 0.6 * cell_px
    closed = _distance_px(_distance_px(crack) > radius_px) > radius_px
    return _distance_px(_distance_px(~closed) > radius_px / 2) <= radius_px / 2


def _distance_px(flags: Flags) -> Floats:
    return cv2.distanceTransform((~flags).view(np.uint8), cv2.DIST_L2, 3)


def pattern_of_mask(mask: Flags) -> Bytes:
    """The PATTERN band of a labelled image: yes among closed cells, and no where cracks are few."""
    crowded = between_cracks(mask, _LARGEST_CELL_PX)
    pattern = np.where(grown(crowded, 8), UNKNOWN, 0).astype(np.uint8)
    count, areas = cv2.connectedComponents(crowded.view(np.uint8))
    for area in (areas == number for number in range(1, count)):
        pieces, _ = cv2.connectedComponents((area & ~grown(mask, 2)).view(np.uint8))
        if pieces > _FEWEST_CELLS:
            pattern[area] = 255
    return pattern


def pattern_of_speckle(mask: Flags) -> Bytes:
    """The same for a mask of broken marks: yes where they fill an area, and no far from any."""
    pattern = np.where(_distance_px(mask) < _LARGEST_CELL_PX / 2, UNKNOWN, 0).astype(np.uint8)
    pattern[between_cracks(mask, _SPECKLE_GAP_PX)] = 255
    return pattern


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


def sample_from_tile(tile: LabelledTile) -> Sample:
    """Make a sample of a user's labels. They say nothing of sealant, blocks or patterns."""
    labels = tile.label_mask
    if tile.valid is not None:
        labels = np.where(tile.valid, labels, np.uint8(Label.UNKNOWN))
    outline = labels == Label.OUTLINE
    is_thin = outline.sum() < _THINNEST_OUTLINE_PX * skeletonize(outline).sum()
    truth = sample_from_mask(tile.rgb, outline, "line" if is_thin else "outline").truth
    strokes = (labels == Label.STROKE) | (labels == Label.UNREVIEWED)
    if strokes.any():
        stroked = sample_from_mask(tile.rgb, strokes, "brush").truth
        changed = (stroked[..., TruthBand.CRACK] > 0) | (stroked[..., TruthBand.WEIGHT] < 255)
        truth[changed & ~outline] = stroked[changed & ~outline]
    crack, weight, sealed, surface, _, pattern = np.moveaxis(truth, 2, 0)  # views of `truth`
    weight[(labels == Label.UNREVIEWED) & (weight > 0)] = _UNREVIEWED_WEIGHT
    crack[(labels == Label.REJECTED) | (labels == Label.UNKNOWN)] = 0
    weight[labels == Label.REJECTED] = 255
    weight[labels == Label.UNKNOWN] = 0
    surface[labels == Label.UNKNOWN] = UNKNOWN
    sealed[:] = pattern[:] = UNKNOWN
    return Sample(tile.rgb, truth)
