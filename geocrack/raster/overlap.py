"""Whether overlapping rasters are parts of one picture, or two pictures of the same place.

Tiles, copies and neighbouring flights are joined into one result, in which one raster hides the
other where they overlap. Two years' orthomosaics of a site must not be: the hidden year would be
lost. So rasters that share much of their ground are kept apart if samples of it differ, or if their
paths name different years.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from itertools import compress, islice

import cv2
import numpy as np
import shapely

from geocrack.core.errors import GeocrackError
from geocrack.core.grid import Box
from geocrack.core.pixels import Flags, Floats
from geocrack.geo import Frame
from geocrack.raster.base import outline
from geocrack.raster.header import Header
from geocrack.raster.image import Image, open_image
from geocrack.raster.mosaic import between, points_between
from geocrack.raster.source import Source

_MOST_WITH_ONE = 1 / 3
_MOST_WITH_ALL = 2 / 3
"""Neighbouring flights share less of their ground than this, with one neighbour and with all."""
_PROBES = 64
_LARGEST_REDUCTION = 8
"""A probe of a coarse raster would cover too much of a far finer one to read it."""
_LARGEST_DIFFERENCE = 20
"""In grey levels, after a blur of one pixel. JPEG and resampling leave less, and a crack more."""
_YEAR = re.compile(r"(?<!\d)20[0-4]\d(?=\d{4}(?!\d)|\D|$)")


def separate_epochs(headers: Sequence[Header], titles: Sequence[str]) -> list[list[int]]:
    """Return the indices of rasters on the map, in sets within which none hides another picture.

    A raster that could join several sets joins the one with a title most like its own, so that
    the tiles of each year stay together.
    """
    rivals = _rivals(headers, titles)
    if not rivals:
        return [list(range(len(headers)))]
    epochs: list[list[int]] = []
    for index in sorted(range(len(headers)), key=lambda index: index not in rivals):
        free = [epoch for epoch in epochs if rivals.get(index, set()).isdisjoint(epoch)]
        if not free:
            epochs.append([index])
            continue
        likeness = [_likeness(titles[index], titles[epoch[-1]]) for epoch in free]
        free[likeness.index(max(likeness))].append(index)
    return [sorted(epoch) for epoch in epochs]


def are_one_scene(tiles: Sequence[Header]) -> bool:
    """Return whether tiles of a local grid agree where they overlap, as two facades would not."""
    for index, shares in _extent_shares(tiles).items():
        for other, share in shares.items():
            pair = tiles[index], tiles[other]
            if index < other and (_differ(*pair) or (share > 0.5 and not _valid_share(*pair))):
                return False
    return True


def _rivals(headers: Sequence[Header], titles: Sequence[str]) -> dict[int, set[int]]:
    """For each raster that has any, the others that show much of its ground differently."""

    @cache
    def differ(index: int, other: int) -> bool:
        years = [set(_YEAR.findall(titles[each])) for each in (index, other)]
        return (all(years) and years[0] != years[1]) or _differ(headers[index], headers[other])

    rivals: dict[int, set[int]] = defaultdict(set)
    for index, extents in _extent_shares(headers).items():
        if not _is_much(list(extents.values())):
            continue
        different = [other for other in extents if differ(*sorted([index, other]))]
        shares = [_valid_share(headers[index], headers[other]) for other in different]
        if shares and _is_much(shares):
            for other in compress(different, shares):
                rivals[index].add(other)
                rivals[other].add(index)
    return dict(rivals)


def _is_much(shares: Sequence[float]) -> bool:
    return max(shares) > _MOST_WITH_ONE or sum(shares) > _MOST_WITH_ALL


def _likeness(title: str, other: str) -> tuple[bool, bool, float]:
    same_year = set(_YEAR.findall(title)) == set(_YEAR.findall(other))
    same_folder = title.rpartition("/")[0] == other.rpartition("/")[0]
    return same_folder, same_year, SequenceMatcher(None, title, other).ratio()


def _extent_shares(headers: Sequence[Header]) -> dict[int, dict[int, float]]:
    """For each raster, the share of its rectangle that each other one covers."""
    frames = [
        Frame(shape=header.box.shape, transform=place.transform, crs=place.crs)
        for header in headers
        if (place := header.georeference)
    ]
    outlines = [between(outline(Box(0, 0, *frame.shape)), frame, frames[0]) for frame in frames]
    shares: dict[int, dict[int, float]] = defaultdict(dict)
    for index, other in shapely.STRtree(outlines).query(outlines, "intersects").T.tolist():
        if index != other:
            share = (outlines[index] & outlines[other]).area / outlines[index].area
            if share * headers[index].box.area_px >= 1:
                shares[index][other] = share
    return shares


def _differ(first: Header, second: Header) -> bool:
    """Whether two rasters show different things anywhere in samples of their overlap."""
    with suppress(GeocrackError), open_image([first]) as one, open_image([second]) as other:
        fine, coarse = sorted([one, other], key=lambda image: image.frame.pixel_mm or 0)
        extent = _box_on(fine, coarse, coarse.box)
        for box, grey, valid in islice(_probes(fine, extent), _PROBES):
            if resampled := _resample(coarse, fine, box):
                other_grey, other_valid, blur_px = resampled
                if _views_differ(grey, other_grey, valid & other_valid, blur_px):
                    return True
    return False  # also for an empty or damaged raster, which is reported when it is read


def _valid_share(first: Header, second: Header) -> float:
    """Of the first raster's valid pixels, the share that the second has too, from samples."""
    valid_px = shared_px = 0
    with suppress(GeocrackError), open_image([first]) as image, open_image([second]) as other:
        for box, _, valid in islice(_probes(image, image.box), _PROBES):
            valid_px += int(valid.sum())
            if resampled := _resample(other, image, box):
                shared_px += int((valid & resampled[1]).sum())
    return shared_px / max(valid_px, 1)


def _probes(image: Image, within: Box) -> Iterator[tuple[Box, Floats, Flags]]:
    """Small windows that hold valid pixels. The first are spread over the whole image."""

    def skip(source: Source, box: Box) -> bool:
        return not box.clipped(within).area_px or source.is_empty(box)

    for sample in image.sources[0].samples(skip):
        box = sample.clipped(within)
        grey, valid = _read_grey(image, box)
        if valid.any():
            yield box, grey, valid


def _read_grey(image: Image, box: Box) -> tuple[Floats, Flags]:
    reading = image.sources[0].read(box)
    grey = cv2.cvtColor(reading.rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return grey, np.ones(box.shape, bool) if reading.invalid is None else ~reading.invalid


def _box_on(image: Image, other: Image, box: Box) -> Box:
    """The part of an image that lies around a box of another."""
    corners = [(x, y) for x in (box.left, box.right) for y in (box.top, box.bottom)]
    xy = np.rint(points_between(corners, other.frame, image.frame)).astype(int)
    (left, top), (right, bottom) = xy.min(axis=0).tolist(), xy.max(axis=0).tolist()
    return Box(top, left, bottom, right).grown(1).clipped(image.box)


def _resample(image: Image, onto: Image, box: Box) -> tuple[Floats, Flags, float] | None:
    """Return an image's grey and valid pixels on a box of another, and its pixel's size there."""
    corners = np.array([(box.left, box.top), (box.right, box.top), (box.left, box.bottom)])
    origin, right, below = points_between(corners, onto.frame, image.frame)
    part = _box_on(image, onto, box)
    steps = np.column_stack([(right - origin) / box.shape[1], (below - origin) / box.shape[0]])
    reduction = float(np.sqrt(abs(np.linalg.det(steps))))
    if not part.area_px or reduction > _LARGEST_REDUCTION:
        return None
    grey, valid = _read_grey(image, part)
    # OpenCV counts from the centre of the first pixel.
    shift = origin - (part.left, part.top) + steps @ (0.5, 0.5) - 0.5
    matrix, flags = np.column_stack([steps, shift]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    grey, weight = (
        cv2.warpAffine(plane, matrix, box.shape[::-1], flags=flags)
        for plane in (grey, valid.astype(np.float32))
    )
    return grey, weight > 0.99, max(1, 1 / reduction)


def _views_differ(first: Floats, second: Floats, valid: Flags, blur_px: float) -> bool:
    """Whether two views show different things, apart from their exposure and sharpness."""
    rim = np.ones((2 * round(2 * blur_px) + 1,) * 2, np.uint8)
    inner = cv2.erode(valid.view(np.uint8), rim, borderValue=(0,)) > 0
    if not inner.any():
        return False
    one, other = (cv2.GaussianBlur(grey, (0, 0), blur_px)[inner] for grey in (first, second))
    difference = one - other * (one.mean() + 1) / (other.mean() + 1)
    has_other_grain = difference.std() > max(1, 0.7 * one.std())
    return bool(has_other_grain or np.abs(difference).max() > _LARGEST_DIFFERENCE)
