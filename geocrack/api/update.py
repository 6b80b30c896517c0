"""From a reviewed GeoPackage to all the other files of its result."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from geocrack.core.callbacks import OnNotice, OnProgress
from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath, user_path
from geocrack.results.edits import read_summary
from geocrack.results.exports import check_formats
from geocrack.results.read_layers import notices_of_copies
from geocrack.results.result import Batch, Result
from geocrack.results.update import batch_of, update_result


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
    is_batch = (folder / "index.csv").exists() and not (folder / "cracks.gpkg").exists()
    members = (
        [path.parent for path in sorted(folder.glob("*/cracks.gpkg"))] if is_batch else [folder]
    )
    surveys = [survey for member in members for survey in _surveys_of(member)]
    if batch := folder if is_batch else batch_of(folder):
        surveys += [(batch, batch)] * (batch / "survey.json").exists()

    steps = len(members) + len(surveys)
    for done, member in enumerate(members, 1):
        updated, notices = update_result(member, formats)
        for notice in [*notices_of_copies(member / "cracks.gpkg"), *notices]:
            notify(f"{member.name}: {notice}" if is_batch else notice)
        advance(done / steps)
    for done, (surveyed, survey_folder) in enumerate(surveys, len(members) + 1):
        _survey_again(surveyed, survey_folder, notify)
        advance(done / steps)
    if is_batch:
        return Batch(folder=folder, summary=json.loads((folder / "summary.json").read_bytes()))
    return updated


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
