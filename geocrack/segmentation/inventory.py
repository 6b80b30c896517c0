"""The images among the files that were found: zips unpacked, pages listed, by-products left out."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from geocrack.core.errors import GeocrackError
from geocrack.raster import Header, read_header
from geocrack.raster.gdal import (
    FORMATS,
    IMAGE_SUFFIXES,
    Location,
    Page,
    UnknownFormatError,
    file_name,
    without_secrets,
)
from geocrack.raster.pages import list_pages
from geocrack.segmentation.archives import unpack
from geocrack.segmentation.by_products import (
    SURFACE_MODEL,
    VIDEO,
    VIDEO_SUFFIXES,
    WORKING_FILE,
    ByProducts,
)
from geocrack.segmentation.discover import Input, find, search

_SUFFIXES = {*IMAGE_SUFFIXES, ".gpkg", ".zip"}
_DEEPEST_ZIP = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class InputFile:
    """A file, or one page of it."""

    location: Location
    folder: Path | None
    """The folder that the user gave, if the file was found in one."""
    title: str
    """Its path within that folder, or as much of its path as tells it from the other files."""
    origin: Path | None = None
    """Its path through a zip, if `location` is an unpacked copy."""
    page: Page = None
    header: Header | None = None
    error: GeocrackError | None = None
    """Why it has no header."""

    @property
    def label(self) -> str:
        """Its title, with any page."""
        page = f", page {self.page}" if isinstance(self.page, int) else f", table {self.page}"
        return (self.title + page * bool(self.page)).encode(errors="replace").decode()


def take_inventory(
    inputs: Input | Iterable[Input], bands: Sequence[int] | None
) -> tuple[list[InputFile], list[str]]:
    """Return the images in `inputs`, and notices of the files that were left out as no imagery.

    Choosing `bands` declares that a raster which looks like a surface model is imagery.
    """
    given = _titled(inputs)
    by_products = ByProducts()
    kinds: dict[InputFile, str | None] = {}
    for file in _unzipped(given, by_products):
        kind = by_products.by_path(file.location) if isinstance(file.location, Path) else None
        for page in [file] if kind or file.error else _pages(file, bands):
            found = by_products.by_content(page.header) if page.header else kind
            kinds[page] = None if found == SURFACE_MODEL and bands else found
    searched = [(x.header, _searched(x)) for x in kinds if x.header and x.folder and not kinds[x]]
    working = by_products.working_files(searched)

    images = []
    left_out = defaultdict(list)
    for file, kind in kinds.items():
        if kind or file.header in working:
            left_out[kind or WORKING_FILE].append(file)
        else:
            images.append(file)
    if not images:
        raise _no_imagery(given[0], left_out)
    return images, [_notice(kind, files) for kind, files in left_out.items()]


def _titled(inputs: Input | Iterable[Input]) -> list[InputFile]:
    found = find(inputs, _SUFFIXES | VIDEO_SUFFIXES)
    titles = [
        Path(location).relative_to(folder).as_posix() if folder else file_name(location)
        for location, folder in found
    ]
    if max(Counter(titles).values()) > 1:
        titles = _distinct_paths([entry.location for entry in found])
    return [
        InputFile(location=location, folder=folder, title=title)
        for (location, folder), title in zip(found, titles, strict=True)
    ]


def _distinct_paths(locations: Sequence[Location]) -> list[str]:
    """The paths, without the folders that they all share."""
    paths = [
        Path(os.path.abspath(each)).as_posix() if isinstance(each, Path) else without_secrets(each)  # noqa: PTH100
        for each in locations
    ]
    shared = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 (they may be URLs)
    return [path[shared:] for path in paths]


def _unzipped(
    files: Sequence[InputFile], by_products: ByProducts, depth: int = 0
) -> Iterator[InputFile]:
    """The files, with each zip replaced by its content."""
    at_hand = [file.location for file in files if isinstance(file.location, Path)]
    for file in files:
        path = file.location
        if not isinstance(path, Path) or path.suffix.lower() != ".zip" or by_products.by_path(path):
            yield file
            continue
        try:
            if depth == _DEEPEST_ZIP:
                raise GeocrackError(path, "it lies too deep inside other zips", "Unzip it")
            folder = unpack(path, _SUFFIXES, at_hand)
        except GeocrackError as error:
            yield replace(file, error=error)
            continue
        members = [x.relative_to(folder) for x in search(folder, _SUFFIXES)] if folder else []
        content = [
            InputFile(
                location=Path(str(folder), member),
                folder=file.folder or path.with_suffix(""),
                title=f"{file.title}/{member.as_posix()}",
                origin=(file.origin or path) / member,
            )
            for member in members
        ]
        yield from _unzipped(content, by_products, depth + 1)


def _searched(file: InputFile) -> Path:
    """The folder that was searched for a file: the user's, or that of an unpacked zip."""
    if file.folder and not file.origin:
        return file.folder
    return next(each for each in Path(file.location).parents if each.suffix.lower() == ".zip")


def _pages(file: InputFile, bands: Sequence[int] | None) -> list[InputFile]:
    """Each image in a file, with its header or the error of reading that."""
    suffix = Path(file_name(file.location)).suffix.lower()
    try:
        is_plain = suffix in (".jpg", ".jpeg", ".png", ".vrt")  # spare opening each photo twice
        pages = [None] if is_plain else list_pages(file.location)
    except GeocrackError as error:
        is_vector = suffix == ".gpkg" and file.folder and isinstance(error, UnknownFormatError)
        return [] if is_vector else [replace(file, error=error)]
    return [_with_header(replace(file, page=page), bands) for page in pages]


def _with_header(file: InputFile, bands: Sequence[int] | None) -> InputFile:
    try:
        header = read_header(file.location, bands, file.page)
    except GeocrackError as error:
        return replace(file, error=error)
    return replace(file, header=replace(header, origin=file.origin))


def _notice(kind: str, files: Sequence[InputFile]) -> str:
    if len(files) == 1:
        return f"{files[0].label} was left out, as it is a {kind}."
    return f"{files[0].label} and {len(files) - 1:,} more were left out, as each is a {kind}."


def _no_imagery(first: InputFile, left_out: dict[str, list[InputFile]]) -> GeocrackError:
    name = without_secrets(first.folder or first.location)
    if not left_out:
        return GeocrackError(name, "it holds no images", FORMATS)
    kind, files = next(iter(left_out.items()))
    if kind == VIDEO:
        remedy = "Make an orthomosaic of it first, with `geocrack mosaic`"
        return GeocrackError(files[0].location, "it is a video", remedy)
    cause = f"it is a {kind}, not imagery"
    if files[0].folder:
        cause = f"it holds no imagery, only files such as {files[0].label}, a {kind}"
    remedy = "Give the orthomosaic or the photos"
    if kind == SURFACE_MODEL:
        remedy += ", or add --bands 1 if this is a grey image after all"
    return GeocrackError(name, cause, remedy)
