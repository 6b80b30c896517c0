"""A report's drawings, as SVG, and the view of the ground that a drawing shows."""

import re
from dataclasses import dataclass
from html import escape

import numpy as np
import shapely
from numpy.typing import ArrayLike

from geocrack.core.pixels import Floats
from geocrack.core.units import METRES
from geocrack.results.imagery.sampling import ResultImagery

PAGE_PX = 720
PAGE_MM = 180
"""The width of a page's text, which fits A4 and Letter. It fixes the printed scale of drawings."""
INK = "#1b1b1b"
_PHOTO_SHARPNESS = 1.6
"""Pixels of a photo to one of its drawing. That prints at about 160 dots an inch."""
_FONTS = "Arial, Helvetica, Liberation Sans, DejaVu Sans, Noto Sans, sans-serif"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Return text with a space for each character that XML cannot hold."""
    return _NOT_IN_XML.sub(" ", text)


def round_below(value: float) -> float:
    """Return the greatest of 1, 2 or 5 times a power of ten that is at most `value`."""
    power = 10 ** np.floor(np.log10(value))
    return float(max(step for step in (1, 2, 5) if step * power <= value * 1.0001) * power)


@dataclass(frozen=True)
class View:
    """A rectangle of the ground, and where it lies in a drawing."""

    centre: Floats
    right: Floats
    """The unit vector on the ground that runs to the right in the drawing."""
    pixel_m: float
    size_px: tuple[int, int]

    @classmethod
    def around(
        cls, shape: shapely.Geometry, right: Floats, size_px: tuple[int, int], margin_m: float = 0
    ) -> "View":
        """Return the view that holds a shape, with at least `margin_m` on every side."""
        axes = np.array([right, (-right[1], right[0])])
        turned = shapely.get_coordinates(shape) @ axes.T
        pixel_m = ((1.08 * np.ptp(turned, axis=0) + 2 * margin_m) / size_px).max()
        return cls((turned.min(axis=0) + turned.max(axis=0)) / 2 @ axes, right, pixel_m, size_px)

    @property
    def _axes(self) -> Floats:
        return np.array([self.right, (self.right[1], -self.right[0])])

    @property
    def corners(self) -> Floats:
        """Its top left, top right and bottom left, on the ground."""
        shares = np.array([(-1, -1), (1, -1), (-1, 1)]) / 2
        return self.centre + (shares * self.size_px * self.pixel_m) @ self._axes

    def place(self, xy: Floats) -> Floats:
        """Return where points on the ground lie in the drawing."""
        return (xy - self.centre) @ self._axes.T / self.pixel_m + np.divide(self.size_px, 2)

    def path(self, shapes: ArrayLike) -> str:
        """Return lines, and the outlines of polygons, as SVG path data."""
        parts = shapely.get_parts(shapely.transform(shapes, self.place))
        parts = np.r_[parts[shapely.get_dimensions(parts) == 1], shapely.get_rings(parts)]
        low, high = np.hsplit(shapely.bounds(parts), 2)
        shown = parts[((high >= 0) & (low <= self.size_px)).all(axis=1)]
        shown = shapely.simplify(shown, 0.3, preserve_topology=False)
        xy, part = shapely.get_coordinates(shown, return_index=True)
        moves = np.where(np.diff(part, prepend=-1), "M", "L").tolist()
        return "".join(f"{m}{x:.1f} {y:.1f}" for m, (x, y) in zip(moves, xy.tolist(), strict=True))


class Drawing:
    """An SVG picture, built up from the back. Keywords are SVG's attributes, with underscores."""

    def __init__(self, size_px: tuple[int, int], label: str, background: str = "#fff") -> None:
        """Start a drawing. `label` says what it shows, for those who cannot see it."""
        self.width_px, self.height_px = size_px
        self.label = label
        self.has_photo = False
        self._elements: list[str] = []
        self._text_boxes: list[tuple[float, float, float, float]] = []
        self.add("rect", width=self.width_px, height=self.height_px, fill=background)

    def add(self, tag: str, content: str = "", **attributes: object) -> None:
        """Add an element."""
        listed = "".join(
            f' {name.replace("_", "-")}="{_attribute(value)}"' for name, value in attributes.items()
        )
        self._elements.append(f"<{tag}{listed}>{escape(printable(content))}</{tag}>")

    def line(self, path: str, colour: str = INK, width_px: float = 1, **attributes: object) -> None:
        """Add a path, which is filled only if a `fill` is given."""
        if path:
            style = {"fill": "none", "stroke": colour, "stroke_width": width_px} | attributes
            self.add("path", "", d=path, **style)

    def photo(self, imagery: ResultImagery, corners: Floats) -> None:
        """Fill the drawing with the imagery between a view's `corners`, if there is any."""
        size_px = round(self.width_px * _PHOTO_SHARPNESS), round(self.height_px * _PHOTO_SHARPNESS)
        if data_url := imagery.crop(corners, size_px):
            self.has_photo = True
            self.add("image", href=data_url, width=self.width_px, height=self.height_px)

    def text(
        self, x: float, y: float, text: str, anchor: str = "middle", *, is_bold: bool = False
    ) -> bool:
        """Add a label, centred on `y` and kept within the sides, unless it would cover another.

        Return whether it was added.
        """
        width_px = 6.3 * len(text)
        before_px = width_px * {"start": 0, "middle": 0.5, "end": 1}[anchor]
        left = max(min(x - before_px, self.width_px - width_px - 2), 2)
        right = left + width_px
        for other_left, top, other_right, bottom in self._text_boxes:
            if left < other_right + 3 and right > other_left - 3 and top < y < bottom:
                return False
        self._text_boxes.append((left, y - 11, right, y + 11))
        weight = "bold" if is_bold else "normal"
        halo = {"stroke": "#fff", "stroke_width": 2.5, "paint_order": "stroke"}
        self.add(
            "text",
            text,
            x=left + before_px,
            y=y + 4,
            text_anchor=anchor,
            font_weight=weight,
            **halo,
        )
        return True

    def scale_bar(self, pixel_m: float, imperial: bool = False) -> None:
        """Add a bar of a round length at the bottom left."""
        most_m = self.width_px / 4 * pixel_m
        long, short = ("ft", "in") if imperial else ("m", "mm")
        unit = long if most_m >= METRES[long] else short
        length = round_below(most_m / METRES[unit])
        length_px = length * METRES[unit] / pixel_m
        y = self.height_px - 9
        for colour, width_px in (("#fff", 4), (INK, 1.5)):
            self.line(f"M9 {y - 4}v4h{length_px:.1f}v-4", colour, width_px)
        self.text(length_px + 15, y - 2, f"{length:,g} {unit}", "start")

    @property
    def svg(self) -> str:
        """The drawing as an `svg` element."""
        return (
            f'<svg viewBox="0 0 {self.width_px} {self.height_px}" role="img" '
            f'aria-label="{_attribute(self.label)}" font-family="{_FONTS}" font-size="11" '
            'fill-rule="evenodd" stroke-linejoin="round" stroke-linecap="round">'
            + "\n".join(self._elements)
            + "</svg>"
        )


def _attribute(value: object) -> str:
    return f"{round(value, 2):g}" if isinstance(value, float) else escape(printable(str(value)))
