"""What photogrammetry programs write beside an orthomosaic, which must not pass for imagery.

Surface models, the textures of 3D models and web map tiles are known by what they hold, wherever
they lie. In the project folder of a known program, nothing is read but the best imagery there.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from geocrack.core.errors import GeocrackError
from geocrack.raster import Header, read_header
from geocrack.raster.elevation import is_elevation

SURFACE_MODEL = "surface model"
TEXTURE = "3D model's texture"
WEB_TILE = "web map tile"
WORKING_FILE = "photogrammetry project's working file"
VIDEO = "video"
VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".mts", ".webm"}

_WEB_TILE_SHAPES = {(side, side) for side in (256, 512, 1024)}
_DEEPEST_ZOOM = 30
_MODELS_THAT_LIST_TEXTURES = {".mtl", ".gltf", ".ply", ".dae", ".wrl", ".x3d"}
_MODELS = {*_MODELS_THAT_LIST_TEXTURES, ".obj", ".fbx", ".3ds", ".osgb"}
_MODEL_HEAD_BYTES = 1 << 20
_PROJECT_SIGNS = re.compile(
    r"odm_(orthophoto|texturing\w*|georeferencing|dem)|opensfm"  # OpenDroneMap
    r"|1_initial|2_densification|3_dsm_ortho|2_mosaic"  # Pix4D
    r"|terra_(obj|ply|las|osgbs|b3dms)|gsddsm\.tif"  # DJI Terra
)


class ByProducts:
    """Says what kind of by-product a file is, or None. It looks into each folder once."""

    def __init__(self) -> None:
        self._tile_folders: dict[Path, bool] = {}
        self._models_in = cache(_models_in)
        self._is_project = cache(_is_project)
        self._is_metashape_store = cache(_is_metashape_store)

    def by_path(self, path: Path) -> str | None:
        """Judge videos, and the kinds that come in thousands, without opening each."""
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return VIDEO
        path = path.absolute()
        if any(map(self._is_metashape_store, path.parents)):
            return WORKING_FILE
        return WEB_TILE if self._is_web_tile(path) else None

    def by_content(self, header: Header) -> str | None:
        """Judge a file that could be opened."""
        with suppress(GeocrackError):  # damage is reported when the file is read
            if is_elevation(header):
                return SURFACE_MODEL
        return TEXTURE if self._is_texture(header) else None

    def working_files(self, files: Sequence[tuple[Header, Path]]) -> set[Header]:
        """Return the images that lie in a project folder, but are not the best imagery there.

        Each of `files` is a header and the folder that was searched for it.
        """
        projects = defaultdict(list)
        for header, searched in files:
            folders = [*Path(header.location).parents][::-1]
            inside = (folder for folder in folders if folder.is_relative_to(searched))
            if project := next(filter(self._is_project, inside), None):
                projects[project].append(header)
        working = set()
        for headers in projects.values():
            best = max(1, *map(_worth, headers))
            working |= {header for header in headers if _worth(header) < best}
        return working

    def _is_web_tile(self, path: Path) -> bool:
        """Tiles lie at zoom/x/y, and are small squares."""
        numbers = [path.parent.parent.name, path.parent.name, path.stem]
        if not all(number.isdecimal() for number in numbers):
            return False
        zoom, x, y = map(int, numbers)
        if zoom > _DEEPEST_ZOOM or max(x, y) >= 2 ** (zoom + 1):  # twice as wide in degrees
            return False
        folder = path.parent.parent
        if folder not in self._tile_folders:
            with suppress(GeocrackError):
                self._tile_folders[folder] = read_header(path).box.shape in _WEB_TILE_SHAPES
        return self._tile_folders.get(folder, False)

    def _is_texture(self, header: Header) -> bool:
        """A model nearby names it, or is named as it is while it has a texture's size."""
        if header.georeference or _is_photo(header) or not isinstance(header.location, Path):
            return False
        path = header.location.absolute()
        rows, columns = header.box.shape
        has_texture_size = rows == columns and rows.bit_count() == 1
        mention = re.compile(rb"(?<![\w-])" + re.escape(path.name.encode()), re.I)
        return any(
            mention.search(text) or (has_texture_size and path.stem.startswith(stem))
            for folder in path.parents[:2]
            for stem, text in self._models_in(folder)
        )


def _is_photo(header: Header) -> bool:
    return bool(header.camera.make or header.camera.focal_mm or header.camera.position)


def _worth(header: Header) -> int:
    """A colour orthomosaic is worth most, then one of a single band, then a camera's photo."""
    if header.georeference:
        return 3 if len(header.bands.colour) == 3 else 2
    return int(_is_photo(header))


def _models_in(folder: Path) -> list[tuple[str, bytes]]:
    """The stem of each 3D model, and the part of it that may list textures."""
    models = []
    with suppress(OSError):
        for path in folder.iterdir():
            if path.suffix.lower() in _MODELS and path.is_file():
                has_list = path.suffix.lower() in _MODELS_THAT_LIST_TEXTURES
                with path.open("rb") as file:
                    models.append((path.stem, file.read(_MODEL_HEAD_BYTES * has_list)))
    return models


def _is_project(folder: Path) -> bool:
    if any(_PROJECT_SIGNS.fullmatch(path.name) for path in folder.iterdir()):
        return True
    is_terra_map = (folder / "result.tif").is_file() and (folder / "report").is_dir()
    return is_terra_map or (folder / "map/result.tif").is_file()


def _is_metashape_store(folder: Path) -> bool:
    """Metashape keeps a project's tiles, depth maps and thumbnails in NAME.files."""
    signs = (
        (folder / "project.zip", folder.with_suffix(".psx")) if folder.suffix == ".files" else ()
    )
    return any(sign.is_file() for sign in signs)
