"""From the files, folders and tables that a user gave to images with their labels."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from geopandas import GeoDataFrame, GeoSeries

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.raster import Image
from geocrack.results.result import Result
from geocrack.segmentation.discover import Found, Input, find, locate
from geocrack.segmentation.jobs import InputOptions, plan
from geocrack.training.label_mask import Label
from geocrack.training.labels.images import LabelledImage
from geocrack.training.labels.labelme import is_labelme, read_labelme
from geocrack.training.labels.masks import read_masks
from geocrack.training.labels.pairing import is_in_test_split, pair_masks
from geocrack.training.labels.vectors import (
    LOOKED_AT_PX,
    LabelLayer,
    VectorLabels,
    read_label_layer,
)

_InMemory: TypeAlias = GeoDataFrame | GeoSeries | Result
LabelledData: TypeAlias = Input | Iterable[Input | _InMemory]
"""What `train` and `evaluate` take: images and their labels, in any order."""

_VECTORS = {".gpkg", ".geojson", ".json", ".shp", ".zip", ".kml", ".kmz", ".gml", ".fgb", ".dxf"}
_NEAR_LABELS_NOTICE = (
    f"Only pixels within {LOOKED_AT_PX} px of a label count. "
    "If an area is labelled in full, give it with --aoi."
)


@dataclass
class _Inputs:
    """What the user gave, sorted by kind."""

    rasters: list[Found] = field(default_factory=list)
    """Images and masks."""
    labelme: list[Found] = field(default_factory=list)
    vectors: list[Path | _InMemory] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def add(self, given: Any) -> None:
        if isinstance(given, Result) and given.is_edited_on_disk():
            self.vectors.append(given.folder / "cracks.gpkg")
            name = f"{given.folder.name}/cracks.gpkg"
            self.notices.append(f"{name} has been edited, so the layers in memory are unused.")
        elif isinstance(given, _InMemory):
            self.vectors.append(given)
        elif isinstance(path := locate(given), Path):
            self._add_path(path)
        else:
            raise UsageError("DATA", "it is a URL", "Download it first")

    def _add_path(self, path: Path) -> None:
        if not path.exists():
            raise GeocrackError(path, "there is no such file or folder", "Check the path")
        if results := _geopackages_of_results(path):
            self.vectors += results
        elif path.suffix.lower() == ".json" and path.is_file() and is_labelme(path):
            self.labelme.append(Found(path, None))
        elif path.suffix.lower() in _VECTORS and path.is_file():
            self.vectors.append(path)
        else:
            files = [
                file for file in sorted(path.rglob("[!.]*.[jJ][sS][oO][nN]")) if is_labelme(file)
            ]
            self.labelme += [Found(file, path) for file in files]
            try:
                self.rasters += find(path)
            except GeocrackError:
                if not files:  # labelme files may hold their own images
                    raise

    def keep_one_split(self, test: bool) -> None:
        """Drop the test split or, with `test`, all else if there is one."""
        splits = {is_in_test_split(entry) for entry in self.rasters + self.labelme}
        if len(splits) > 1:
            self.notices.append(
                "Only the test split was scored." if test else "The test split is left out."
            )
        wanted = test and True in splits
        self.rasters = [entry for entry in self.rasters if is_in_test_split(entry) == wanted]
        self.labelme = [entry for entry in self.labelme if is_in_test_split(entry) == wanted]


def find_labelled(
    data: LabelledData, *, test: bool, aoi: Any = None
) -> tuple[list[LabelledImage], list[str]]:
    """Return the labelled images in `data`, and notices about how they were read.

    Subfolders named `test` are left out. With `test`, they alone are taken if there are any.
    """
    inputs = _Inputs()
    is_one = isinstance(data, str | _InMemory) or not isinstance(data, Iterable)
    for given in [data] if is_one else data:  # type: ignore[union-attr]
        inputs.add(given)
    inputs.keep_one_split(test)
    if aoi is not None and not inputs.vectors:
        raise UsageError("--aoi", "it goes with lines or polygons", "Leave it out")

    images, labelme_notices = read_labelme(
        list(dict.fromkeys(Path(x.location) for x in inputs.labelme))
    )
    rasters = {Path(entry.location).resolve(): entry for entry in inputs.rasters}
    for image in images:
        rasters.pop(image.files[0].resolve(), None)
    masks, stray_masks = pair_masks(list(rasters.values()))
    if inputs.vectors and not masks:  # the images lie in a folder with a name such as labels
        masks, stray_masks = dict.fromkeys(stray_masks), []
    masked, mask_notices = read_masks({path: mask for path, mask in masks.items() if mask})
    images += masked
    notices = inputs.notices + labelme_notices + mask_notices

    unmasked = [path for path, mask in masks.items() if mask is None]
    if inputs.vectors:
        images += _with_layers(unmasked, list(map(read_label_layer, inputs.vectors)), aoi)
        if aoi is None:
            notices.append(_NEAR_LABELS_NOTICE)
    elif unmasked and not inputs.labelme:
        raise no_mask_error(unmasked[0])
    elif unmasked:
        notices.append(f"{len(unmasked):,} of the images have no labels, and were left out.")
    if not images:
        remedy = "Give images with their masks, labelme files, or lines drawn over them"
        raise GeocrackError("DATA", "no labelled image was found", remedy)
    if stray_masks:
        example = stray_masks[0].name
        notices.append(f"{len(stray_masks):,} of the masks have no image, such as {example}.")
    return images, notices


def no_mask_error(image: Path) -> GeocrackError:
    """The error for an image that ought to have a mask."""
    remedy = (
        f"Put it in images/ and a mask named {image.stem}.png in masks/ beside that, "
        "or also give the file that holds its lines or polygons"
    )
    return GeocrackError(image, "it has no mask", remedy)


def _geopackages_of_results(folder: Path) -> list[Path]:
    """The GeoPackage of a result, or those of a batch."""
    if (folder / "cracks.gpkg").is_file() and (folder / "summary.json").is_file():
        return [folder / "cracks.gpkg"]
    return sorted(folder.glob("*/cracks.gpkg")) if (folder / "index.csv").is_file() else []


def _with_layers(paths: list[Path], layers: list[LabelLayer], aoi: Any) -> list[LabelledImage]:
    """The images that the layers label.

    A layer belongs to the images that it names or is named after, or else to those under it.
    """
    if not paths:
        remedy = "Give the orthomosaic too, as in: ortho.tif ortho_cracks"
        raise GeocrackError(layers[0].path, "its image was not given", remedy)
    named = {layer: layer.named_images(paths) for layer in layers if layer.has_labels}
    if not named:
        remedy = "In QGIS, set Review to accepted or rejected, draw missed cracks, and save"
        raise GeocrackError(layers[0].path, "none of its lines has been reviewed", remedy)
    # One of several results whose image was not given must not land on another's.
    unnamed = [x for x in named if not named[x] and not (x.sources and len(layers) > 1)]
    jobs = plan(paths, InputOptions(aoi=aoi))
    images = []
    used: set[LabelLayer] = set()
    for job in jobs:
        own = [layer for layer in named if named[layer] & set(job.paths)]
        for image in job.open() if own or unnamed else ():
            image.close()
            is_placed = image.frame.on_earth and not image.frame.approximate
            candidates = own + unnamed if is_placed or len(jobs) == 1 else own
            parts = {layer: layer.areas_on(image) for layer in candidates}
            parts = {x: part for x, part in parts.items() if (part[1] >= Label.REJECTED).any()}
            if parts:
                images.append(_labelled_image(image, parts, complete=aoi is not None))
                used.update(parts)
    if unused := [layer for layer in named if layer not in used]:
        remedy = "Check its CRS, and give the image that it was drawn on. Name it after a photo"
        raise GeocrackError(unused[0].path, "its labels lie on none of the images", remedy)
    return images


def _labelled_image(
    image: Image, parts: dict[LabelLayer, tuple[np.ndarray, np.ndarray]], complete: bool
) -> LabelledImage:
    """The image with each layer's areas and their labels, of which the highest lies on top."""
    areas, labels = map(np.concatenate, zip(*parts.values(), strict=True))
    order = np.argsort(labels, kind="stable")
    return LabelledImage(
        name=image.name,
        files=(*map(Path, image.paths), *(layer.path for layer in parts)),
        raster=image,
        labels=VectorLabels(areas[order], labels[order], complete=complete),
    )
