"""The tools that scenes are drawn with: random numbers, noise fields and filled shapes."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Floats, Ints

Shape = tuple[int, int]

_SUBPIXELS = 4
_FRACTION_BITS = 4
_FILL_EXCESS_PX = 0.9 / _SUBPIXELS
"""OpenCV fills a polygon's boundary too, which widens it by about this much."""


def chance(rng: Generator, probability: float) -> bool:
    """Return True with the given probability."""
    return bool(rng.random() < probability)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A random size between two limits, with each doubling equally likely."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def heading(angle: float | Floats) -> Floats:
    """The unit vector (x, y) that points at `angle`."""
    return np.array([np.cos(angle), np.sin(angle)])


def somewhere(rng: Generator, shape: Shape, margin: float = 0.0) -> Floats:
    """A random point (x, y), at least the share `margin` of each side from the border."""
    return rng.uniform(margin, 1 - margin, 2) * shape[::-1]


def tint(rng: Generator, spread: float) -> Floats:
    """Gains for red, green and blue, mostly between warm and cool, as built surfaces are."""
    warm, green = rng.normal(0, [spread, spread / 4])
    return np.exp([warm, green, -warm]).astype(np.float32)


def blur(field: Floats, sigma_px: float) -> Floats:
    """A Gaussian blur, or for a wide one an approximation that is quicker."""
    if sigma_px > 4:  # a box of the same spread, twice, at a cost that does not grow
        side = int(sigma_px * 2.45) | 1
        return cv2.blur(cv2.blur(field, (side, side)), (side, side))
    side = int(sigma_px * 3 + 1) * 2 + 1
    return cv2.GaussianBlur(field, (side, side), sigma_px)


def noise(rng: Generator, shape: Shape, size_px: float, stretch: float = 1.0) -> Floats:
    """Smooth noise of about unit spread, with blobs `size_px` wide and `stretch` times as tall."""
    rows = int(shape[0] / size_px / stretch) + 3
    columns = int(shape[1] / size_px) + 3
    coarse = rng.standard_normal((rows, columns), dtype=np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def clouds(rng: Generator, shape: Shape, size_px: float, detail: float = 0.4) -> Floats:
    """Noise with finer noise on it, so that its contours are ragged."""
    field = noise(rng, shape, size_px)
    for octave in (1, 2):
        field += detail**octave * noise(rng, shape, max(size_px / 3.5**octave, 1.5))
    return field


def step(field: Floats, softness: float) -> Floats:
    """0 where the field is negative and 1 where it is positive, with a ramp between."""
    return np.clip(field / np.float32(softness) + 0.5, 0, 1)


def distance_to_line(shape: Shape, point: Floats, angle: float) -> Floats:
    """Each pixel's signed distance from the line through `point` at `angle`."""
    x = (np.arange(shape[1]) + 0.5 - point[0]) * -np.sin(angle)
    y = (np.arange(shape[0]) + 0.5 - point[1]) * np.cos(angle)
    return y.astype(np.float32)[:, None] + x.astype(np.float32)


def distance_to_curve(
    rng: Generator, shape: Shape, point: Floats, angle: float, share: float
) -> Floats:
    """As `distance_to_line`, but with probability `share` the line is an arc, like a kerb's."""
    aside = distance_to_line(shape, point, angle)
    if not chance(rng, share):
        return aside
    radius = log_uniform(rng, 200, 1200)
    return np.hypot(aside + radius, distance_to_line(shape, point, angle + np.pi / 2)) - radius


def noise_along(rng: Generator, count: int, period: float) -> Floats:
    """Noise along a line, straight between kinks about `period` samples apart."""
    knots = np.cumsum(rng.uniform(0.4, 1.6, int(count / period * 2.5) + 4)) * period - 1.6 * period
    return np.interp(np.arange(count), knots, rng.standard_normal(len(knots)))


def ribbon(points: Floats, widths_px: Floats | float) -> Floats:
    """The outline of a band along a line, as `cover` must be given it to fill that width."""
    reach = min(max(int(np.max(widths_px)), 2), len(points))
    index = np.arange(len(points))
    tangent = points[np.minimum(index + reach, index[-1])] - points[np.maximum(index - reach, 0)]
    normal = tangent[:, ::-1] * (-1, 1) / (np.hypot(*tangent.T)[:, None] + 1e-9)
    half = np.maximum(np.asarray(widths_px) - _FILL_EXCESS_PX, 0).reshape(-1, 1) / 2
    return np.concatenate([points + normal * half, (points - normal * half)[::-1]])


def cover(shape: Shape, outlines: Iterable[Floats]) -> Floats:
    """The share of each pixel that lies inside any outline."""
    fine = np.zeros((shape[0] * _SUBPIXELS, shape[1] * _SUBPIXELS), np.uint8)
    for outline in outlines:
        corners = np.rint((outline * _SUBPIXELS - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillPoly(fine, [corners], 255, shift=_FRACTION_BITS)
    return cv2.resize(fine, shape[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)


def shifted(field: Floats, offset: Floats) -> Floats:
    """The field moved by `offset` (x, y), which may be a fraction of a pixel."""
    move = np.array([[1, 0, offset[0]], [0, 1, offset[1]]], np.float32)
    return cv2.warpAffine(field, move, field.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def rounded_box(
    centre: Floats, size: Floats, angle: float, squareness: float, wedge: float = 0
) -> Floats:
    """An outline between an ellipse (squareness 2) and a rectangle, narrowing by `wedge`."""
    turn = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    corners = np.sign(circle) * np.abs(circle) ** (2 / squareness) * size / 2
    corners[:, 1] *= 1 - wedge * (corners[:, 0] / size[0] + 0.5)
    return centre + corners @ np.array([heading(angle), heading(angle + np.pi / 2)])


def voronoi_cells(rng: Generator, shape: Shape, apart_px: float) -> tuple[Floats, Ints]:
    """Each pixel's distance from the nearest of some random points, and that point's number."""
    seeds = (rng.random(shape, dtype=np.float32) > 1 / apart_px**2).view(np.uint8)
    return cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
