"""Which images make one result.

Orthomosaics that lie in one region do, unless they are different pictures of the same ground. So
do the tiles of a local grid. Any other image is a result by itself.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import shapely

from geocrack.core.grid import Box
from geocrack.geo import Scale
from geocrack.raster import Header
from geocrack.raster.base import outline
from geocrack.raster.mosaic import between, group_regions, group_tiles
from geocrack.raster.overlap import are_one_scene, separate_epochs
from geocrack.segmentation.inventory import InputFile

Grid = tuple[InputFile, ...]
"""Files on one grid of pixels, which are read as one raster."""
Group = tuple[Grid, ...]
"""The grids of one result."""

_PHOTOS_CHECKED = 20
_FEWEST_PLACED = 3
_FEWEST_UNPLACED = 5


def group_files(files: Sequence[InputFile]) -> list[Group]:
    """Return the files of each result, in the order of their first files."""
    if len(files) == 1:
        return [(tuple(files),)]
    files = _without_vrt_sources(files)
    placed = {file.header: file for file in files if file.header and file.header.georeference}
    groups: list[list[list[Header]]] = []
    on_earth, frames = [], []
    for tiles in group_tiles(list(placed)):
        frame, _ = tiles[0].frame(Scale(), tiles[0].box.shape)
        if frame.on_earth:
            on_earth.append(tiles)
            frames.append(frame)
        elif are_one_scene(tiles):
            groups.append([tiles])
        else:
            groups += [[[tile]] for tile in tiles]
    for indices in group_regions(frames):
        region = [tile for index in indices for tile in on_earth[index]]
        for epoch in separate_epochs(region, [placed[tile].label for tile in region]):
            groups.append(group_tiles([region[index] for index in epoch]))

    joined = [tuple(tuple(placed[tile] for tile in grid) for grid in grids) for grids in groups]
    single = [((file,),) for file in files if file.header not in placed]
    order = {file: index for index, file in enumerate(files)}
    return sorted([*joined, *single], key=lambda group: order[group[0][0]])


def photos_may_overlap(files: Sequence[InputFile], scale: Scale) -> bool:
    """Return whether photos look like a flight: placed ones overlap, or one camera took many."""
    photos = [file.header for file in files if file.header and not file.header.georeference]
    photos = [photo for photo in photos if photo.camera.make][:_PHOTOS_CHECKED]
    frames = [photo.frame(replace(scale, face_slope=None), photo.box.shape)[0] for photo in photos]
    placed = [frame for frame in frames if frame.on_earth]
    if len(placed) < _FEWEST_PLACED:
        return max(Counter(x.camera.make for x in photos).values(), default=0) >= _FEWEST_UNPLACED
    outlines = [between(outline(Box(0, 0, *frame.shape)), frame, placed[0]) for frame in placed]
    return shapely.union_all(outlines).area < 0.9 * shapely.area(outlines).sum()


def _without_vrt_sources(files: Sequence[InputFile]) -> list[InputFile]:
    """A folder's tiles are not read again beside the VRT that joins them."""
    sources = {path.resolve() for file in files if file.header for path in file.header.companions}
    return [
        file for file in files if not (file.folder and Path(file.location).resolve() in sources)
    ]
