"""Which inputs make one result, and opening them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geocrack.core.errors import GeocrackError
from geocrack.geo import Scale
from geocrack.raster import Header, Image, Mask, open_image, open_mask, read_header
from geocrack.raster.bands import parse_bands
from geocrack.raster.base import Raster
from geocrack.raster.gdal import Location, file_name
from geocrack.raster.image import NoValidPixelsError
from geocrack.raster.mosaic import are_one_scene, group_regions, group_tiles, share_ground
from geocrack.segmentation.discover import Found, Input, find, folder_names, locate
from geocrack.vector.aoi import Aoi, read_aoi

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """How to read the inputs, as the user typed it."""

    gsd: str | None = None
    distance: str | None = None
    aoi: "str | os.PathLike[str] | GeoDataFrame | None" = None
    bands: str | Sequence[int] | None = None
    linear: bool = False
    face_slope: str | None = None

    @property
    def scale(self) -> Scale:
        return Scale.parse(self.gsd, self.distance, self.face_slope)


@dataclass(frozen=True, kw_only=True)
class _Settings:
    scale: Scale
    aoi: Aoi | None
    bands: tuple[int, ...] | None
    linear: bool


@dataclass(frozen=True, kw_only=True)
class Job:
    """The inputs of one result."""

    name: str
    """A folder name that no other job of the plan has."""
    grids: tuple[tuple[Found, ...], ...] = field(repr=False)
    """For each picture, its files."""
    settings: _Settings = field(repr=False)

    @property
    def paths(self) -> list[Location]:
        return [entry.location for grid in self.grids for entry in grid]

    @property
    def title(self) -> str:
        """What to call the job in an index."""
        return _source_name(self.grids[0][0]) if len(self.paths) == 1 else self.name

    def open(self) -> list[Image]:
        """Its pictures that have ground of their own, finest first. The caller closes them."""
        with ExitStack() as opened:
            pictures, empty = [], []
            for grid in self.grids:
                try:
                    pictures.append(opened.enter_context(self._open(grid)))
                except NoValidPixelsError as error:
                    empty.append(error)
            if not pictures:
                raise empty[0]
            pictures.sort(key=_fineness)
            _restrict(pictures, self.settings.aoi)
            share_ground(pictures)
            kept = [p for p in pictures if p.region is None or not p.region.is_empty]
            kept[0].notices += [f"{error.args[0]} has no valid pixel." for error in empty]
            for picture in set(pictures) - set(kept):
                picture.close()
            kept[0].notices += [
                f"{picture.name} was not used: it is outside --aoi, or a finer raster covers it."
                for picture in pictures
                if picture not in kept
            ]
            opened.pop_all()
        return kept

    def _open(self, grid: Sequence[Found]) -> Image:
        settings = self.settings
        headers = [read_header(entry.location, settings.bands) for entry in grid]
        name = _source_name(grid[0]) + (f" and {len(grid) - 1} more" if len(grid) > 1 else "")
        return open_image(headers, settings.scale, name=name, linear=settings.linear)


def plan(
    inputs: Input | Iterable[Input], options: InputOptions | None = None, **overrides: Any
) -> list[Job]:
    """One job for the orthomosaics of a region, one for each local mosaic, one for any other file.

    Keyword arguments are the fields of `InputOptions`. A file that cannot be read gets a job of its
    own, which fails when it is opened.
    """
    options = replace(options or InputOptions(), **overrides)
    settings = _Settings(
        scale=options.scale,
        bands=None if options.bands is None else parse_bands(options.bands),
        aoi=None if options.aoi is None else read_aoi(options.aoi),
        linear=options.linear,
    )
    found = find(inputs)
    groups, surveyed = _group(found, settings) if len(found) > 1 else ([(tuple(found),)], [])
    # Beside photos, a typed scale is meant for them, and not for rasters that have their own.
    own_scale = replace(settings, scale=replace(settings.scale, gsd_m=None, distance_m=None))
    is_mixed = len(surveyed) < len(groups)
    names = folder_names([_group_name(grids, len(groups)) for grids in groups])
    return [
        Job(
            name=name,
            grids=grids,
            settings=own_scale if is_mixed and grids in surveyed else settings,
        )
        for name, grids in zip(names, groups, strict=True)
    ]


def common_name(jobs: Sequence[Job]) -> str:
    """A name for the output: that of the only job, or else of the first input."""
    folder = jobs[0].grids[0][0].folder
    return folder.resolve().name if folder and len(jobs) > 1 else jobs[0].name


def open_traced(
    mask: Input, image: Input | None = None, options: InputOptions | None = None
) -> tuple[Mask, Image | None]:
    """A mask and the picture that it was made from, with one frame and region between them."""
    options = options or InputOptions()
    with ExitStack() as opened:
        # A mask has no camera tags, so --distance can only mean its picture.
        scale = options.scale if image is None else replace(options.scale, distance_m=None)
        traced = opened.enter_context(open_mask(locate(mask), scale))
        views: list[Raster] = [traced]
        picture = None
        if image is not None:
            jobs = plan(image, replace(options, aoi=None))
            if len(jobs) > 1 or len(jobs[0].grids) > 1:
                raise GeocrackError("--image", "it is several pictures", "Give the mask's own")
            picture = opened.enter_context(jobs[0].open()[0])
            _match(traced, picture)
            views.append(picture)
        _restrict(views, None if options.aoi is None else read_aoi(options.aoi))
        opened.pop_all()
    return traced, picture


Grids = tuple[tuple[Found, ...], ...]


def _group(found: list[Found], settings: _Settings) -> tuple[list[Grids], list[Grids]]:
    """The files of each job, and those of the jobs whose georeference gives a scale."""
    headers: list[Header] = []
    for entry in found:
        with suppress(GeocrackError):
            headers.append(read_header(entry.location, settings.bands))
    in_vrts = {path.resolve() for header in headers for path in header.companions}
    entries = {
        entry.location: entry
        for entry in found
        if not (entry.folder and Path(entry.location).resolve() in in_vrts)
    }
    order = {entry: place for place, entry in enumerate(found)}
    placed = [header for header in headers if header.georeference and header.location in entries]
    on_earth, frames, groups, surveyed = [], [], [], []
    for tiles in group_tiles(placed):
        frame, _ = tiles[0].frame(Scale(), tiles[0].box.shape)
        grid = tuple(entries.pop(tile.location) for tile in tiles)
        if frame.on_earth:
            on_earth.append(grid)
            frames.append(frame)
            continue
        is_one = False
        with suppress(GeocrackError):
            is_one = are_one_scene(tiles)
        local: list[Grids] = [(grid,)] if is_one else [((entry,),) for entry in grid]
        groups += local
        surveyed += local if frame.scaled else []
    regions = [tuple(on_earth[place] for place in region) for region in group_regions(frames)]
    groups += regions
    surveyed += regions
    # One photo outside --aoi is no fault. If all are, each will say so.
    outside = {header.location for header in headers if _is_outside(header, settings)}
    if not groups and outside >= entries.keys():
        outside.clear()
    groups += [((entry,),) for entry in entries.values() if entry.location not in outside]
    return sorted(groups, key=lambda grids: order[grids[0][0]]), surveyed


def _is_outside(header: Header, settings: _Settings) -> bool:
    """Whether it is a photo whose place on the map misses the area of interest."""
    if settings.aoi is None or header.georeference:
        return False
    frame, _ = header.frame(replace(settings.scale, face_slope=None), header.box.shape)
    return frame.on_earth and settings.aoi.region_in(frame).is_empty


def _group_name(grids: Grids, job_count: int) -> str:
    """A file name, or one made up for a mosaic."""
    first, *others = (entry for grid in grids for entry in grid)
    if not others:
        return file_name(first.location)
    if job_count == 1 and first.folder and all(entry.folder == first.folder for entry in others):
        return f"{first.folder.resolve().name}.vrt"
    return f"{Path(file_name(first.location)).stem}_mosaic.vrt"


def _source_name(entry: Found) -> str:
    name = file_name(entry.location)
    if entry.folder:
        name = Path(entry.location).relative_to(entry.folder).as_posix()
    return name.encode(errors="replace").decode()


def _fineness(picture: Image) -> float:
    """Rasters of one nominal pixel size keep the order that they were given in."""
    return float(f"{picture.frame.pixel_mm or 0:.4g}")


def _restrict(views: Sequence[Raster], aoi: Aoi | None) -> None:
    if aoi is None:
        return
    for view in views:
        view.region = aoi.region_in(view.frame)
        view.notices += aoi.notices_for(view.frame)
    if all(view.region is not None and view.region.is_empty for view in views):
        raise aoi.miss_error(views[0].name, [view.frame for view in views])


def _match(mask: Mask, picture: Image) -> None:
    """Give both the picture's frame, or the mask's if only that has a scale."""
    remedy = "Make the mask on the picture's own grid, without resizing or rotating it"
    if mask.box != picture.box:
        sizes = ["{1} x {0} px".format(*view.box.shape) for view in (mask, picture)]
        raise GeocrackError(mask.name, f"it is {sizes[0]}, but {picture.name} {sizes[1]}", remedy)
    is_placed = [view.decoders[0].header.georeference is not None for view in (mask, picture)]
    corners = [(0, 0), (0, mask.box.bottom), (mask.box.right, 0)]
    if all(is_placed):
        shift_px = abs(picture.frame.to_pixels(mask.frame.to_map(corners)) - corners).max()
        if shift_px > 0.5:
            cause = f"it lies {shift_px:,.1f} px away from {picture.name}"
            raise GeocrackError(mask.name, cause, remedy)
    if is_placed == [True, False] and (mask.frame.scaled or not picture.frame.scaled):
        picture.frame, picture.notices = mask.frame, mask.notices
    else:
        own = mask.decoders[0].header.frame(Scale(), mask.box.shape)[1]
        extra = [notice for notice in mask.notices if notice not in own + picture.notices]
        mask.frame, mask.notices = picture.frame, picture.notices + extra
    mask.position = picture.position
