"""Finding unmatched cracks in the other epoch's imagery, by the look of the ground around them.

Cracks align the epochs only where both found some. Elsewhere, relief or a seam in a mosaic can put
a crack many pixels from where it is expected. So a small image of each piece of it, with the ground
on either side, is slid over the other epoch's imagery to where the two correlate best.
"""

import cv2
import numpy as np

from geocrack.change.epoch import EpochImagery
from geocrack.change.samples import split_evenly
from geocrack.change.verify import Overlay
from geocrack.core.pixels import Flags, Floats
from geocrack.geo.polylines import Points, as_xy, tree_of

_PIECE_SAMPLES = 14
_HALF_SIDE_PX = 60
_SIDE_GROUND_PX = 12
"""The ground on either side of a crack counts for less with distance, by this deviation."""
_REACH_PX = 48
_LEAST_PEAK = 4.5
"""How far a correlation must stand above those of chance, in standard deviations."""
_RIVAL_SHARE = 0.7
"""A shift is refused if no shift explains what was found with this share of its score."""
_NEIGHBOURHOOD_PX = 200
"""A piece that is not found, such as a new crack, moves as the nearest that was within this."""
_PIECES_AT_ONCE = 16
_TEXTURE_HALF_SIDE = 20


def find_in_other_image(overlay: Overlay, is_sought: Flags) -> Points:
    """Return `overlay.there`, corrected for the samples that are sought."""
    sample, pieces = split_evenly(overlay.own.crack, is_sought, _PIECE_SAMPLES)
    if not (overlay.imagery and len(sample)):
        return overlay.there
    own_imagery, other_imagery = overlay.imagery
    pixel_m = overlay.own.pixel_m
    step_px = max(1, own_imagery.pixel_m / pixel_m, other_imagery.pixel_m / pixel_m)
    here = overlay.here[sample[(pieces.first + pieces.last) // 2]]
    there = overlay.there[sample[(pieces.first + pieces.last) // 2]]
    lines = np.split((overlay.here[sample] - here[pieces.owner]) / step_px, pieces.first[1:])

    half_side = round((_HALF_SIDE_PX + _REACH_PX) / step_px)
    shifts = np.empty(len(pieces), complex)
    for batch in np.array_split(np.arange(len(pieces)), len(pieces) // _PIECES_AT_ONCE + 1):
        ours = own_imagery.squares(here[batch] * pixel_m, step_px * pixel_m, half_side)
        theirs = other_imagery.squares(there[batch] * pixel_m, step_px * pixel_m, half_side)
        for piece, own, other in zip(batch, ours, theirs, strict=True):
            weights = _weights(lines[piece], step_px)
            shifts[piece] = step_px * _best_shift(_texture(own), _texture(other), weights)

    is_found = np.isfinite(shifts)
    _, nearest = tree_of(here[is_found]).query(as_xy(here), distance_upper_bound=_NEIGHBOURHOOD_PX)
    corrected = overlay.there.copy()
    corrected[sample] += np.append(shifts[is_found], 0)[nearest][pieces.owner]
    return corrected


def compare_textures(
    ours: EpochImagery, theirs: EpochImagery, here: Points, there: Points
) -> tuple[float, float]:
    """Return how well two images correlate around some places, and their ratio of fine detail.

    The places are in metres, and the ratio is of their detail over ours. Each is a median.
    """
    step_m = max(ours.pixel_m, theirs.pixel_m)
    templates = ours.squares(here, step_m, _TEXTURE_HALF_SIDE)
    images = theirs.squares(there, step_m, 2 * _TEXTURE_HALF_SIDE)
    likeness, ratios = [], []
    for template, image in zip(map(_detail, templates), map(_detail, images), strict=True):
        scores = cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED)
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        likeness.append(scores.max() if template.any() else 0)
        ratios.append(
            image[row:, column:][: len(template), : len(template)].std() / (template.std() + 1e-9)
        )
    return float(np.median(likeness)), float(np.median(ratios))


def _detail(square: Floats) -> Floats:
    """Return an image's fine detail, which is 0 where it has no pixels."""
    is_known = np.isfinite(square)
    square = np.where(is_known, square, square[is_known].mean() if is_known.any() else 0)
    return (cv2.GaussianBlur(square, (3, 3), 0.7) - cv2.blur(square, (7, 7))) * is_known


def _texture(square: Floats) -> Floats:
    """Return its detail at an even contrast, so that no shadow's edge outweighs the rest."""
    detail = _detail(square)
    return detail / np.sqrt(cv2.blur(detail * detail, (15, 15)).clip(0) + 1e-5)


def _weights(line: Points, step_px: float) -> Floats:
    """Return a square of weights, which fall with the distance from a line about its centre."""
    half_side = round(_HALF_SIDE_PX / step_px)
    is_off_line = np.ones((2 * half_side + 1,) * 2, np.uint8)
    vertices = np.rint(as_xy(np.r_[line, line[-1]]) + half_side).astype(np.int32)
    cv2.polylines(is_off_line, [vertices], False, 0)
    distance_px = cv2.distanceTransform(is_off_line, cv2.DIST_L2, 3) * np.float32(step_px)
    return np.exp(-np.square(distance_px / _SIDE_GROUND_PX) / 2)


def _best_shift(ours: Floats, theirs: Floats, weights: Floats) -> complex:
    """Return how far the middle of our image has moved in theirs, or NaN if it is not found."""
    side = len(weights)
    reach = (len(ours) - side) // 2

    def score(our_row: int, our_column: int, image: Floats) -> Floats:
        template = weights * ours[our_row : our_row + side, our_column : our_column + side]
        # Neighbouring pixels are alike, so chance gives a deviation of twice the template's norm.
        return cv2.matchTemplate(image, template, cv2.TM_CCORR) / (2 * cv2.norm(template) + 1e-9)

    scores = score(reach, reach, theirs)
    squares = np.square(np.arange(1 - reach, reach) / reach)
    preferred = scores[1:-1, 1:-1] - squares - squares[:, None]  # of equals, the nearer
    row, column = (
        int(index) + 1 for index in np.unravel_index(preferred.argmax(), preferred.shape)
    )
    if scores[row, column] < _LEAST_PEAK:
        return complex(np.nan)
    # What was found may be a joint or another crack, which lies in that place in our image too.
    unmoved = score(row, column, theirs[row : row + side, column : column + side]).item()
    if np.hypot(row - reach, column - reach) > 2 and unmoved > _RIVAL_SHARE * scores[row, column]:
        return complex(np.nan)
    across = parabola_peak(*scores[row, column - 1 : column + 2])
    down = parabola_peak(*scores[row - 1 : row + 2, column])
    return complex(column - reach + across, row - reach + down)


def parabola_peak(left: Floats, middle: Floats, right: Floats) -> Floats:
    """Return where the parabola through three evenly spaced values peaks, from -1 to 1."""
    return np.clip((right - left) / (2 * np.maximum(2 * middle - left - right, 1e-9)), -1, 1)
