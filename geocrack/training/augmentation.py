"""Random changes that make a few images go further: crops, turns, zoom, grain and light.

The ranges and shares here were chosen by judgement.
"""

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Bytes, Floats
from geocrack.training.samples import UNKNOWN, Sample, TruthBand

_SEARCH_STRIDE_PX = 4


def random_crop(rng: Generator, sample: Sample, side_px: int, close_up: bool = False) -> Sample:
    """Cut a square, mostly on a crack, mirrored and turned. A close-up is also enlarged."""
    coarse = sample.truth[::_SEARCH_STRIDE_PX, ::_SEARCH_STRIDE_PX, TruthBand.CRACK].copy()
    close_up = close_up and not cv2.erode(coarse, np.ones((4, 4))).any()  # not if wide already
    size = np.array(sample.rgb.shape[1::-1])
    centre = rng.random(2) * size
    angle, zoom = _random_view(rng, close_up)
    cracks = cv2.findNonZero(coarse)
    if cracks is not None and rng.random() < 0.65:
        aside = rng.uniform(-0.4, 0.4, 2) * side_px / zoom
        centre = cracks[rng.integers(len(cracks))].ravel() * _SEARCH_STRIDE_PX + aside
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turn = turn / zoom * (rng.choice([-1, 1]), 1)
    reach = np.minimum(np.abs(turn).sum(axis=1) * side_px / 2, size / 2)
    corner = np.clip(centre, reach, size - reach) - 0.5 - turn.sum(axis=1) * (side_px - 1) / 2
    warp = np.column_stack([turn, np.rint(corner)])

    def warped(array: Bytes, interpolation: int) -> Bytes:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        size = (side_px, side_px)
        return cv2.warpAffine(array, warp, size, flags=flags, borderMode=cv2.BORDER_REFLECT_101)

    rgb = warped(sample.rgb, cv2.INTER_NEAREST if (zoom == 1).all() else cv2.INTER_CUBIC)
    truth = warped(sample.truth, cv2.INTER_NEAREST)
    if close_up and rng.random() < 0.4:
        rgb = _with_fine_grain(rng, rgb)
    if rng.random() < 0.04:  # a margin of black or white, as scanners leave
        side = int(rng.integers(4))
        depth_px = int(2 * 20 ** rng.random())
        np.rot90(rgb, side)[:depth_px] = 255 if rng.random() < 0.15 else 0
        np.rot90(truth, side)[:depth_px] = (0, 255, UNKNOWN, 0, 0, 0)
    return Sample(rgb, truth)


def _random_view(rng: Generator, close_up: bool) -> tuple[float, Floats]:
    """An angle, and a zoom for each axis. Most are quarter turns, which keep the pixels as shot."""
    quarter_turns = int(rng.integers(4))
    if close_up or rng.random() < 0.35:
        nearer = 1.5 * 3 ** rng.random() if close_up else rng.uniform(0.9, 1.5)
        return rng.uniform(0, 2 * np.pi), nearer * rng.uniform(0.8, 1.25, 2)
    if rng.random() < 0.12:  # seen at a slant
        return rng.uniform(0, 2 * np.pi), rng.uniform([1, 0.55], [1.6, 0.8])
    return quarter_turns * np.pi / 2, np.ones(2)


def _with_fine_grain(rng: Generator, rgb: Bytes) -> Bytes:
    """Add grain to an enlarged crop, since a real close-up is sharp."""
    grey = rgb[..., 1]
    rows, columns = grey.shape
    roughness = cv2.mean(cv2.absdiff(grey[4:], grey[:-4]))[0] / (cv2.mean(grey)[0] + 1)
    size_px = rng.uniform(1.1, 2.2)
    white = rng.standard_normal((int(rows / size_px), int(columns / size_px)), dtype=np.float32)
    gain = 1 + cv2.resize(white * float(roughness * rng.uniform(0.2, 0.9)), (columns, rows))
    return cv2.multiply(rgb, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


def with_asphalt_grain(rng: Generator, sample: Sample) -> Sample:
    """A crack from a smooth wall as it would look in asphalt, whose grain is nearly as strong."""
    crack = sample.truth[..., TruthBand.CRACK] > 0
    if not crack.any():
        return sample
    grey = sample.rgb[..., 1].copy()
    around = cv2.medianBlur(grey, 21) + np.float32(1)
    contrast = float(np.mean(1 - grey[crack] / around[crack]).clip(0, 0.4))
    white = rng.standard_normal(grey.shape, dtype=np.float32)
    grain = cv2.GaussianBlur(white, (0, 0), rng.uniform(0.5, 1.4))
    gain = np.exp(grain / grain.std() * np.float32(contrast * rng.uniform(0.25, 0.7)))
    rgb = (sample.rgb * (gain * rng.uniform(0.6, 0.9))[..., None]).clip(0, 255)
    return Sample(rgb.astype(np.uint8), sample.truth)


def with_pale_cracks(rng: Generator, rgb: Bytes, crack: Bytes) -> Bytes:
    """Fill the thin cracks that are 255 in `crack` with pale or reddish dust."""
    if not crack.any() or cv2.erode(crack, np.ones((11, 11))).any():
        return rgb
    around = cv2.blur(cv2.morphologyEx(rgb, cv2.MORPH_CLOSE, np.ones((7, 7))), (5, 5))
    around = cv2.add(around, np.subtract(cv2.mean(rgb), cv2.mean(around)))
    darkness = cv2.GaussianBlur(cv2.subtract(around, rgb)[..., 1].astype(np.float32), (0, 0), 0.7)
    inside = cv2.GaussianBlur(crack / np.float32(255), (0, 0), rng.uniform(0.6, 1.4))
    dust = darkness * np.minimum(inside * 2, 1) * rng.uniform(1.6, 2.4) + inside * rng.uniform(
        3, 18
    )
    redness = rng.uniform(0, 0.3)
    gains = cv2.merge([dust * (1 + redness), dust, dust * (1 - redness)])
    return cv2.add(rgb, gains, dtype=cv2.CV_8U)


def relight(rng: Generator, rgb: Bytes) -> Bytes:
    """Give an image another exposure, tone curve, white balance and saturation."""
    saturation = 0 if rng.random() < 0.1 else rng.uniform(0.6, 1.3)
    rgb = cv2.transform(rgb, np.eye(3) * saturation + (1 - saturation) / 3)
    warm, green = rng.normal(0, [0.04, 0.012]) * (saturation > 0)
    gain = np.exp(rng.normal(0, 0.18) + np.array([warm, green, -warm]))
    pivot = float(rgb[::8, ::8].mean()) + 1
    curve = pivot * (np.arange(256)[:, None] / pivot) ** np.exp(rng.normal(0, 0.22)) * gain
    if rng.random() < 0.12:  # haze, or the light that a lens scatters into shade
        curve = (curve + (pivot - curve) * rng.uniform(0.2, 0.6)) * rng.uniform(0.4, 1.1)
    return cv2.LUT(rgb, np.clip(curve + 0.5, 0, 255).astype(np.uint8)[None])
