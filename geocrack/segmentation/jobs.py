"""Jobs: the inputs of each result, ready to be opened."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from geocrack.core.errors import GeocrackError
from geocrack.geo import Scale
from geocrack.raster import Image, Mask, open_image, open_mask
from geocrack.raster.bands import parse_bands
from geocrack.raster.base import Raster
from geocrack.raster.gdal import Location, file_name
from geocrack.raster.image import NoValidPixelsError
from geocrack.raster.mosaic import share_ground
from geocrack.segmentation.discover import Input, folder_names, locate
from geocrack.segmentation.grouping import Grid, Group, group_files, photos_may_overlap
from geocrack.segmentation.inventory import InputFile, take_inventory
from geocrack.vector.aoi import Aoi, read_aoi

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_OVERLAPPING_PHOTOS = (
    "Where photos overlap, a crack is counted in each of them. "
    "`geocrack mosaic` joins them into one orthomosaic."
)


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
        """`gsd`, `distance` and `face_slope` as numbers."""
        return Scale.parse(self.gsd, self.distance, self.face_slope)


@dataclass(frozen=True, kw_only=True)
class Job:
    """The inputs of one result."""

    name: str
    """A folder name that no other job of the plan has."""
    grids: Group = field(repr=False)
    scale: Scale
    aoi: Aoi | None = field(repr=False)
    linear: bool
    notices: Sequence[str] = ()

    @property
    def paths(self) -> list[Location]:
        """Where its files are read from."""
        return [file.location for file in _files(self.grids)]

    @property
    def title(self) -> str:
        """What to call the job in an index. No other job of the plan has the same."""
        return _title(_files(self.grids))

    def open(self) -> list[Image]:
        """Return its images that have ground of their own, finest first. The caller closes them."""
        with ExitStack() as opened:
            images, empty = [], []
            for grid in self.grids:
                try:
                    images.append(opened.enter_context(self._open(grid)))
                except NoValidPixelsError as error:
                    empty.append(error)
            if not images:
                raise empty[0]
            images.sort(key=_nominal_pixel_mm)
            _restrict(images, self.aoi)
            share_ground(images)
            opened.pop_all()
        used = [image for image in images if image.region is None or not image.region.is_empty]
        notices = used[0].notices
        notices += [f"{error.args[0]} has no valid pixel." for error in empty]
        for image in images:
            if image not in used:
                image.close()
                notices.append(
                    f"{image.name} was not used: it is outside --aoi, or a finer raster covers it."
                )
        notices += self.notices
        return used

    def _open(self, grid: Grid) -> Image:
        if error := grid[0].error:  # such a file is alone in its job
            raise error
        headers = [file.header for file in grid if file.header]
        return open_image(headers, self.scale, name=_title(grid), linear=self.linear)


def plan(
    inputs: Input | Iterable[Input], options: InputOptions | None = None, **overrides: Any
) -> list[Job]:
    """Return a job for each result that `inputs` will give.

    Keyword arguments are the fields of `InputOptions`. A file that cannot be read gets a job of its
    own, which fails when it is opened.
    """
    options = replace(options or InputOptions(), **overrides)
    scale = options.scale
    bands = None if options.bands is None else parse_bands(options.bands)
    aoi = None if options.aoi is None else read_aoi(options.aoi)
    files, notices = take_inventory(inputs, bands)
    if photos_may_overlap(files, scale):
        notices.append(_OVERLAPPING_PHOTOS)
    groups = group_files(files)
    # One photo outside --aoi is no fault. If all are, each will say so.
    groups = [group for group in groups if not _is_outside(group, aoi, scale)] or groups
    # Beside photos, a typed scale is meant for them, and not for rasters that have their own.
    has_photos = not all(map(_has_own_scale, groups))
    own_scale = replace(scale, gsd_m=None, distance_m=None)
    first_readable = next((group for group in groups if group[0][0].header), None)
    names = folder_names([_file_name(group, len(groups)) for group in groups])
    return [
        Job(
            name=name,
            grids=group,
            scale=own_scale if has_photos and _has_own_scale(group) else scale,
            aoi=aoi,
            linear=options.linear,
            notices=notices if group is first_readable else (),
        )
        for name, group in zip(names, groups, strict=True)
    ]


def common_name(jobs: Sequence[Job]) -> str:
    """Return a name for the output: that of the only job, or else of the first input."""
    first = jobs[0].grids[0][0]
    if len(jobs) == 1:
        return jobs[0].name
    return first.folder.resolve().name if first.folder else folder_names([first.title])[0]


def open_traced(
    mask: Input, image: Input | None = None, options: InputOptions | None = None
) -> tuple[Mask, Image | None]:
    """Open a mask and any image that it was made from, with one frame and region between them."""
    options = options or InputOptions()
    with ExitStack() as opened:
        # A mask has no camera tags, so --distance can only mean its image.
        scale = options.scale if image is None else replace(options.scale, distance_m=None)
        traced = opened.enter_context(open_mask(locate(mask), scale))
        rasters: list[Raster] = [traced]
        original = None
        if image is not None:
            jobs = plan(image, replace(options, aoi=None))
            if len(jobs) > 1 or len(jobs[0].grids) > 1:
                remedy = "Give only the one that the mask was made from"
                raise GeocrackError("--image", "it holds several images", remedy)
            original = opened.enter_context(jobs[0].open()[0])
            _check_same_grid(traced, original)
            _share_frame(traced, original)
            rasters.append(original)
        _restrict(rasters, None if options.aoi is None else read_aoi(options.aoi))
        opened.pop_all()
    return traced, original


def _files(group: Group) -> list[InputFile]:
    return [file for grid in group for file in grid]


def _title(files: Sequence[InputFile]) -> str:
    return files[0].label + (f" and {len(files) - 1} more" if len(files) > 1 else "")


def _file_name(group: Group, job_count: int) -> str:
    """The name of a job's only file, or one that is made up for a page or a mosaic."""
    first, *others = _files(group)
    name = Path(file_name(first.location))
    if not others:
        page = f"_page{first.page}" if isinstance(first.page, int) else f"_{first.page}"
        return f"{name.stem}{page.replace('/', '_')}{name.suffix}" if first.page else name.name
    if job_count == 1 and first.folder and all(file.folder == first.folder for file in others):
        return f"{first.folder.resolve().name}.vrt"
    return f"{name.stem}_mosaic.vrt"


def _has_own_scale(group: Group) -> bool:
    header = group[0][0].header
    return bool(
        header and header.georeference and header.frame(Scale(), header.box.shape)[0].scaled
    )


def _is_outside(group: Group, aoi: Aoi | None, scale: Scale) -> bool:
    """Whether it is a photo whose place on the map misses the area of interest."""
    header = group[0][0].header
    if aoi is None or header is None or header.georeference:
        return False
    frame, _ = header.frame(replace(scale, face_slope=None), header.box.shape)
    return frame.on_earth and aoi.region_in(frame).is_empty


def _nominal_pixel_mm(image: Image) -> float:
    """Rounded, so that rasters of one nominal pixel size keep the order that they were given in."""
    return float(f"{image.frame.pixel_mm or 0:.4g}")


def _restrict(rasters: Sequence[Raster], aoi: Aoi | None) -> None:
    """Set each raster's region to the area of interest."""
    if aoi is None:
        return
    for raster in rasters:
        raster.region = aoi.region_in(raster.frame)
        raster.notices += aoi.notices_for(raster.frame)
    if all(raster.region is not None and raster.region.is_empty for raster in rasters):
        raise aoi.miss_error(rasters[0].name, [raster.frame for raster in rasters])


def _is_placed(raster: Raster) -> bool:
    return raster.decoders[0].header.georeference is not None


def _check_same_grid(mask: Mask, image: Image) -> None:
    remedy = "Make the mask on the image's own grid, without resizing or rotating it"
    if mask.box != image.box:
        sizes = ["{1} x {0} px".format(*raster.box.shape) for raster in (mask, image)]
        raise GeocrackError(mask.name, f"it is {sizes[0]}, but {image.name} {sizes[1]}", remedy)
    if _is_placed(mask) and _is_placed(image):
        corners = [(0, 0), (0, mask.box.bottom), (mask.box.right, 0)]
        shift_px = abs(image.frame.to_pixels(mask.frame.to_map(corners)) - corners).max()
        if shift_px > 0.5:
            cause = f"it lies {shift_px:,.1f} px away from {image.name}"
            raise GeocrackError(mask.name, cause, remedy)


def _share_frame(mask: Mask, image: Image) -> None:
    """Give both the image's frame, or the mask's if only that has a place and no scale is lost."""
    mask.position = image.position
    if _is_placed(mask) and not _is_placed(image) and (mask.frame.scaled or not image.frame.scaled):
        image.frame, image.notices = mask.frame, mask.notices
        return
    _, about_frame = mask.decoders[0].header.frame(Scale(), mask.box.shape)
    about_values = [notice for notice in mask.notices if notice not in about_frame + image.notices]
    mask.frame, mask.notices = image.frame, image.notices + about_values
