"""Any input as windows of sRGB bytes, with a mask of their valid pixels.

| step | modules |
|---|---|
| open a file safely | `validate`, `gdal`, `heif`, `pages` |
| learn what it is | `header`, from `bands`, `sidecars`, `exif` and `mosaic_tags`; `elevation` |
| decode stored values | `decoder`, with `jpeg` and `caches` |
| find the valid pixels | `source`, with `collar` and `empty_tiles` |
| join files | `mosaic`, `overlap` |
| read | `image`, with `nodata_fill`; `mask` |
"""

from geocrack.raster.header import Header, read_header
from geocrack.raster.image import Image, open_image
from geocrack.raster.mask import Mask, open_mask

__all__ = ["Header", "Image", "Mask", "open_image", "open_mask", "read_header"]
