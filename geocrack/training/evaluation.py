"""How well a model's cracks match labelled ones. They are traced exactly as `segment` does it."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import shapely
from skimage.morphology import skeletonize

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, Floats, ImageWindow, ProbabilityMap
from geocrack.inference.adjusted import WindowSegmenter
from geocrack.networks import Description
from geocrack.segmentation.adjustment import adjusted_to, cleaning_at
from geocrack.tracing import CLEANING, Cleaning, assemble, trace_tile
from geocrack.training.label_mask import Label, LabelledTile

LINE_TOLERANCE_PX = 4
"""How far apart two centre lines may lie and still match, unless the label is wider."""
_MASK_TOLERANCE_PX = 2
"""The tolerance of the published F1 scores on the CFD data set."""


class LineMatch(NamedTuple):
    """Masks of a label's centre line, of the part of it that was found, and of false lines."""

    labelled: Flags
    recalled: Flags
    false: Flags


def match_lines(crack: Flags, found: Flags) -> LineMatch:
    """Match the centre line of the mask `crack` with the lines `found`, as centre-line IoU does.

    The tolerance is `LINE_TOLERANCE_PX` or half the label's local width, whichever is more. A line
    inside the label is never false.
    """
    labelled = skeletonize(crack)
    half_width_px = _distance_px(~crack) - 0.5
    recalled = labelled & (_distance_px(found) <= np.maximum(half_width_px, LINE_TOLERANCE_PX))
    return LineMatch(labelled, recalled, found & ~crack & ~_near(labelled, LINE_TOLERANCE_PX))


@dataclass(frozen=True, slots=True)
class _Summable:
    """Counts that add up field by field, so that every pixel of every image weighs the same."""

    def __add__(self, other: Self) -> Self:
        names = [each.name for each in fields(self)]
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))


@dataclass(frozen=True, slots=True)
class MatchCounts(_Summable):
    """How many labelled and found pixels there are, and how many of them match."""

    labelled: int = 0
    recalled: int = 0
    """Labelled, with a found pixel within the tolerance."""
    found: int = 0
    false: int = 0
    """Found, with no labelled pixel within the tolerance."""

    @classmethod
    def between(
        cls, labelled: Flags, found: Flags, tolerance_px: float, counted: Flags | bool = True
    ) -> Self:
        """Compare two masks, or two skeletons, in the pixels that are `counted`."""
        recalled = labelled & _near(found, tolerance_px)
        false = found & ~_near(labelled, tolerance_px)
        return cls(*(int((each & counted).sum()) for each in (labelled, recalled, found, false)))

    @classmethod
    def of_lines(cls, match: LineMatch, found: Flags, counted: Flags | bool = True) -> Self:
        """Count the outcome of `match_lines` in the pixels that are `counted`."""
        masks = match.labelled, match.recalled, found, match.false
        return cls(*(int((each & counted).sum()) for each in masks))

    @property
    def errors(self) -> int:
        """Missed pixels plus false ones."""
        return self.labelled - self.recalled + self.false

    @property
    def iou(self) -> float:
        """Intersection over union."""
        return self.recalled / max(self.labelled + self.false, 1)

    @property
    def recall(self) -> float:
        """The share of the labelled pixels that were found."""
        return self.recalled / max(self.labelled, 1)

    @property
    def precision(self) -> float:
        """The share of the found pixels that are labelled."""
        return (self.found - self.false) / max(self.found, 1)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


_NOTHING = MatchCounts()


@dataclass(frozen=True, slots=True)
class Score(_Summable):
    """All that is counted when a model is scored. Add scores up, and then take `figures`."""

    pixels: MatchCounts = _NOTHING
    """Masks, pixel for pixel."""
    near_pixels: MatchCounts = _NOTHING
    """Masks, with a tolerance."""
    lines: MatchCounts = _NOTHING
    """Centre lines."""
    unreviewed: MatchCounts = _NOTHING
    """Centre lines, against those that a reviewer left as they were."""
    area_px: int = 0
    stroked_px: int = 0
    """Pixels that are labelled by a line, which has no true width."""
    labelled_length_px: float = 0
    found_length_px: float = 0
    length_gap_px: float = 0
    """The difference in length, whichever its sign."""

    def figures(self) -> dict[str, Any]:
        """The figures of the summary. Those that the labels cannot give are None."""
        pixels, lines, length_px = self.pixels, self.lines, self.labelled_length_px
        area_px = max(self.area_px, 1)
        of_masks = {
            "precision": pixels.precision,
            "recall": pixels.recall,
            "f1": pixels.f1,
            "iou": pixels.iou,
            "f1_2px": self.near_pixels.f1,
        }
        of_lines = {
            "share_found": lines.recall,
            "share_false": lines.false / max(lines.found, 1),
            "centre_line_iou": lines.iou,
            "centre_line_precision": lines.precision,
            "centre_line_recall": lines.recall,
            "length_error": self.found_length_px / length_px - 1 if length_px else 0,
            "length_error_by_picture": self.length_gap_px / length_px if length_px else 0,
        }
        return {
            **(of_masks if pixels.labelled and not self.stroked_px else dict.fromkeys(of_masks)),
            "pixel_accuracy": None if self.stroked_px else 1 - pixels.errors / area_px,
            **(of_lines if lines.labelled else dict.fromkeys(of_lines)),
            "share_unreviewed_found": self.unreviewed.recall if self.unreviewed.labelled else None,
            "false_px_per_mp": lines.false / area_px * 1e6,
        }


@dataclass(frozen=True, slots=True)
class ScoredTile:
    """A tile's score, with the image and the centre lines of the part that was scored."""

    name: str
    score: Score
    rgb: Bytes
    found: Flags
    match: LineMatch


def score_tile(segmenter: WindowSegmenter, tile: LabelledTile, model: Description) -> ScoredTile:
    """Run `segmenter` on a tile, at the scale that `segment` would choose for it, and score it."""
    box = Box(0, 0, *tile.label_mask.shape)
    core = (tile.core or box).within(box)
    in_core = np.zeros(box.shape, bool)
    in_core[core] = True
    crack = tile.crack
    unreviewed = tile.label_mask == Label.UNREVIEWED
    counted = in_core & ~unreviewed & (tile.label_mask != Label.UNKNOWN)
    if tile.valid is not None:
        counted &= tile.valid | crack

    window = ImageWindow(box=box, rgb=tile.rgb, valid=tile.valid)
    adjusted = adjusted_to([window], segmenter, model, pixel_mm=tile.pixel_mm)
    probabilities = adjusted(window, box)
    mask = probabilities.is_crack(model.threshold)
    lines = _trace(probabilities, window, model.threshold, cleaning_at(model, adjusted.downscale))
    true_lines = _trace(ProbabilityMap(box=box, crack=crack * np.uint8(255)), None, 0.5, CLEANING)
    labelled_px = _length_px(true_lines, counted)
    found_px = _length_px(lines, counted)
    found = rasterise_lines(lines, box.shape)
    match = match_lines(crack, found)
    score = Score(
        pixels=MatchCounts.between(crack, mask, 0, counted),
        near_pixels=MatchCounts.between(crack, mask, _MASK_TOLERANCE_PX, counted),
        lines=MatchCounts.of_lines(match, found, counted),
        area_px=int(counted.sum()),
        stroked_px=int((tile.label_mask[core] == Label.STROKE).sum()),
        labelled_length_px=labelled_px,
        found_length_px=found_px,
        length_gap_px=abs(found_px - labelled_px),
    )
    if unreviewed.any():
        still_found = MatchCounts.between(
            skeletonize(unreviewed), found, LINE_TOLERANCE_PX, in_core
        )
        score += Score(unreviewed=still_found)
    shown = LineMatch(*((each & counted)[core] for each in match))
    return ScoredTile(tile.name, score, tile.rgb[core], (found & counted)[core], shown)


def rasterise_lines(lines: np.ndarray, shape: tuple[int, int]) -> Flags:
    """Draw shapely lines, which are in pixel coordinates, one pixel wide as a skeleton is."""
    drawn = np.zeros(shape, np.uint8)
    points = [np.floor(shapely.get_coordinates(line)).astype(np.int32) for line in lines]
    cv2.polylines(drawn, points, False, 1)
    return skeletonize(drawn)


def _trace(
    probabilities: ProbabilityMap, window: ImageWindow | None, threshold: float, cleaning: Cleaning
) -> np.ndarray:
    fragments = trace_tile(probabilities.box, probabilities, window, threshold)
    return assemble([fragments], threshold, cleaning).lines


def _near(flags: Flags, tolerance_px: float) -> Flags:
    return _distance_px(flags) <= tolerance_px if tolerance_px else flags


def _distance_px(flags: Flags) -> Floats:
    return cv2.distanceTransform((~flags).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _length_px(lines: np.ndarray, counted: Flags) -> float:
    """The length of the lines where they lie on counted pixels."""
    xy, line = shapely.get_coordinates(shapely.segmentize(lines, 2), return_index=True)
    middles = ((xy[1:] + xy[:-1]) / 2).astype(int).clip(0, np.array(counted.shape[::-1]) - 1)
    kept = (line[1:] == line[:-1]) & counted[middles[:, 1], middles[:, 0]]
    return float(np.linalg.norm(np.diff(xy, axis=0), axis=1)[kept].sum())
