"""The figures of a training or an evaluation: centre lines over imagery, and curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from geocrack.training.evaluation import ScoredTile

Curves = Mapping[str, Sequence[tuple[float, float]]]
"""Each curve's points by its title. A point is a share of the run, and a value."""

_PANEL_PX = 560
_CAPTION_PX = 26
_GAP_PX = 8
_CHART_PX = (520, 320)
_LEGEND = {"found and labelled": "#56B4E9", "missed": "#F0E442", "false": "#D55E00"}
"""Okabe and Ito's colours, which the colour-blind tell apart."""
_FONT = ImageFont.load_default(14)


def panel(title: str, tile: ScoredTile) -> Image.Image:
    """A scored tile under a title, with its centre lines coloured by whether they match."""
    zoom = _PANEL_PX / max(tile.rgb.shape[:2])
    size = [max(round(side * zoom), 1) for side in tile.rgb.shape[1::-1]]
    image = Image.fromarray(cv2.resize(tile.rgb, size, interpolation=cv2.INTER_AREA))
    labelled, recalled, false = tile.match
    matched = tile.found & ~false
    missed = labelled & ~recalled
    for lines, colour in zip((matched, missed, false), _LEGEND.values(), strict=True):
        shown = cv2.resize(lines * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0
        image.paste(colour, mask=Image.fromarray(shown))
    framed = Image.new("RGB", (_PANEL_PX, size[1] + _CAPTION_PX), "white")
    framed.paste(image, (0, _CAPTION_PX))
    ImageDraw.Draw(framed).text((0, 6), " ".join(title.split())[-75:], "black", _FONT)
    return framed


def write_sheet(path: Path, panels: Sequence[Image.Image], columns: int) -> None:
    """Write panels in rows of `columns` under a legend, as one JPEG."""
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    heights = [max(each.height for each in row) + _GAP_PX for row in rows]
    *tops, bottom = np.cumsum([_CAPTION_PX + _GAP_PX, *heights]).tolist()
    sheet = Image.new("RGB", (columns * (_PANEL_PX + _GAP_PX) + _GAP_PX, bottom), "white")
    draw = ImageDraw.Draw(sheet)
    for place, (name, colour) in enumerate(_LEGEND.items()):
        left = _GAP_PX + 190 * place
        draw.rectangle((left, 14, left + 24, 20), colour)
        draw.text((left + 32, 9), name, "black", _FONT)
    for top, row in zip(tops, rows, strict=True):
        for place, each in enumerate(row):
            sheet.paste(each, (_GAP_PX + place * (_PANEL_PX + _GAP_PX), top))
    sheet.save(path, quality=90, subsampling=0)


def write_curves(path: Path, curves: Curves) -> None:
    """Write a chart for each curve, side by side in one image."""
    width, height = _CHART_PX
    sheet = Image.new("RGB", (width * len(curves), height), "white")
    draw = ImageDraw.Draw(sheet)
    for place, (title, points) in enumerate(curves.items()):
        left, right = place * width + 70, (place + 1) * width - 30
        top, bottom = 40, height - 50
        shares, values = np.nan_to_num(np.array(points, float)).T
        highest = values.max() or 1
        draw.text((left, 12), title, "black", _FONT)
        draw.text(((left + right) / 2, height - 14), "of the run", "black", _FONT, "mm")
        for tick in np.linspace(0, 1, 5):
            x, y = left + tick * (right - left), bottom - tick * (bottom - top)
            draw.line((left, y, right, y), "#DDDDDD")
            draw.text((left - 8, y), f"{tick * highest:.3g}", "black", _FONT, "rm")
            draw.text((x, bottom + 14), f"{tick:.0%}", "black", _FONT, "mm")
        xs, ys = left + shares * (right - left), bottom - values / highest * (bottom - top)
        draw.line(list(zip(xs.tolist(), ys.tolist(), strict=True)), "#0072B2", 2, "curve")
    sheet.save(path)
