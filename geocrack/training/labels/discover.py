"""From what the user gave to pictures with their labels, read a piece at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from geopandas import GeoDataFrame, GeoSeries

from geocrack.core.errors import GeocrackError, UsageError
from geocrack.core.grid import Box
from geocrack.core.pixels import CELL_PX, Bytes
from geocrack.raster import Image, open_image, read_header
from geocrack.results.result import Result
from geocrack.segmentation.discover import Found, Input, find, locate
from geocrack.segmentation.jobs import plan
from geocrack.training import Example, Mark
from geocrack.training.labels.labelme import Labelme, crack_labels
from geocrack.training.labels.masks import MaskLabels
from geocrack.training.labels.pairing import is_test, pair
from geocrack.training.labels.shapes import LOOKED_AT_PX, Layer, Shapes, burnt, read_layer

Table: TypeAlias = GeoDataFrame | GeoSeries
Data: TypeAlias = Input | Iterable[Input | Table | Result]

_VECTORS = {".gpkg", ".geojson", ".json", ".shp", ".zip", ".kml", ".kmz", ".gml", ".fgb", ".dxf"}


class Labels(Protocol):
    def holds(self, box: Box) -> set[Mark]:
        """What it tells of a box. Nothing means that the box is not labelled."""

    def marks(self, box: Box) -> Bytes: ...

    def close(self) -> None: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class Labelled:
    name: str
    files: tuple[Path, ...]
    """The picture's, and then the labels'."""
    box: Box
    open: Callable[[], Image]
    labels: Labels

    def cores(self, side_px: int) -> dict[Box, set[Mark]]:
        """Its labelled pieces, all of about one size, with what each holds."""
        rows, columns = (_edges(side, side_px) for side in self.box.shape)
        boxes = (Box(t, left, b, right) for t, b in rows for left, right in columns)
        with closing(self.labels):
            return {box: marks for box in boxes if (marks := self.labels.holds(box))}

    def examples(self, cores: Iterable[Box], margin_px: int = 0) -> Iterator[Example]:
        with self.open() as picture, closing(self.labels):
            for core in cores:
                if picture.is_empty(core):
                    continue
                box = core.grown(margin_px).clipped(self.box)
                patch, marks = picture.read(box), self.labels.marks(box)
                if picture.region is not None:
                    marks[burnt([(picture.region, 1)], box, 0) == 0] = Mark.UNKNOWN
                rows, columns = core.within(box)
                yield Example(
                    name=self.name + f" at {core.left}, {core.top}" * (core != self.box),
                    rgb=patch.rgb,
                    marks=marks,
                    valid=patch.valid,
                    core=Box(rows.start, columns.start, rows.stop, columns.stop),
                )


def _edges(length_px: int, side_px: int) -> list[tuple[int, int]]:
    starts = np.linspace(0, length_px, -(-length_px // side_px), endpoint=False)
    return list(pairwise([*(int(start) // CELL_PX * CELL_PX for start in starts), length_px]))


def find_labelled(data: Data, notices: list[str], *, test: bool, aoi: Any = None) -> list[Labelled]:
    """The labelled pictures in `data`.

    Subfolders named `test` are left out. With `test`, they alone are taken if there are any.
    """
    is_one = isinstance(data, str | Table) or not isinstance(data, Iterable)
    given: list[Any] = [data] if is_one else list(data)  # type: ignore[arg-type]
    for place, each in enumerate(given):
        if isinstance(each, Result) and each.is_edited_on_disk():
            given[place] = each.folder / "cracks.gpkg"
            notices.append(f"{given[place]} has been edited, so the layers in memory are unused.")
    vectors: list[Path | Table | Result] = [e for e in given if isinstance(e, Table | Result)]
    paths = [locate(each) for each in given if not isinstance(each, Table | Result)]
    labelme, folders = [], []
    for path in paths:
        if not isinstance(path, Path):
            raise UsageError("DATA", "it is a URL", "Download it first")
        if not path.exists():
            raise GeocrackError(path, "there is no such file or folder", "Check the path")
        if results := _results_in(path):
            vectors += results
        elif path.suffix.lower() == ".json" and path.is_file() and Labelme.is_one(path):
            labelme.append(Found(path, None))
        elif path.suffix.lower() in _VECTORS and path.is_file():
            vectors.append(path)
        else:
            inside = [Found(file, path) for file in sorted(path.rglob("[!.]*.[jJ][sS][oO][nN]"))]
            labelme += [entry for entry in inside if Labelme.is_one(Path(entry.location))]
            folders.append(path)

    found = [entry for path in folders for entry in _pictures_in(path, labelme)]
    found = list({Path(entry.location).resolve(): entry for entry in found}.values())
    in_test = {entry: is_test(Path(entry.location), entry.folder) for entry in found + labelme}
    wanted = test and any(in_test.values())
    if any(in_test.values()) and not all(in_test.values()):
        notices.append("Only the test split was scored." if test else "The test split is left out.")
    files = [Labelme(Path(e.location)) for e in dict.fromkeys(labelme) if in_test[e] == wanted]
    taken = {file.picture.resolve() for file in files}
    found = [e for e in found if in_test[e] == wanted and Path(e.location).resolve() not in taken]

    cracks = crack_labels(files, notices)
    labelled = [_plain(file.picture, file.path, file.shapes(cracks)) for file in files]
    pairs, orphans = pair(found)
    if vectors and orphans and not pairs:  # a picture in a folder named labels
        pairs, orphans = dict.fromkeys(orphans), []
    labelled += masked({p: mask for p, mask in pairs.items() if mask}, notices).values()
    bare = [picture for picture, mask in pairs.items() if mask is None]
    if aoi is not None and not vectors:
        raise UsageError("--aoi", "it goes with lines or polygons", "Leave it out")
    if vectors:
        labelled += _drawn_on(bare, list(map(read_layer, vectors)), aoi, notices)
    elif bare and not files:
        raise no_mask(bare[0])
    elif bare:
        notices.append(f"{len(bare):,} of the pictures have no labels, and were left out.")
    if not labelled:
        remedy = "Give pictures with their masks, labelme files, or lines drawn over them"
        raise GeocrackError(paths[0] if paths else "DATA", "no labelled picture was found", remedy)
    if orphans:
        notices.append(f"{len(orphans):,} of the masks have no picture, such as {orphans[0]}.")
    return labelled


def no_mask(picture: Path) -> GeocrackError:
    remedy = (
        f"Put it in images/ and a mask named {picture.stem}.png in masks/ beside that, "
        "or also give the file that holds its lines or polygons"
    )
    return GeocrackError(picture, "it has no mask", remedy)


def masked(pairs: dict[Path, Path], notices: list[str]) -> dict[Path, Labelled]:
    folders = defaultdict(list)
    for mask in pairs.values():
        folders[mask.parent].append(mask)
    return {
        picture: _plain(picture, mask, MaskLabels(mask, picture, folders[mask.parent], notices))
        for picture, mask in pairs.items()
    }


def _plain(picture: Path, source: Path, labels: Labels) -> Labelled:
    header = read_header(picture)
    return Labelled(
        name=header.name,
        files=(picture, source),
        box=header.box,
        open=partial(open_image, [header]),
        labels=labels,
    )


def _results_in(folder: Path) -> list[Path]:
    """The GeoPackage of a result, or those of a batch."""
    if (folder / "cracks.gpkg").is_file() and (folder / "summary.json").is_file():
        return [folder / "cracks.gpkg"]
    return sorted(folder.glob("*/cracks.gpkg")) if (folder / "index.csv").is_file() else []


def _pictures_in(path: Path, labelme: Sequence[Found]) -> list[Found]:
    try:
        return find(path)
    except GeocrackError:
        if any(entry.folder == path for entry in labelme):  # they may hold their own pictures
            return []
        raise


def _drawn_on(
    pictures: list[Path], layers: list[Layer], aoi: Any, notices: list[str]
) -> Iterator[Labelled]:
    """A layer belongs to the pictures that it names or is named after, or else to its ground."""
    if not pictures:
        remedy = "Give the orthomosaic too, as in: ortho.tif ortho_cracks"
        raise GeocrackError(layers[0].path, "its picture was not given", remedy)
    if not any(layer.has_labels for layer in layers):
        remedy = "In QGIS, set Review to accepted or rejected, draw missed cracks, and save"
        raise GeocrackError(layers[0].path, "none of its lines has been reviewed", remedy)
    unused = [layer for layer in layers if layer.has_labels]
    owned = {layer: layer.owners(pictures) for layer in unused}
    jobs = plan(pictures, aoi=aoi)
    for job in jobs:
        named = [layer for layer in owned if owned[layer] & set(job.paths)]
        loose = [k for k in owned if not owned[k] and not (k.sources and len(layers) > 1)]
        for picture in job.open() if named or loose else ():
            picture.close()
            is_placed = picture.frame.on_earth and not picture.frame.approximate
            parts = {k: k.on(picture) for k in named + loose * (is_placed or len(jobs) == 1)}
            parts = {k: part for k, part in parts.items() if (part[1] >= Mark.REJECTED).any()}
            unused = [layer for layer in unused if layer not in parts]
            if parts:
                areas, marks = map(np.concatenate, zip(*parts.values(), strict=True))
                order = np.argsort(marks, kind="stable")
                yield Labelled(
                    name=picture.name,
                    files=(*map(Path, picture.paths), *(layer.path for layer in parts)),
                    box=picture.box,
                    open=partial(Image.__enter__, picture),
                    labels=Shapes(areas[order], marks[order], complete=aoi is not None),
                )
    if unused:
        remedy = "Check its CRS, and give the picture that it was drawn on. Name it after a photo"
        raise GeocrackError(unused[0].path, "its labels lie on none of the pictures", remedy)
    if aoi is None:
        notices.append(
            f"Only ground within {LOOKED_AT_PX} px of a label counts. "
            "If an area is labelled in full, give it with --aoi."
        )
