"""Comparing two stored results: what each can be trusted for, and what the user should know."""

from dataclasses import replace
from typing import Any

import shapely

from geocrack.change.comparison import AlignmentError, Comparison, compare_epochs
from geocrack.change.epoch import Epoch, EpochImagery
from geocrack.change.similarity import Similarity
from geocrack.change.tie_points import TiePoints, frame_from_tie_points
from geocrack.change.tiles import ComparisonSettings
from geocrack.core.callbacks import OnProgress
from geocrack.core.errors import GeocrackError
from geocrack.core.units import format_length
from geocrack.results.imagery.sampling import ResultImagery
from geocrack.results.read import StoredResult

_LONG_SURVEY_PX = 20_000_000
"""The length of cracks that can be measured wall to wall in about a minute."""
_WALL_SHARE_IF_LONG = 0.02


def compare_results(
    old: StoredResult,
    new: StoredResult,
    *,
    tie_points: TiePoints | None,
    max_offset_m: float,
    thorough: bool,
    on_progress: OnProgress,
) -> tuple[Comparison, list[str]]:
    """Return what changed between two results, and notices. Raises `GeocrackError`."""
    for result in (old, new):
        if result.coverage.empty:
            raise GeocrackError(result.folder, "it covers no ground", "Check its layer coverage")
    imagery = [
        ResultImagery(each.folder, each.summary, each.plane, each.crs) for each in (old, new)
    ]
    unchecked = _why_unchecked([old, new], imagery)
    notices = [unchecked] if unchecked else []
    epochs = [
        _epoch(result, stored, not unchecked)
        for result, stored in zip([old, new], imagery, strict=True)
    ]
    if epochs[0].width_method != epochs[1].width_method:
        outcome = "not compared" if unchecked else "measured again in both results' imagery"
        notices.append(
            f"The two results' widths come from different methods, so they were {outcome}."
        )
    if _detector(old) != _detector(new):
        epochs = [epoch.with_proven_sensitivity() for epoch in epochs]
        notices.append(
            "The two were made with different models or thresholds, which may not see the same "
            "cracks. Run both with one model for the surest comparison."
        )
    settings = ComparisonSettings(
        max_offset_m=max_offset_m,
        has_tie_points=tie_points is not None,
        has_lost_imagery=any(each.is_missing for each in imagery),
    )
    pixel_m = max(old.summary["pixel_mm"], new.summary["pixel_mm"]) / 1000
    if new.cracks["length_m"].sum() > _LONG_SURVEY_PX * pixel_m and not (thorough or unchecked):
        settings = replace(settings, wall_share=_WALL_SHARE_IF_LONG)
        notices.append(
            "In so long a survey, all widths were compared at their stations, but only the "
            f"{settings.wall_share:.0%} of cracks that read most changed were also measured wall "
            "to wall. A shallow or filled crack may have widened unseen: --thorough measures all."
        )
    method, frame, remedy = _first_alignment(old, new, tie_points, max_offset_m)
    try:
        comparison = compare_epochs(epochs[0], epochs[1], frame, settings, on_progress)
    except AlignmentError as error:
        subject = f"{old.folder} and {new.folder}"
        raise GeocrackError(subject, f"cannot be aligned: {error}", remedy) from None
    comparison = replace(comparison, alignment=comparison.alignment | {"method": method})
    return comparison, notices + _cautions(comparison)


def _epoch(result: StoredResult, stored: ResultImagery, uses_imagery: bool) -> Epoch:
    epoch = Epoch.of(result.lines, result.cracks, result.stations, result.coverage)
    imagery = EpochImagery(stored=stored, rejected=shapely.STRtree(result.rejected))
    method = "0.5.0" if result.summary["format_version"] == 1 else "0.6.0"
    if not (stored.pixel_m or stored.is_missing):
        method = "mask"
    return replace(epoch, imagery=imagery if uses_imagery else None, width_method=method)


def _detector(result: StoredResult) -> tuple[Any, Any]:
    return result.summary.get("model"), result.summary.get("settings", {}).get("threshold")


def _why_unchecked(results: list[StoredResult], imagery: list[ResultImagery]) -> str | None:
    """Return a notice if changes cannot be checked in the imagery."""
    for result, stored in zip(results, imagery, strict=True):
        if stored.is_missing:
            return (
                f"Imagery is missing from {result.folder.resolve().name}, so cracks that only one "
                "result has are classed as uncertain. Restore all its files, or make it again."
            )
    if not all(stored.pixel_m for stored in imagery):
        return (
            "A result that was traced from a mask alone has no imagery, so changes could not be "
            "checked. A crack that one mask missed is classed as new or gone."
        )
    if imagery[0].is_copy_of(imagery[1]):
        return "Both were made from one image, so only their models or reviews can differ."
    return None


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


def _cautions(comparison: Comparison) -> list[str]:
    alignment = comparison.alignment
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
