"""From pixels to the ground: coordinate systems, scale and cameras."""

from geocrack.geo.camera import Camera
from geocrack.geo.frame import Frame
from geocrack.geo.georeference import Georeference, frame_of_raster
from geocrack.geo.photo import frame_of_photo
from geocrack.geo.scale import FaceSlope, Scale

__all__ = [
    "Camera",
    "FaceSlope",
    "Frame",
    "Georeference",
    "Scale",
    "frame_of_photo",
    "frame_of_raster",
]
