"""Tie points between photos: SIFT features, the pairs worth trying, and their matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import cv2
import numpy as np
from scipy.spatial import KDTree

from geocrack.core.pixels import Bytes, Floats, Ints
from geocrack.mosaicking.photos import Photo
from geocrack.mosaicking.workspace import Workspace
from geocrack.runner import Arrays

WORKING_SIDE_PX = 1400
_THUMBNAIL_SIDE_PX = 512
FEWEST_TIES = 15

# These were chosen by judgement, and checked on the sample flight and the dam photos.
_MOST_FEATURES = 3000
_PIXELS_A_FEATURE = 150
_FAINTEST_CONTRAST = 0.008
"""A fifth of SIFT's usual threshold, since concrete and asphalt have little contrast."""
_DISTINCT_RATIO = 0.85
_TIE_TOLERANCE_PX = 2.0
_FLAT_SHARE = 0.75
_ALL_PAIRS_UP_TO = 12
_NEIGHBOURS = 6
_VOTING_FEATURES = 400


@dataclass(frozen=True, kw_only=True)
class Pair:
    """Two photos that overlap."""

    first: int
    second: int
    matches: Ints
    """(n, 2) numbers of features, in the first photo and in the second."""
    is_flat: bool
    """Whether one plane explains most of what they share. If so, `matches` all lie on it."""


def shrunk(grey: Bytes, side_px: int) -> Bytes:
    """Return a picture with its long side reduced to `side_px`, if it is longer."""
    share = min(1, side_px / max(grey.shape))
    size = round(grey.shape[1] * share), round(grey.shape[0] * share)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def thumbnail_of(grey: Bytes, full_size: Sequence[int]) -> Bytes:
    """Return a copy so small that a misfit which the seams can mend does not show in it."""
    return shrunk(grey, min(_THUMBNAIL_SIDE_PX, max(full_size) // 3))


def as_jpeg(grey: Bytes) -> Arrays:
    return {"jpeg": cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 95])[1]}


def blur_of(grey: Bytes) -> float:
    """Return the ratio of coarse to fine detail, along whichever axis has less of the fine."""
    smooth = cv2.blur(grey, (5, 5))
    ratios = [
        (cv2.norm(smooth[ahead], smooth[behind]) + 1) / (cv2.norm(grey[ahead], grey[behind]) + 1)
        for ahead, behind in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1]))
    ]
    return float(max(ratios))


def spread_out(xy: Floats, strength: Floats, cell_px: float) -> Ints:
    """Return an order of points that takes the strongest of each cell first, then the second..."""
    column, row = (xy // cell_px).T
    cell = row * 10_000 + column
    order = np.lexsort((-strength, cell))
    rank = np.arange(len(order)) - np.searchsorted(cell[order], cell[order])
    return order[np.lexsort((-strength[order], rank))]


def detect(grey: Bytes, most: int = _MOST_FEATURES) -> Arrays:
    """Return the `xy` and `descriptors` of features, spread evenly so that trees take no more."""
    sift = cv2.SIFT_create(contrastThreshold=_FAINTEST_CONTRAST, enable_precise_upscale=True)
    found = sift.detect(grey)
    if not found:
        return {"xy": np.zeros((0, 2)), "descriptors": np.zeros((0, 128), np.uint8)}
    strength = np.array([point.response * point.size for point in found])
    order = spread_out(cv2.KeyPoint_convert(found), strength, max(grey.shape) / 12)
    chosen = order[: min(most, grey.size // _PIXELS_A_FEATURE)]
    found, descriptors = sift.compute(grey, [found[index] for index in chosen])
    # RootSIFT (Arandjelovic and Zisserman 2012) has unit length, so a product is a likeness.
    roots = np.sqrt(descriptors / (descriptors.sum(axis=1, keepdims=True) + 1e-6))
    return {
        "xy": cv2.KeyPoint_convert(found).astype(float) + 0.5,
        "descriptors": np.minimum(np.rint(roots * 512), 255).astype(np.uint8),
    }


def features_of(photo: Photo, workspace: Workspace) -> Arrays:
    """Return a photo's features, in its own full-size pixels, and its `blur`."""

    def compute() -> Arrays:
        grey = shrunk(
            cv2.cvtColor(photo.read(WORKING_SIDE_PX), cv2.COLOR_RGB2GRAY), WORKING_SIDE_PX
        )
        workspace.save(("thumbnail", photo.key), as_jpeg(thumbnail_of(grey, photo.size)))
        found = detect(grey)
        xy = found["xy"] * photo.size / grey.shape[::-1]
        return found | {"xy": xy, "blur": np.array([blur_of(grey)])}

    return workspace.cached(("features", photo.key), compute)


def reduction(photo: Photo) -> float:
    """Return how many of a photo's pixels make one of those in which features are found."""
    return max(1, max(photo.size) / WORKING_SIDE_PX)


def match(first: Bytes, second: Bytes) -> Ints:
    """Return (n, 2) numbers of descriptors that are much more like each other than any other."""
    if min(len(first), len(second)) < FEWEST_TIES:
        return np.zeros((0, 2), int)
    one, other = (each.astype(np.float32) for each in (first, second))
    one /= np.linalg.norm(one, axis=1, keepdims=True) + 1e-6
    other /= np.linalg.norm(other, axis=1, keepdims=True) + 1e-6
    likeness = one @ other.T
    rows = np.arange(len(one))
    best = likeness.argmax(axis=1)
    closest = likeness[rows, best]
    is_mutual = closest >= likeness.max(axis=0)[best]
    likeness[rows, best] = 0
    is_distinct = 1 - closest < _DISTINCT_RATIO**2 * (1 - likeness.max(axis=1))
    return np.column_stack([rows, best])[is_mutual & is_distinct]


def find_pairs(photos: Sequence[Photo], places: Floats, workspace: Workspace) -> list[Pair]:
    """Return the pairs of photos that overlap. `places` has NaN for a photo without GPS."""
    candidates = _candidates(photos, places, workspace)
    verify = partial(_verified, photos, workspace)
    pairs = workspace.map(verify, len(candidates), candidates)
    return [pair for pair in pairs if len(pair.matches) >= FEWEST_TIES]


def _candidates(
    photos: Sequence[Photo], places: Floats, workspace: Workspace
) -> list[tuple[int, int]]:
    """A few pairs for each photo: the next two, the nearest by GPS, and the most alike."""
    count = len(photos)
    if count <= _ALL_PAIRS_UP_TO:
        return list(combinations(range(count), 2))
    pairs = {(number, number + step) for step in (1, 2) for number in range(count - step)}
    placed = np.flatnonzero(np.isfinite(places[:, 0]))
    if len(placed) > _NEIGHBOURS:
        known = np.nan_to_num(places[placed])
        nearest = placed[KDTree(known).query(known, _NEIGHBOURS + 1)[1]]
        pairs |= {
            (one, other) for one, row in zip(placed.tolist(), nearest, strict=True) for other in row
        }
    pairs |= _most_alike(photos, workspace)
    return sorted({(int(min(pair)), int(max(pair))) for pair in pairs if pair[0] != pair[1]})


def _most_alike(photos: Sequence[Photo], workspace: Workspace) -> set[tuple[int, int]]:
    """Let each photo's strongest features vote for the photos that hold their closest kin."""
    voters = [features_of(x, workspace)["descriptors"][:_VOTING_FEATURES].copy() for x in photos]
    owner = np.repeat(np.arange(len(photos)), list(map(len, voters)))
    if len(owner) < _VOTING_FEATURES:
        return set()
    descriptors = np.concatenate(voters, dtype=np.float32)
    cv2.setRNGSeed(0)
    index = cv2.flann_Index(descriptors, {"algorithm": 1, "trees": 2})  # randomised k-d trees
    pairs = set()
    for number, own in enumerate(voters):
        if len(own):
            kin, squares = index.knnSearch(own.astype(np.float32), 8, params={"checks": 48})
            is_close = squares < _DISTINCT_RATIO**4 * squares[:, -1:]
            votes = np.bincount(owner[kin[is_close]], minlength=len(photos))
            elected = np.argsort(-votes, kind="stable")[: _NEIGHBOURS + 1]
            pairs |= {(number, other) for other in elected if votes[other] > 1}
    return pairs


def _verified(photos: Sequence[Photo], workspace: Workspace, numbers: tuple[int, int]) -> Pair:
    both = [photos[number] for number in numbers]

    def compute() -> Arrays:
        first, second = (features_of(photo, workspace) for photo in both)
        matches = match(first["descriptors"], second["descriptors"])
        tolerance_px = _TIE_TOLERANCE_PX * reduction(both[1])
        rigid, flat = consistent(
            first["xy"][matches[:, 0]], second["xy"][matches[:, 1]], tolerance_px
        )
        is_flat = flat.sum() >= max(_FLAT_SHARE * rigid.sum(), FEWEST_TIES)
        # An epipolar line is a weak test, which a few chance matches always pass.
        is_rigid = rigid.sum() >= FEWEST_TIES + 0.15 * len(matches)
        kept = flat if is_flat else rigid & is_rigid
        return {"matches": matches[kept].astype(np.int32), "is_flat": np.array([is_flat])}

    found = workspace.cached(("pair", [photo.key for photo in both]), compute)
    is_flat = bool(found["is_flat"][0])
    return Pair(first=numbers[0], second=numbers[1], matches=found["matches"], is_flat=is_flat)


def consistent(first: Floats, second: Floats, tolerance_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return which matches fit one rigid scene, and which fit one plane in it."""
    none = np.zeros(len(first), bool)
    if len(first) < FEWEST_TIES:
        return none, none
    # Distortion is not known yet, and bends a plane's matches more than it does epipolar lines.
    _, flat = cv2.findHomography(first, second, cv2.RANSAC, 3 * tolerance_px, maxIters=1000)
    _, rigid = cv2.findFundamentalMat(first, second, cv2.USAC_DEFAULT, tolerance_px, 0.999, 2000)
    rigid, flat = (none if mask is None else mask.ravel() > 0 for mask in (rigid, flat))
    return rigid | flat, flat
