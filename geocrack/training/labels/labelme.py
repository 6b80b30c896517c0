"""Labels from labelme, which draws on a photo as its EXIF orientation shows it."""

import base64
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import shapes as outlines

from geocrack.core.errors import GeocrackError
from geocrack.raster import read_header
from geocrack.segmentation.discover import scratch_file
from geocrack.training import Mark
from geocrack.training.labels.masks import to_upright
from geocrack.training.labels.shapes import Shapes, as_marked

_CRACK = re.compile(r"crack|fissur|fisur|grieta|trinca|riss|scheur|裂|ひび|균열|трещин", re.I)
_NOT = re.compile(r"^(no|non|not|un)[\W_]*crack", re.I)
_SPECIAL = {"__ignore__": Mark.UNKNOWN, "_background_": Mark.BACKGROUND}
_SAVE_AGAIN = "Open it in labelme, and save it again"


class Labelme:
    """One JSON file. Call `is_one` first."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            stored = json.loads(path.read_bytes())
            self._shapes: list[dict[str, Any]] = list(stored["shapes"])
            self._size = stored.get("imageWidth"), stored.get("imageHeight")
            self.labels = {str(shape["label"]) for shape in self._shapes} - set(_SPECIAL)
            self.has_boxes = any(s.get("shape_type") == "rectangle" for s in self._shapes)
            self.picture = self._picture(str(stored.get("imagePath")), stored.get("imageData"))

    @staticmethod
    def is_one(path: Path) -> bool:
        with path.open("rb") as file:
            start = file.read(1 << 16).replace(b"\0", b"")
        return b'"shapes"' in start or b'"imageData"' in start

    def shapes(self, cracks: set[str]) -> Shapes:
        """Those with one of the labels `cracks`, in the stored pixels."""
        header = read_header(self.picture)
        turn, size = to_upright(header), np.array(header.box.shape[::-1])
        if all(self._size) and self._size != tuple(abs(turn) @ size):
            if self._size != tuple(size):
                drawn, real = ("{} x {} px".format(*each) for each in (self._size, size))
                cause = f"it was drawn on {drawn}, but {header.name} is {real}"
                raise GeocrackError(self.path, cause, "Use the picture that was labelled")
            turn = np.eye(2)  # by a labelme so old that it ignored the orientation
        chosen = [shape for shape in self._shapes if str(shape["label"]) in {*cracks, *_SPECIAL}]
        with self._reading():
            drawn_shapes = np.array([_geometry(shape) for shape in chosen], object)
        middle = abs(turn) @ size / 2
        stored = shapely.transform(drawn_shapes, lambda xy: (xy - middle) @ turn + size / 2)
        areas, marks = as_marked(stored)
        final = [_SPECIAL.get(s["label"], mark) for s, mark in zip(chosen, marks, strict=True)]
        return Shapes(areas, final, complete=True)

    def _picture(self, name: str, embedded: str | None) -> Path:
        given, folder = PureWindowsPath(name), self.path.parent
        renamed = self.path.with_suffix(given.suffix or ".jpg")
        for path in (folder / given.as_posix(), folder / given.name, renamed):
            if path.is_file():
                return path
        if not embedded:
            cause = f"its picture {name} is missing"
            raise GeocrackError(self.path, cause, "Put the picture beside it")
        path = scratch_file(renamed.name)
        path.write_bytes(base64.b64decode(embedded))
        return path

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, OSError, shapely.GEOSException) as error:
            cause = f"it is not a sound labelme file ({error})"
            raise GeocrackError(self.path, cause, _SAVE_AGAIN) from error


def crack_labels(files: list[Labelme], notices: list[str]) -> set[str]:
    """The labels that name a crack, or all of them if none does."""
    labels = {label for file in files for label in file.labels}
    others = {label for label in labels if _NOT.search(label)}
    named = {label for label in labels - others if _CRACK.search(label)} or labels - others
    if len(labels) > 1:
        rest = f", and not {', '.join(sorted(labels - named))}" if labels - named else ""
        notices.append(f"These labels were taken for cracks: {', '.join(sorted(named))}{rest}.")
    if any(file.has_boxes and file.labels <= named for file in files):
        notices.append("Rectangles were taken as filled with crack. Outline a crack instead.")
    return named


def _geometry(shape: dict[str, Any]) -> shapely.Geometry:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
    if not np.isfinite(points).all():
        raise ValueError("a point is not a number")
    if kind == "mask":
        mask = np.asarray(Image.open(io.BytesIO(base64.b64decode(shape["mask"]))).convert("L")) > 0
        parts = outlines(mask.view(np.uint8), mask, transform=Affine.translation(*points[0] // 1))
        return shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in parts])
    if kind == "rectangle":
        return shapely.MultiPoint(points).envelope
    if kind == "circle":
        return shapely.Point(points[0]).buffer(float(np.linalg.norm(points[1] - points[0])))
    if kind in ("point", "points") or len(points) == 1:
        return shapely.MultiPoint(points)
    if kind in ("line", "linestrip") or len(points) == 2:
        return shapely.LineString(points)
    return shapely.Polygon(points)
