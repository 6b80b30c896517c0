"""Refusing files that would lead GDAL to a host, or to pass off another file as pixels."""

import math
import os
import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.raster import heif
from geocrack.raster.gdal import (
    COPY_AGAIN,
    FORMATS,
    decodes_in_order,
    is_lossy,
    open_dataset,
    reading,
    without_secrets,
)

RAW_SUFFIXES = {".dng", ".nef", ".arw", ".cr2", ".cr3", ".iiq", ".rw2", ".raf"}
"""Cameras' own formats. GDAL opens some as TIFF, and gives their thumbnail for the picture."""

_FLATTEN = "If you trust it, turn it into a GeoTIFF with gdal_translate"
_DEEPEST_VRT = 8
_NOT_A_PATH = re.compile(r"^(/vsi|[\\/]{2}|\w{2,}:)|://|<")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Checked(NamedTuple):
    """What was learnt of a file while checking it."""

    driver: str | None = None
    """VRT, HEIF or AVIF. None stands for any GDAL driver that reads pixels from the file itself."""
    companions: tuple[Path, ...] = ()
    """The other files that its pixels come from."""
    has_lossy_source: bool = False
    is_stream: bool = False
    """Whether it is a VRT over one file that decodes in order."""
    extents: tuple[Box, ...] = ()


def check_file(path: Path, parents: tuple[Path, ...] = ()) -> Checked:
    """Refuse a file that is no image, or that leads GDAL to something that is none."""
    head = _head(path)
    text = head.partition(b"\0")[0]
    if path.suffix.lower() in RAW_SUFFIXES:
        raise GeocrackError(path, "raw photos are not read", "Export it as TIFF or JPEG")
    if driver := heif.driver_of(head):
        return Checked(driver, has_lossy_source=True, is_stream=True)
    sidecars = _sidecars(path)
    if b"<VRTDataset" not in text:
        if re.search(rb"<(!doctype )?html", text, re.I):
            raise GeocrackError(path, "it is a web page, not an image", "Download it again")
        return Checked(None, tuple(sidecars))
    if path.resolve() in parents or len(parents) == _DEEPEST_VRT:
        raise GeocrackError(path, "it refers to itself, or is nested too deeply", _FLATTEN)
    return _check_vrt(path, sidecars, (*parents, path.resolve()))


def _check_vrt(path: Path, sidecars: list[Path], parents: tuple[Path, ...]) -> Checked:
    root = _parse_vrt(path)
    if root.find("Metadata/MDI[@key='GEOCRACK_PLACED_PHOTO']") is not None:
        cause = "it only shows a photo at its rough place, and is not for measuring"
        raise GeocrackError(path, cause, f"Give the photo, {root.findtext('.//SourceFilename')}")
    files, has_lossy_source, streams = [*sidecars], False, []
    for source in _vrt_sources(path, root):
        inner = check_file(source, parents)
        with reading(source, strict=False), open_dataset(source, inner.driver) as dataset:
            has_lossy_source |= inner.has_lossy_source or is_lossy(dataset)
            streams.append(inner.is_stream or decodes_in_order(dataset))
        files += [source, *inner.companions]
    return Checked("VRT", tuple(files), has_lossy_source, streams == [True], _vrt_extents(root))


def _sidecars(path: Path) -> list[Path]:
    """Masks and overviews, which GDAL would open with any driver, and theirs in turn."""
    found = []
    for sidecar in (Path(f"{path}.{suffix}") for suffix in ("msk", "MSK", "ovr", "OVR")):
        if os.path.exists(sidecar):  # noqa: PTH110 (Path.exists raises for too long a name)
            if not _head(sidecar).startswith(_TIFF_STARTS):
                raise GeocrackError(sidecar, "this sidecar is not a TIFF", "Delete or rebuild it")
            with reading(sidecar):
                open_dataset(sidecar).close()
            found += [sidecar, *_sidecars(sidecar)]
    return found


def _head(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise GeocrackError(path, "it is not a regular file", FORMATS)
    with path.open("rb") as file:
        head = file.read(1024)
    if not head:
        raise GeocrackError(path, "the file is empty", COPY_AGAIN)
    return head


def _parse_vrt(path: Path) -> Element:
    try:
        return ElementTree.parse(path, forbid_dtd=True).getroot()
    except (ParseError, ValueError, LookupError) as error:
        raise GeocrackError(path, f"it is not a sound VRT ({error})", "Build it again") from error


def _vrt_extents(root: Element) -> tuple[Box, ...]:
    """Where the sources lie, or nothing if any does not say."""
    rectangles = root.findall("VRTRasterBand/*[SourceFilename]/DstRect")
    named = [element for element in root.iter() if element.tag.lower().endswith("sourcefilename")]
    others = root.findall(".//MaskBand//SourceFilename") + root.findall("*/Overview/SourceFilename")
    if len(rectangles) + len(others) != len(named):
        return ()
    extents = set()
    for rectangle in rectangles:
        try:
            x, y, width, height = (
                float(rectangle.attrib[key]) for key in ("xOff", "yOff", "xSize", "ySize")
            )
            extents.add(Box(int(y), int(x), math.ceil(y + height), math.ceil(x + width)))
        except (KeyError, ValueError, OverflowError):
            return ()
    return tuple(sorted(extents))


def _vrt_sources(path: Path, root: Element) -> list[Path]:
    sources: dict[Path, None] = {}
    for element in root.iter():
        # GDAL ignores case and namespaces, and takes an attribute for an element.
        tag = element.tag.rpartition("}")[2].lower()
        attributes = {key.lower(): value for key, value in element.attrib.items()}
        if {tag, *attributes} & {"subclass", "openoptions", "arraysource", "sourcedataset"} or (
            "sourcefilename" in attributes or len(attributes) < len(element.attrib)
        ):
            kind = attributes.get("subclass", element.tag)
            raise GeocrackError(path, f"only plain VRT mosaics are read, not {kind}", _FLATTEN)
        if tag == "sourcefilename":
            sources[_vrt_source(path, element, attributes.get("relativetovrt", "0"))] = None
    return list(sources)


def _vrt_source(vrt: Path, element: Element, relative: str) -> Path:
    text = (element.text or "").lstrip()
    if len(element) or relative not in ("0", "1") or _NOT_A_PATH.search(text):
        raise GeocrackError(
            vrt,
            f"its source {without_secrets(text)} is not a local file",
            "Download the source, or give its URL as the input",
        )
    folder = vrt.resolve().parent if vrt.is_symlink() else vrt.parent
    source = folder / text if relative == "1" else Path(text)
    if not source.exists():
        raise GeocrackError(
            vrt, f"its source {source} is missing", "Put it back, or build the VRT again"
        )
    return source
