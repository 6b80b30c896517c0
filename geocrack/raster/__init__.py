"""Any input as blocks of sRGB bytes with a validity mask."""

from geocrack.raster.header import Header, read_header
from geocrack.raster.image import Image, open_image
from geocrack.raster.mask import Mask, open_mask

__all__ = ["Header", "Image", "Mask", "open_image", "open_mask", "read_header"]
