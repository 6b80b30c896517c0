"""Labels from labelme, which draws on a photo as its EXIF orientation shows it."""

import base64
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import shapes as outlines

from geocrack.core.errors import GeocrackError
from geocrack.core.pixels import Floats
from geocrack.raster import Header, read_header
from geocrack.segmentation.discover import scratch_file
from geocrack.training.label_mask import Label
from geocrack.training.labels.images import LabelledImage, to_upright
from geocrack.training.labels.vectors import VectorLabels, as_labelled_areas

_CRACK = re.compile(r"crack|fissur|fisur|grieta|trinca|riss|scheur|裂|ひび|균열|трещин", re.I)
_NO_CRACK = re.compile(r"^(no|non|not|un)[\W_]*crack", re.I)
_RESERVED = {"__ignore__": Label.UNKNOWN, "_background_": Label.BACKGROUND}
"""The class names that labelme itself gives a meaning."""
_WIDEST_RECTANGLE_PX = 20
"""A wider rectangle is a bounding box, which does not say where in it the crack runs."""
_BOXES_NOTICE = "Boxes around cracks were left out. Draw along a crack, or outline it."


def is_labelme(path: Path) -> bool:
    """Whether a JSON file begins as labelme's do."""
    with path.open("rb") as file:
        start = file.read(1 << 16).replace(b"\0", b"")  # in UTF-16, every other byte is zero
    return b'"shapes"' in start or b'"imageData"' in start


def read_labelme(paths: Sequence[Path]) -> tuple[list[LabelledImage], list[str]]:
    """Open labelme files with their images, and return those with any notices.

    The classes whose names mean crack are cracks. If none does, all are.
    """
    files = [_LabelmeFile(path) for path in paths]
    classes = {shape["label"] for file in files for shape in file.shapes} - set(_RESERVED)
    possible = {name for name in classes if not _NO_CRACK.search(name)}
    cracks = {name for name in possible if _CRACK.search(name)} or possible
    notices = []
    if len(classes) > 1:
        rest = f", and not {', '.join(sorted(classes - cracks))}" if classes - cracks else ""
        notices.append(f"These labels were taken for cracks: {', '.join(sorted(cracks))}{rest}.")
    if any(x["is_box"] and x["label"] in cracks for file in files for x in file.shapes):
        notices.append(_BOXES_NOTICE)
    return [file.labelled_image(cracks) for file in files], notices


class _LabelmeFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reading():
            stored = json.loads(path.read_bytes())
            self.shapes: list[dict[str, Any]] = [
                shape | {"label": str(shape["label"]), "is_box": _is_bounding_box(shape)}
                for shape in stored["shapes"]
            ]
            self._size = stored.get("imageWidth"), stored.get("imageHeight")
            self._image = self._find_image(str(stored.get("imagePath")), stored.get("imageData"))

    def labelled_image(self, cracks: set[str]) -> LabelledImage:
        """Its image, labelled by the shapes of the classes `cracks`."""
        header = read_header(self._image)
        shapes = [shape for shape in self.shapes if shape["label"] in {*cracks, *_RESERVED}]
        shapes.sort(key=lambda shape: not shape["is_box"])  # boxes lie under the rest
        with self._reading():
            drawn = np.array([_geometry(shape) for shape in shapes], object)
        turn = self._turn(header)
        size = np.array(header.box.shape[::-1])
        middle = abs(turn) @ size / 2
        stored = shapely.transform(drawn, lambda xy: (xy - middle) @ turn + size / 2)
        areas, labels = as_labelled_areas(stored)
        for place, shape in enumerate(shapes):
            usual = Label.UNKNOWN if shape["is_box"] else labels[place]
            labels[place] = _RESERVED.get(shape["label"], usual)
        return LabelledImage(
            name=header.name,
            files=(self._image, self._path),
            raster=header,
            labels=VectorLabels(areas, labels, complete=True),
        )

    def _turn(self, image: Header) -> Floats:
        """The matrix from the image's stored pixels to those that the shapes were drawn on."""
        turn = to_upright(image)
        size = image.box.shape[::-1]
        if not all(self._size) or self._size == tuple(abs(turn) @ size):
            return turn
        if self._size == size:  # by a labelme so old that it ignored the orientation
            return np.eye(2)
        drawn, real = ("{} x {} px".format(*each) for each in (self._size, size))
        cause = f"it was drawn on {drawn}, but {image.name} is {real}"
        raise GeocrackError(self._path, cause, "Use the image that was labelled")

    def _find_image(self, name: str, embedded: str | None) -> Path:
        given = PureWindowsPath(name)
        renamed = self._path.with_suffix(given.suffix or ".jpg")
        for path in (self._path.parent / given.as_posix(), self._path.parent / given.name, renamed):
            if path.is_file():
                return path
        if not embedded:
            raise GeocrackError(
                self._path, f"its image {name} is missing", "Put the image beside it"
            )
        path = scratch_file(renamed.name)
        path.write_bytes(base64.b64decode(embedded))
        return path

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, OSError, shapely.GEOSException) as error:
            cause = f"it cannot be read as a labelme file ({error})"
            raise GeocrackError(
                self._path, cause, "Open it in labelme, and save it again"
            ) from error


def _is_bounding_box(shape: dict[str, Any]) -> bool:
    if shape.get("shape_type") != "rectangle" or str(shape["label"]) in _RESERVED:
        return False
    return bool(np.ptp(np.array(shape["points"], float), axis=0).min() > _WIDEST_RECTANGLE_PX)


def _geometry(shape: dict[str, Any]) -> shapely.Geometry:
    kind = shape.get("shape_type") or "polygon"
    points = np.array(shape["points"], float)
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
