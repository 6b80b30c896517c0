"""From light to a stored image: a lens, a sensor, sharpening, resampling and JPEG."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from geocrack.core.pixels import Bytes, Floats, to_srgb
from geocrack.training.synthetic.fields import blur, chance, log_uniform, noise, shifted

_LEVELS = 2**14
_LIGHT_OF_LEVEL = np.arange(_LEVELS) / (_LEVELS - 1)
_SRGB_OF_LEVEL = to_srgb(_LIGHT_OF_LEVEL)
_MID_GREY = 0.18


@dataclass(frozen=True, slots=True, kw_only=True)
class SimulatedCamera:
    """The faults that a camera adds to a scene. The defaults are those of a good camera."""

    blur_px: float = 0.6
    smear_px: float = 0.0
    """The spread of the blur along the rows, from a moving vehicle."""
    exposure: float = 1.0
    """A gain on the light. Whatever passes white is clipped."""
    noise: float = 0.01
    """Shot noise, as the spread at full light."""
    shoulder: float = 0.0
    """A gain before a tone curve that flattens highlights. 0 keeps the response linear."""
    demosaiced: bool = False
    """Whether each pixel records one colour, and the other two are interpolated."""
    contrast: float = 1.0
    """The slope of the tone curve at mid-grey, relative to plain sRGB's. Makers use 1.2 to 1.8."""
    is_linear: bool = False
    """Whether values are stored in proportion to light, as a scanner's may be."""
    denoise: bool = False
    sharpening: float = 0.0
    sharpening_px: float = 1.0
    bright_halo: float = 1.0
    """The share of sharpening's bright fringe that is kept. Cameras hold it back."""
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
        light = np.maximum(blur(light, self.blur_px), 0) * np.float32(self.exposure)
        if self.smear_px:
            light = cv2.GaussianBlur(light, (11, 1), self.smear_px)
        if self.shoulder:
            light = np.tanh(light * np.float32(self.shoulder))
        grain = noise(rng, light.shape[:2], 1.2) * np.sqrt(light[..., 1] + 0.01) * self.noise
        light += cv2.merge([grain] * 3)
        if self.demosaiced:
            light = _demosaiced(light)
        if self.resampled:
            light = shifted(light, rng.uniform(-0.4, 0.4, 2))
        rgb = self._tone_curve().take((np.clip(light, 0, 1) * (_LEVELS - 1)).astype(np.uint16))
        if self.denoise:
            rgb = cv2.medianBlur(rgb, 3)
        if self.sharpening:
            soft = cv2.GaussianBlur(rgb, (0, 0), self.sharpening_px)
            sharp = cv2.addWeighted(rgb, 1 + self.sharpening, soft, -self.sharpening, 0)
            darkened = cv2.min(sharp, rgb)
            rgb = cv2.addWeighted(sharp, self.bright_halo, darkened, 1 - self.bright_halo, 0)
        if self.jpeg_quality:
            quality = [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality]
            stored = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), quality)[1]
            rgb = cv2.imdecode(stored, cv2.IMREAD_COLOR_RGB)
        return rgb

    def _tone_curve(self) -> Bytes:
        """The stored byte for each level of light."""
        if self.is_linear:
            return np.rint(255 * _LIGHT_OF_LEVEL).astype(np.uint8)
        if self.contrast == 1:
            return _SRGB_OF_LEVEL
        # An S-curve that keeps black, mid-grey and white where they are.
        lit, unlit = _LIGHT_OF_LEVEL / _MID_GREY, (1 - _LIGHT_OF_LEVEL) / (1 - _MID_GREY)
        lit, unlit = _MID_GREY * lit**self.contrast, (1 - _MID_GREY) * unlit**self.contrast
        return to_srgb(lit / (lit + unlit))


def _demosaiced(light: Floats) -> Floats:
    """The light as a Bayer sensor records it, with the missing colours interpolated along edges."""
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2] = light[::2, ::2, 0]
    mosaic[1::2, 1::2] = light[1::2, 1::2, 2]
    raw = (np.clip(mosaic, 0, 1) * 65535).astype(np.uint16)
    return cv2.cvtColor(raw, cv2.COLOR_BayerRGGB2RGB_EA) / np.float32(65535)
