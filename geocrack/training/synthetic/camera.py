"""From light to a stored image: a lens, a sensor, sharpening, resampling and JPEG."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Bytes, Floats, to_srgb
from geocrack.training.synthetic.fields import blur, chance, log_uniform, noise, shifted

_LEVELS = 2**14
_SRGB_OF_LEVEL = to_srgb(np.arange(_LEVELS) / (_LEVELS - 1))


@dataclass(frozen=True, slots=True, kw_only=True)
class SimulatedCamera:
    """The faults that a camera adds to a scene. The defaults are those of a good camera."""

    blur_px: float = 0.6
    smear_px: float = 0.0
    """The spread of the blur along the rows, from a moving vehicle."""
    noise: float = 0.01
    """Shot noise, as the spread at full light."""
    shoulder: float = 0.0
    """A gain before a tone curve that flattens highlights. 0 keeps the response linear."""
    denoise: bool = False
    sharpening: float = 0.0
    sharpening_px: float = 1.0
    resampled: bool = False
    """Whether pixels are interpolated again, as in an orthomosaic."""
    jpeg_quality: int | None = None

    @classmethod
    def random(cls, rng: Generator) -> Self:
        """A camera whose faults are drawn at random, from slight to severe."""
        return cls(
            blur_px=log_uniform(rng, 0.35, 1.0 if chance(rng, 0.8) else 1.8),
            smear_px=log_uniform(rng, 0.7, 2) if chance(rng, 0.14) else 0,
            noise=log_uniform(rng, 0.003, 0.035),
            shoulder=log_uniform(rng, 1, 4.5) if chance(rng, 0.35) else 0,
            denoise=chance(rng, 0.2),
            sharpening=log_uniform(rng, 0.3, 2.2) if chance(rng, 0.55) else 0,
            sharpening_px=rng.uniform(0.8, 2.2),
            resampled=chance(rng, 0.25),
            jpeg_quality=int(rng.integers(45, 97)) if chance(rng, 0.8) else None,
        )

    def shoot(self, rng: Generator, light: Floats) -> Bytes:
        """Photograph (rows, columns, 3) linear light, and return sRGB bytes."""
        light = np.maximum(blur(light, self.blur_px), 0)
        if self.smear_px:
            light = cv2.GaussianBlur(light, (11, 1), self.smear_px)
        if self.shoulder:
            light = np.tanh(light * np.float32(self.shoulder))
        grain = noise(rng, light.shape[:2], 1.2) * np.sqrt(light[..., 1] + 0.01) * self.noise
        light += cv2.merge([grain] * 3)
        if self.resampled:
            light = shifted(light, rng.uniform(-0.4, 0.4, 2))
        rgb = _SRGB_OF_LEVEL.take((np.clip(light, 0, 1) * (_LEVELS - 1)).astype(np.uint16))
        if self.denoise:
            rgb = cv2.medianBlur(rgb, 3)
        if self.sharpening:
            soft = cv2.GaussianBlur(rgb, (0, 0), self.sharpening_px)
            rgb = cv2.addWeighted(rgb, 1 + self.sharpening, soft, -self.sharpening, 0)
        if self.jpeg_quality:
            quality = [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality]
            stored = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), quality)[1]
            rgb = cv2.imdecode(stored, cv2.IMREAD_COLOR_RGB)
        return rgb


Camera = SimulatedCamera
