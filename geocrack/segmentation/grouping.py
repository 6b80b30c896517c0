"""Which images make one result.

Orthomosaics that lie in one region do, unless they are different pictures of the same ground. So
do the tiles of a local grid. Any other image is a result by itself.
"""

from collections.abc import Sequence
from pathlib import Path

from geocrack.geo import Scale
from geocrack.raster import Header
from geocrack.raster.mosaic import group_regions, group_tiles
from geocrack.raster.overlap import are_one_scene, separate_epochs
from geocrack.segmentation.inventory import InputFile

Grid = tuple[InputFile, ...]
"""Files on one grid of pixels, which are read as one raster."""
Group = tuple[Grid, ...]
"""The grids of one result."""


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


def _without_vrt_sources(files: Sequence[InputFile]) -> list[InputFile]:
    """A folder's tiles are not read again beside the VRT that joins them."""
    sources = {path.resolve() for file in files if file.header for path in file.header.companions}
    return [
        file for file in files if not (file.folder and Path(file.location).resolve() in sources)
    ]
