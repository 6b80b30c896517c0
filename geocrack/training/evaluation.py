"""How a model's cracks compare with labelled ones, found exactly as `segment` finds them."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import cv2
import numpy as np
import shapely
from skimage.morphology import skeletonize

from geocrack.core.grid import Box
from geocrack.core.pixels import Bytes, Flags, ImageWindow, ProbabilityMap
from geocrack.networks import Description
from geocrack.tracing import CLEANING, Cleaning, assemble, trace_tile
from geocrack.training import Example, Mark, Overlap

Finder = Callable[[ImageWindow, Box], ProbabilityMap]
"""A `Segmenter` or a `Predictor`."""

_NEAR_PX = 2
_NONE = Overlap()


@dataclass(frozen=True, slots=True)
class Score:
    """Counts that add up over pictures, so that each pixel weighs the same."""

    pixels: Overlap = _NONE
    near: Overlap = _NONE
    """Masks, at 2 px tolerance."""
    lines: Overlap = _NONE
    """Centre lines, at 4 px."""
    standing: Overlap = _NONE
    """Against the lines that a reviewer left as they were."""
    area_px: int = 0
    stroked_px: int = 0
    labelled_length_px: float = 0
    found_length_px: float = 0
    length_gap_px: float = 0
    """The sum over pictures of the difference in length, whichever its sign."""

    def __add__(self, other: "Score") -> "Score":
        return Score(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def figures(self) -> dict[str, Any]:
        """A figure that the labels cannot give is None: a drawn line has no pixels to compare."""
        pixels, lines, length = self.pixels, self.lines, self.labelled_length_px
        accuracy = 1 - pixels.errors / max(self.area_px, 1)
        of_masks = {
            "precision": pixels.precision,
            "recall": pixels.recall,
            "f1": pixels.f1,
            "iou": pixels.iou,
            "f1_2px": self.near.f1,
        }
        of_lines = {
            "centre_line_iou": lines.iou,
            "centre_line_precision": lines.precision,
            "centre_line_recall": lines.recall,
            "length_error": length and self.found_length_px / length - 1,
            "length_error_by_picture": length and self.length_gap_px / length,
        }
        return {
            **(of_masks if pixels.labelled and not self.stroked_px else dict.fromkeys(of_masks)),
            "pixel_accuracy": None if self.stroked_px else accuracy,
            **(of_lines if lines.labelled else dict.fromkeys(of_lines)),
            "false_px_per_mp": lines.false / max(self.area_px, 1) * 1e6,
        }


@dataclass(frozen=True, slots=True)
class Judged:
    score: Score
    labelled: Flags
    found: Flags
    """Both are centre lines, in the part that was scored."""
    rgb: Bytes


def judge(finder: Finder, example: Example, model: Description) -> Judged:
    """Score one picture. Lines are the polylines that `segment` writes; masks are its mask.tif."""
    box = Box(0, 0, *example.marks.shape)
    patch, crack = ImageWindow(box=box, rgb=example.rgb, valid=example.valid), example.crack
    evidence = finder(patch, box)
    mask = evidence.is_crack(model.threshold)
    core = (example.core or box).within(box)
    inside, left = np.zeros(box.shape, bool), example.marks == Mark.STANDING
    inside[core] = True
    counted = inside & ~left & (example.marks != Mark.UNKNOWN)
    if example.valid is not None:
        counted &= example.valid | crack

    found = _polylines(evidence, patch, model.threshold, Cleaning(calibration=model.calibration))
    drawn = _polylines(ProbabilityMap(box=box, crack=crack * np.uint8(255)), None, 0.5, CLEANING)
    labelled_px, found_px = (_length_in(lines, counted) for lines in (drawn, found))
    middle, traced = skeletonize(crack), burnt(found, box)
    score = Score(
        pixels=Overlap.between(crack, mask, 0, counted),
        near=Overlap.between(crack, mask, _NEAR_PX, counted),
        lines=Overlap.between(middle, traced, counted=counted),
        standing=Overlap.between(skeletonize(left), traced, 4, inside) if left.any() else _NONE,
        area_px=int(counted.sum()),
        stroked_px=int((example.marks[core] == Mark.STROKE).sum()),
        labelled_length_px=labelled_px,
        found_length_px=found_px,
        length_gap_px=abs(found_px - labelled_px),
    )
    return Judged(score, (middle & counted)[core], (traced & counted)[core], example.rgb[core])


def _polylines(
    evidence: ProbabilityMap, patch: ImageWindow | None, threshold: float, cleaning: Cleaning
) -> np.ndarray:
    return assemble(
        [trace_tile(evidence.box, evidence, patch, threshold)], threshold, cleaning
    ).lines


def burnt(lines: np.ndarray, box: Box) -> Flags:
    """One pixel wide, as a skeleton is."""
    plane = np.zeros(box.shape, np.uint8)
    points = [np.floor(shapely.get_coordinates(line)).astype(np.int32) for line in lines]
    cv2.polylines(plane, points, False, 1)
    return skeletonize(plane)


def _length_in(lines: np.ndarray, counted: Flags) -> float:
    xy, owner = shapely.get_coordinates(shapely.segmentize(lines, 2), return_index=True)
    middles = ((xy[1:] + xy[:-1]) / 2).astype(int).clip(0, np.array(counted.shape[::-1]) - 1)
    kept = (owner[1:] == owner[:-1]) & counted[middles[:, 1], middles[:, 0]]
    return float(np.linalg.norm(np.diff(xy, axis=0), axis=1)[kept].sum())
