"""The benchmark's inputs. Each distinct tile is compressed once, so gigapixels take seconds.

python -m speed_parts.files PATH...
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
import tifffile
from affine import Affine

from speed_parts.scenes import PIXEL_M, repeated, swatch

_TILE_PX = 256
_STRIP_PX = 16
_QUALITY = 85

_swatch = cache(swatch)


def _jpeg(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1].tobytes()


def real_asphalt() -> np.ndarray:
    """The 20 photos of cracked pavement in SUT-Crack and CrackNJ156, side by side."""
    folder = Path(os.environ["GEOCRACK_DATA"], "data/open")
    files = sorted([*folder.glob("sut_crack/*/images/*"), *folder.glob("cracknj156/*/images/*")])
    crops = [cv2.imread(str(file))[:1280, :960, ::-1] for file in files]
    return np.vstack([np.hstack(crops[first::5]) for first in range(5)])


def real_failed_asphalt() -> np.ndarray:
    """128 drone pictures from UAV-CrackX, side by side. Many show alligator cracking."""
    files = sorted(Path(os.environ["GEOCRACK_DATA"]).glob("data/research/uavcrackx/train/images/*"))
    crops = [cv2.imread(str(file))[:288, :576, ::-1] for file in files[:128]]
    return np.vstack([np.hstack(crops[first : first + 8]) for first in range(0, 128, 8)])


def real_park() -> np.ndarray:
    """A drone photo of trees and lawn, of which a tenth is a cracked road."""
    photo = cv2.imread(str(Path(os.environ["GEOCRACK_DATA"], "samples/photos/DJI_0018.JPG")))
    return np.ascontiguousarray(photo[:2048, :3840, ::-1])


def orthomosaic(
    path: Path,
    side_px: int,
    *,
    scene: Callable[[], np.ndarray] = _swatch,
    striped: bool = False,
    share: float = 1,
) -> None:
    """A square JPEG GeoTIFF. A diagonal corridor fills `share` of it, and the rest is black."""
    ground = scene()
    rows, columns = (_STRIP_PX, side_px) if striped else (_TILE_PX, _TILE_PX)
    reach_px = side_px * (1 - np.sqrt(1 - share))

    @cache
    def stored(top: int, left: int, offset_px: int | None) -> bytes:
        rgb = repeated(ground, top, left, top + rows, left + columns)
        if offset_px is not None:
            rgb[abs(offset_px + np.arange(columns) - np.arange(rows)[:, None]) > reach_px] = 0
        return _jpeg(rgb)

    def content(top: int, left: int) -> bytes:
        if share < 1 and abs(left - top) > reach_px + _TILE_PX:
            return stored(0, 0, 2 * side_px)
        is_cut = share < 1 and abs(left - top) > reach_px - _TILE_PX
        return stored(top % len(ground), left % ground.shape[1], left - top if is_cut else None)

    layout = {"tiled": not striped, "blockysize": rows, "bigtiff": "yes", "sparse_ok": True}
    grid = {"crs": "EPSG:32632", "transform": Affine(PIXEL_M, 0, 500_000, 0, -PIXEL_M, 5_300_000)}
    jpeg = {"compress": "jpeg", "photometric": "ycbcr", "jpegtablesmode": 0}
    profile = layout | grid | jpeg
    rasterio.open(path, "w", "GTiff", side_px, side_px, 3, dtype="uint8", **profile).close()
    offsets, sizes = [], []
    with path.open("ab") as file:
        for top in range(0, side_px, rows):
            for left in range(0, side_px, columns):
                offsets.append(file.tell())
                sizes.append(file.write(content(top, left)))
    with tifffile.TiffFile(path, mode="r+b") as file:
        kind, tags = "Strip" if striped else "Tile", file.pages.first.tags
        tags[f"{kind}Offsets"].overwrite(offsets, dtype="Q")
        tags[f"{kind}ByteCounts"].overwrite(sizes, dtype="Q")


def photo(path: Path) -> None:
    path.write_bytes(_jpeg(repeated(_swatch(), 0, 0, 3000, 4000)))


def photos(folder: Path, count: int = 1000) -> None:
    """Each has a crack, and is so small that all its time is overhead."""
    folder.mkdir()
    content = _jpeg(repeated(_swatch(), 520, 300, 776, 620))
    for number in range(count):
        (folder / f"{number}.jpg").write_bytes(content)


RECIPES = {
    "asphalt.tif": partial(orthomosaic, side_px=16_128, scene=real_asphalt),
    "failed.tif": partial(orthomosaic, side_px=16_128, scene=real_failed_asphalt),
    "park.tif": partial(orthomosaic, side_px=16_128, scene=real_park),
    "small.tif": partial(orthomosaic, side_px=5120),
    "road.tif": partial(orthomosaic, side_px=16_128),
    "alligator.tif": partial(orthomosaic, side_px=16_128, scene=partial(swatch, alligator=True)),
    "striped.tif": partial(orthomosaic, side_px=16_128, striped=True),
    "corridor.tif": partial(orthomosaic, side_px=16_128, share=0.05),
    "huge.tif": partial(orthomosaic, side_px=70_912),
    "huge-striped.tif": partial(orthomosaic, side_px=51_200, striped=True),  # JPEG ends at 65,500
    "huge-corridor.tif": partial(orthomosaic, side_px=70_912, share=0.05),
    "vast.tif": partial(orthomosaic, side_px=141_568),
    "vast-corridor.tif": partial(orthomosaic, side_px=141_568, share=0.05),
    "photo.jpg": photo,
    "photos": photos,
}

if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            RECIPES[path.name](Path(scratch, path.name))
            Path(scratch, path.name).rename(path)
