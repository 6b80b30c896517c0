"""What spoils a photograph: shade, darkness, motion, defocus and a loss of resolution.

No pixel moves, so a picture's labels still hold. The ranges and shares were chosen by judgement.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import LINEAR, Bytes, Floats, to_srgb
from geocrack.training.synthetic.fields import (
    Shape,
    blur,
    chance,
    clouds,
    distance_to_line,
    heading,
    log_uniform,
    noise,
    somewhere,
    step,
)

_LEVELS = 2**14
_SRGB_OF_LEVEL = to_srgb(np.arange(_LEVELS) / (_LEVELS - 1))
_FAULTS = {"shade": 0.42, "darkness": 0.22, "smear": 0.15, "defocus": 0.12, "coarseness": 0.09}
"""How often each is drawn."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Degradation:
    """The faults of one photograph. It spoils any two images of one size in just the same way."""

    seed: int = 0
    """Fixes where the shadows fall, the direction of the smear, and the noise."""
    shade: float = 1
    """The share of the light that is left in the shadows."""
    leaf_px: float = 25
    """The size of the patches of sun and shadow."""
    exposure: float = 1
    """The share of the light that reaches the sensor."""
    gain: float = 1
    """How much the camera then brightens the picture, with its noise."""
    noise: float = 0
    """Shot noise, as the spread at full light."""
    colour_noise: float = 0
    """The spread of the blotches of colour that are left in a dark picture, as a share of light."""
    smear_px: float = 0
    """How far the image moves during the exposure."""
    defocus_px: float = 0
    """The spread of the lens's blur."""
    coarseness: float = 1
    """The size of a true pixel, in those of a picture that was enlarged."""
    jpeg_quality: int | None = None

    @classmethod
    def random(cls, rng: Generator) -> Self:
        """One fault, or sometimes two, from slight to severe."""
        faults = rng.choice(list(_FAULTS), 1 + chance(rng, 0.25), p=list(_FAULTS.values()))
        exposure = log_uniform(rng, 0.01, 0.3) if "darkness" in faults else 1
        longest_smear_px = 16 if chance(rng, 0.85) else 60
        return cls(
            seed=int(rng.integers(2**32)),
            shade=log_uniform(rng, 0.04, 0.5) if "shade" in faults else 1,
            leaf_px=log_uniform(rng, 7, 110),
            exposure=exposure,
            gain=exposure ** -(rng.random() * chance(rng, 0.6)),
            noise=log_uniform(rng, 0.002, 0.04 if exposure < 1 else 0.02) * chance(rng, 0.8),
            colour_noise=log_uniform(rng, 0.03, 0.4) * (exposure < 1 and chance(rng, 0.6)),
            smear_px=log_uniform(rng, 3, longest_smear_px) if "smear" in faults else 0,
            defocus_px=log_uniform(rng, 0.8, 4) if "defocus" in faults else 0,
            coarseness=log_uniform(rng, 1.5, 5) if "coarseness" in faults else 1,
            jpeg_quality=int(rng.integers(60, 97)) if chance(rng, 0.6) else None,
        )

    def __call__(self, rgb: Bytes) -> Bytes:
        """Return the spoilt form of an sRGB image."""
        rng = np.random.default_rng(self.seed)
        shape = rgb.shape[0], rgb.shape[1]
        light = cv2.LUT(rgb, LINEAR * np.float32(self.exposure))
        if self.shade < 1:
            light *= self._shadows(rng, shape)
        light = self._blurred(rng, light)
        if self.colour_noise:
            light *= self._colour_blotches(rng, shape)
        if self.noise:
            spread = np.sqrt(np.maximum(light[..., 1], 0) + 0.01) * np.float32(self.noise)
            grain = noise(rng, shape, rng.choice([1, 1, 1.5])) * spread
            light += cv2.merge([grain] * 3)
        levels = np.clip(light * np.float32(self.gain * (_LEVELS - 1)), 0, _LEVELS - 1)
        rgb = _SRGB_OF_LEVEL.take(levels.astype(np.uint16))
        if not self.jpeg_quality:
            return rgb
        quality = [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality]
        stored = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), quality)[1]
        return cv2.imdecode(stored, cv2.IMREAD_COLOR_RGB)

    def _shadows(self, rng: Generator, shape: Shape) -> Floats:
        """The gain in red, green and blue under a tree. Only the blue sky lights its shadows."""
        foliage = clouds(rng, shape, self.leaf_px, rng.uniform(0, 0.8)) + rng.uniform(-0.6, 1)
        if chance(rng, 0.35):  # the edge of the crown
            edge = distance_to_line(shape, somewhere(rng, shape), rng.uniform(0, 2 * np.pi))
            foliage += edge / log_uniform(rng, 20, 150)
        shadow = blur(step(foliage, 0.15), log_uniform(rng, 0.7, 2 + self.leaf_px / 10))
        sky = self.shade * np.exp(np.array([-1, 0, 1.4]) * rng.uniform(0, 0.45))
        return cv2.merge([1 + shadow * np.float32(each - 1) for each in sky])

    def _colour_blotches(self, rng: Generator, shape: Shape) -> Floats:
        """The gain in red, green and blue from noise in the colours, and from a lamp's cast."""
        size_px = log_uniform(rng, 2, 12)
        red, blue = (
            noise(rng, shape, size_px) * self.colour_noise + rng.normal(0, 0.2) for _ in "rb"
        )
        return np.exp(cv2.merge([red, -0.5 * red - 0.2 * blue, blue]))

    def _blurred(self, rng: Generator, light: Floats) -> Floats:
        if self.smear_px:
            light = cv2.filter2D(light, -1, _streak(self.smear_px, rng.uniform(0, np.pi)))
        if self.defocus_px:
            light = blur(light, self.defocus_px)
        if self.coarseness > 1:
            size = light.shape[1::-1]
            zoom = 1 / self.coarseness
            small = cv2.resize(light, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            light = cv2.resize(small, size, interpolation=cv2.INTER_CUBIC)
        return light


def _streak(length_px: float, angle: float) -> Floats:
    """The kernel of a motion blur."""
    reach = int(length_px / 2) + 1
    points = np.outer(np.linspace(-0.5, 0.5, 200) * length_px, heading(angle))
    edges = np.arange(-reach - 0.5, reach + 1)
    return (np.histogramdd(points, bins=[edges, edges])[0] / len(points)).astype(np.float32)
