"""Pictures of a training or an evaluation: lines over imagery, and curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from geocrack.core.pixels import Bytes, Flags, grown

_PANEL_PX = 560
_CAPTION_PX = 26
_GAP_PX = 8
_LEGEND = {"found and labelled": "#56B4E9", "missed": "#F0E442", "false": "#D55E00"}
"""Okabe and Ito's colours, which the colour-blind tell apart."""
_AGREE_PX = 4
_CHART = (520, 320)


def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(14)


def panel(title: str, rgb: Bytes, labelled: Flags, found: Flags) -> Image.Image:
    """A picture with its centre lines, coloured by whether they agree."""
    zoom = _PANEL_PX / max(rgb.shape[:2])
    size = [max(round(side * zoom), 1) for side in rgb.shape[1::-1]]
    picture = Image.fromarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
    agreed = found & grown(labelled, _AGREE_PX)
    kinds = agreed, labelled & ~grown(found, _AGREE_PX), found & ~agreed
    for lines, colour in zip(kinds, _LEGEND.values(), strict=True):
        shown = cv2.resize(lines * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0
        picture.paste(colour, mask=Image.fromarray(shown))
    framed = Image.new("RGB", (_PANEL_PX, size[1] + _CAPTION_PX), "white")
    framed.paste(picture, (0, _CAPTION_PX))
    ImageDraw.Draw(framed).text((0, 6), " ".join(title.split())[-75:], "black", _font())
    return framed


def write_sheet(path: Path, panels: Sequence[Image.Image], columns: int) -> None:
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    tops = np.cumsum(
        [_CAPTION_PX + _GAP_PX, *(max(p.height for p in row) + _GAP_PX for row in rows)]
    )
    sheet = Image.new("RGB", (columns * (_PANEL_PX + _GAP_PX) + _GAP_PX, tops[-1]), "white")
    draw = ImageDraw.Draw(sheet)
    for place, (name, colour) in enumerate(_LEGEND.items()):
        left = _GAP_PX + 190 * place
        draw.rectangle((left, 14, left + 24, 20), colour)
        draw.text((left + 32, 9), name, "black", _font())
    for top, row in zip(tops.tolist(), rows, strict=False):
        for place, each in enumerate(row):
            sheet.paste(each, (_GAP_PX + place * (_PANEL_PX + _GAP_PX), top))
    sheet.save(path, quality=90, subsampling=0)


def write_curves(path: Path, curves: Mapping[str, Sequence[tuple[float, float]]]) -> None:
    """A chart for each curve, whose points are a share of the run and a value."""
    width, height = _CHART
    sheet = Image.new("RGB", (width * len(curves), height), "white")
    draw, font = ImageDraw.Draw(sheet), _font()
    for place, (title, points) in enumerate(curves.items()):
        left, right, top, bottom = place * width + 70, (place + 1) * width - 30, 40, height - 50
        shares, values = np.nan_to_num(np.array(points, float)).T
        highest = values.max() or 1
        draw.text((left, 12), title, "black", font)
        draw.text(((left + right) / 2, height - 14), "of the run", "black", font, "mm")
        for tick in np.linspace(0, 1, 5):
            x, y = left + tick * (right - left), bottom - tick * (bottom - top)
            draw.line((left, y, right, y), "#DDDDDD")
            draw.text((left - 8, y), f"{tick * highest:.3g}", "black", font, "rm")
            draw.text((x, bottom + 14), f"{tick:.0%}", "black", font, "mm")
        xs, ys = left + shares * (right - left), bottom - values / highest * (bottom - top)
        draw.line(list(zip(xs.tolist(), ys.tolist(), strict=True)), "#0072B2", 2, "curve")
    sheet.save(path)
