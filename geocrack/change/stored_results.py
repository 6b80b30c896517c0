"""Comparing two stored results: what each can be trusted for, and what the user should know."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd
import shapely

from geocrack.change.areas import compare_areas, has_drawn_areas
from geocrack.change.comparison import AlignmentError, Comparison, compare_epochs
from geocrack.change.epoch import Epoch, EpochImagery
from geocrack.change.similarity import Similarity
from geocrack.change.tie_points import TiePoints, frame_from_tie_points
from geocrack.change.tiles import ComparisonSettings
from geocrack.core.callbacks import OnProgress
from geocrack.core.errors import GeocrackError
from geocrack.core.units import format_length
from geocrack.geo.polylines import Geometries
from geocrack.results.imagery.sampling import ResultImagery
from geocrack.results.read import StoredResult

_LONG_SURVEY_PX = 20_000_000
"""The length of cracks that can be measured wall to wall in about a minute."""
_WALL_SHARE_IF_LONG = 0.02


class Caution(NamedTuple):
    """A notice. The report gives only the finding, since the advice is for the operator."""

    finding: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.finding} {self.advice}".strip()


@dataclass(frozen=True, kw_only=True)
class ComparedResults:
    """Two results, and what changed between them in the new one's plane."""

    old: StoredResult
    new: StoredResult
    imagery: list[ResultImagery]
    """The old and the new, each in its own result's plane."""
    epochs: list[Epoch]
    settings: ComparisonSettings
    comparison: Comparison
    cautions: list[Caution]

    @cached_property
    def old_on_new(self) -> StoredResult:
        """The old result, moved onto the new."""
        return self.comparison.alignment.move_result(self.old, self.new)

    @cached_property
    def areas(self) -> pd.DataFrame:
        """The changes of the results' areas."""
        alignment = self.comparison.alignment
        old = self.old_on_new if len(self.old.areas) or len(self.new.areas) else self.old
        epochs = [self.epochs[0].moved(alignment.frame), self.epochs[1]]
        return compare_areas([old, self.new], epochs, alignment, self.settings.has_lost_imagery)


def compare_results(
    old: StoredResult,
    new: StoredResult,
    *,
    tie_points: TiePoints | None,
    max_offset_m: float,
    thorough: bool,
    on_progress: OnProgress,
) -> ComparedResults:
    """Find what changed between two results. Raises `GeocrackError` if they cannot be aligned."""
    results = [old, new]
    imagery = [ResultImagery(each.folder, each.summary, each.plane, each.crs) for each in results]
    unchecked = _why_unchecked(results, imagery)
    cautions = [unchecked] if unchecked else []
    epochs = [_epoch(*pair, not unchecked) for pair in zip(results, imagery, strict=True)]
    if epochs[0].width_method != epochs[1].width_method:
        outcome = "not compared" if unchecked else "measured again, in the imagery of both"
        cautions.append(
            Caution(f"The two surveys' widths come from different methods, so they were {outcome}.")
        )
    if _detector(old) != _detector(new):
        epochs = [epoch.with_proven_sensitivity() for epoch in epochs]
        finding = "The two were traced by different models or thresholds, which see differently."
        cautions.append(Caution(finding, "Run both with one model for the surest comparison."))
    settings = ComparisonSettings(
        max_offset_m=max_offset_m,
        has_tie_points=tie_points is not None,
        has_lost_imagery=any(each.is_missing for each in imagery),
    )
    pixel_m = max(each.summary["pixel_mm"] for each in results) / 1000
    if new.cracks["length_m"].sum() > _LONG_SURVEY_PX * pixel_m and not (thorough or unchecked):
        settings = replace(settings, wall_share=_WALL_SHARE_IF_LONG)
        finding = (
            f"In so long a survey, only the {settings.wall_share:.0%} of cracks that read most "
            "changed were measured wall to wall. A shallow or filled crack may have widened unseen."
        )
        cautions.append(Caution(finding, "--thorough measures them all."))
    comparison = _compare(results, epochs, settings, tie_points, on_progress)
    return ComparedResults(
        old=old,
        new=new,
        imagery=imagery,
        epochs=epochs,
        settings=settings,
        comparison=comparison,
        cautions=[*cautions, *map(Caution, _doubts(comparison)), *_unequal_review(results)],
    )


def align_results(
    old: StoredResult, new: StoredResult, max_offset_m: float = 0.75
) -> Callable[[Geometries], Geometries]:
    """Return a function that moves geometries of `old` onto `new`. Raises `GeocrackError`.

    `old` must have been read beside the plane of `new`.
    """
    epochs = [
        Epoch.of(each.lines, each.cracks, each.stations, each.coverage) for each in (old, new)
    ]
    settings = ComparisonSettings(max_offset_m=max_offset_m)
    return _compare([old, new], epochs, settings, None, lambda share: None).alignment.move


def _compare(
    results: list[StoredResult],
    epochs: list[Epoch],
    settings: ComparisonSettings,
    tie_points: TiePoints | None,
    on_progress: OnProgress,
) -> Comparison:
    old, new = results
    for result in results:
        if result.coverage.empty:
            raise GeocrackError(result.folder, "it covers no ground", "Check its layer coverage")
    method, frame, remedy = _first_alignment(old, new, tie_points, settings.max_offset_m)
    try:
        comparison = compare_epochs(epochs[0], epochs[1], frame, settings, on_progress)
    except AlignmentError as error:
        subject = f"{old.folder} and {new.folder}"
        raise GeocrackError(subject, f"cannot be aligned: {error}", remedy) from None
    return replace(comparison, fit=comparison.fit | {"method": method})


def _epoch(result: StoredResult, stored: ResultImagery, uses_imagery: bool) -> Epoch:
    epoch = Epoch.of(result.lines, result.cracks, result.stations, result.coverage)
    imagery = EpochImagery(stored=stored, rejected=shapely.STRtree(result.rejected))
    by_format = "0.5.0" if result.summary["format_version"] == 1 else "0.6.0"
    has_imagery = stored.pixel_m or stored.is_missing
    method = result.summary.get("width_method", by_format) if has_imagery else "mask"
    return replace(epoch, imagery=imagery if uses_imagery else None, width_method=method)


def _detector(result: StoredResult) -> tuple[Any, Any]:
    return result.summary.get("model"), result.summary.get("settings", {}).get("threshold")


def _why_unchecked(results: list[StoredResult], imagery: list[ResultImagery]) -> Caution | None:
    """Return a caution if changes cannot be checked in the imagery."""
    for result, stored in zip(results, imagery, strict=True):
        if stored.is_missing:
            return Caution(
                f"Imagery is missing from {result.folder.resolve().name}, so cracks that only one "
                "survey has are classed as uncertain.",
                "Restore all the result's files, or make it again.",
            )
    if not all(stored.pixel_m for stored in imagery):
        return Caution(
            "A survey was traced from a mask with no imagery, so changes could not be checked. A "
            "crack that one mask missed is classed as new or gone.",
            "Give `geocrack trace` the image too.",
        )
    if imagery[0].is_copy_of(imagery[1]):
        return Caution("Both were made from one image, so only their tracing or review can differ.")
    return None


def _unequal_review(results: list[StoredResult]) -> list[Caution]:
    if sum(has_drawn_areas(result) for result in results) != 1:
        return []
    finding = "A reviewer drew areas in only one survey, and the other is taken to have had none."
    return [Caution(finding, "Review both alike.")]


def _first_alignment(
    old: StoredResult, new: StoredResult, tie_points: TiePoints | None, max_offset_m: float
) -> tuple[str, Similarity | None, str]:
    """Return the method's name, the old frame if it is known, and the remedy if that fails."""
    if tie_points is not None:
        frame = frame_from_tie_points(tie_points, old, new, max_offset_m)
        return "tie points", frame, "Check the tie points, and that both show the same surface"
    sources = [*old.summary["sources"], *new.summary["sources"]]
    if old.plane is not new.plane or any(source.get("approximate") for source in sources):
        return "fitted", None, "Check that both show the same surface, and give --tie-points"
    remedy = (
        "Check that both show the same surface. If they lie more than "
        f"{format_length(max_offset_m)} apart, raise --max-offset or give --tie-points"
    )
    return "georeference", Similarity(), remedy


def _doubts(comparison: Comparison) -> list[str]:
    alignment = comparison.fit
    cautions = []
    if not alignment["checked"]:
        basis = "to share one frame" if alignment["method"] == "fitted" else "to lie as placed"
        cautions.append(f"There are too few cracks to align by, so the two are taken {basis}.")
    if length_m := alignment["unaligned_length_m"]:
        cautions.append(
            f"{format_length(length_m)} of cracks lie where the two could not be aligned, "
            "and are classed as uncertain."
        )
    if abs(alignment["scale"] - 1) > 0.03:
        cautions.append(
            f"The old result was scaled by {alignment['scale']:.3f} to fit, so one of the two has "
            "a wrong pixel size. Lengths and widths are by the new one's."
        )
    widths = comparison.tables.changes[["width_change_mm", "width_error_mm"]].dropna()
    usual = (widths["width_change_mm"] / widths["width_error_mm"]).median()
    if len(widths) >= 10 and abs(usual) > 0.5:
        cautions.append(
            f"Most cracks read {'wider' if usual > 0 else 'narrower'} than before, by "
            f"{abs(widths['width_change_mm'].median()):.2g} mm at the median. Temperature, damp "
            "and light can do that."
        )
    return cautions
