"""From a reviewed GeoPackage to all the other files of its result."""

import json
from collections import deque
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath, user_path
from geocrack.results.edits import read_summary
from geocrack.results.exports import check_formats
from geocrack.results.read_layers import notices_of_copies
from geocrack.results.result import Batch, Result
from geocrack.results.update import batch_members, update_results


def update(
    result: UserPath | Result | Batch,
    *,
    formats: Sequence[str] = (),
    on_progress: OnProgress | None = None,
    on_notice: OnNotice | None = None,
) -> Result | Batch:
    """Measure a result's drawn and reshaped lines, and rewrite all that follows from cracks.gpkg.

    That is the map, the GeoJSON, the summary, the other formats and any survey in the folder.
    `formats` adds formats, such as ["png"]. `result` may also be a batch, or a result of 0.5.0,
    which is upgraded. Values that a reviewer typed stay as they are.
    """
    formats = check_formats(formats)
    advance = on_progress or (lambda share: None)
    notify = on_notice or (lambda text: None)
    folder = _folder_of(result)
    members = batch_members(folder) or [folder]
    root = folder.parent if folder in batch_members(folder.parent) else folder
    surveys = [survey for each in members for survey in _surveys_of(each)]
    if root not in members and (root / "survey.json").exists():
        surveys.append((root, root))
    shares = iter(np.linspace(0, 1, len(members) + len(surveys) + 1)[1:].tolist())
    latest: deque[Result] = deque(maxlen=1)

    def on_updated(updated: Result, notices: list[str]) -> None:
        latest.append(updated)
        for notice in [*notices_of_copies(updated.folder / "cracks.gpkg"), *notices]:
            notify(notice if updated.folder == folder else f"{updated.folder.name}: {notice}")
        advance(next(shares))

    update_results(root, members, formats, on_updated=on_updated)
    for surveyed, survey_folder in surveys:
        _survey_again(surveyed, survey_folder, notify)
        advance(next(shares))
    if folder in members:
        return latest.pop()
    return Batch(folder=folder, summary=json.loads((folder / "summary.json").read_bytes()))


def _folder_of(result: UserPath | Result | Batch) -> Path:
    path = user_path(result) if isinstance(result, str | PathLike) else result.folder
    if path.is_file() and path.name.lower() != "cracks.gpkg":
        remedy = "Give the result's folder. If your review is in this file, name it cracks.gpkg"
        raise GeocrackError(path, "only a result's own cracks.gpkg can be updated", remedy)
    return (path.parent if path.is_file() else path).resolve()


def _surveys_of(folder: Path) -> list[tuple[Path, Path]]:
    """Return a result's folder with that of each of its surveys: itself, or one just inside it."""
    created = read_summary(folder / "cracks.gpkg").get("created")
    inside = [
        path.parent
        for path in sorted(folder.glob("*/survey.json"))
        if json.loads(path.read_bytes()).get("result", {}).get("created") == created
    ]
    own = [folder] if (folder / "survey.json").exists() else []
    return [(folder, survey) for survey in own + inside]


def _survey_again(result: Path, folder: Path, notify: OnNotice) -> None:
    from geocrack.api.survey import survey_again  # most results have no survey, and it is slow

    try:
        survey_again(result, folder, on_notice=notify)
    except GeocrackError as error:
        subject, cause, remedy = error.args
        cause = f"{cause}. The result was updated, but the survey in {folder.name} is out of date"
        raise GeocrackError(subject, cause, remedy) from error
