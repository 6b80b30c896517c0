"""The rules for writing into a folder that already holds something.

- An output replaces only an output of its own kind, and only with `--overwrite`.
- A survey may share a folder with the result that it rates. No other two outputs share one.
- What was made from a result and lies in its folder, such as a survey, goes when the result goes.
- A file that has been edited, or that geocrack did not write, is never replaced or removed.
"""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from geocrack.core.errors import GeocrackError
from geocrack.results.digests import sqlite_logs
from geocrack.results.disk import CHOOSE_ANOTHER_FOLDER
from geocrack.results.kinds import IMAGERY_FOLDER, OutputKind
from geocrack.results.manifest import (
    MANIFEST,
    SURVEY_MANIFEST,
    Digests,
    is_unchanged,
    manifest_name,
    read_kind,
    read_manifest,
)

_KEEP_IT = f"Move or rename it to keep it, or {CHOOSE_ANOTHER_FOLDER}"
_NOT_OURS = "is in the way, and geocrack has no record of writing it"
_DEPENDENT_MANIFESTS = (SURVEY_MANIFEST, f"{IMAGERY_FOLDER}/{MANIFEST}")
"""Within a result's folder, the manifests of the outputs that are made from that result."""


def files_to_replace(
    output: Path,
    kind: OutputKind,
    incoming: Iterable[str],
    *,
    overwrite: bool,
    beside: Path | None,
) -> list[str]:
    """Return the files in `output` that a new output replaces or removes, manifests included.

    `incoming` names the new output's files, and `beside` is the folder of the result that it was
    made from. Raises `GeocrackError` if the rules forbid writing it there.
    """
    _refuse_other_kinds(output, kind, beside)
    manifests = _manifests_to_replace(output, kind)
    files: Digests = {}
    for manifest in manifests:
        files |= _remaining_files(output, manifest)
    if files and not overwrite:
        cause = f"holds {kind.description} already"
        raise GeocrackError(output, cause, f"Add --overwrite, or {CHOOSE_ANOTHER_FOLDER}")
    for name, recorded in files.items():
        _refuse_if_edited(output / name, recorded)
    for name in incoming:
        if name not in files:
            _refuse_if_taken(output / name)
    return [*manifests, *files]


def refuse_to_revise(
    output: Path, listed: Digests, replaced: set[str], incoming: Iterable[str] = ()
) -> None:
    """Raise `GeocrackError` if an update would destroy a file that was edited, or is not ours.

    `listed` is the manifest of `output`. A summary may be edited, since an update starts from it.
    """
    remedy = "Move or rename it to keep it, and run the command again"
    for name in replaced:
        is_guarded = name in listed and not name.endswith("summary.json")
        if (
            is_guarded
            and (output / name).exists()
            and not is_unchanged(output / name, listed[name])
        ):
            raise GeocrackError(output / name, "has been edited, and would be replaced", remedy)
    for name in set(incoming) - replaced:
        if os.path.lexists(output / name):
            raise GeocrackError(output / name, _NOT_OURS, remedy)


def _refuse_other_kinds(output: Path, kind: OutputKind, beside: Path | None) -> None:
    if beside is not None and beside.resolve() == output:
        return
    for manifest in (MANIFEST, SURVEY_MANIFEST):
        held = read_kind(output / manifest)
        if held is kind:
            return
        if _remaining_files(output, manifest):
            what = held.description if held else "another kind of output"
            cause = f"holds {what}, which {kind.description} may not replace or join"
            if (held, kind) == (OutputKind.RESULT, OutputKind.SURVEY):
                cause = "holds another result than the one being surveyed"
            raise GeocrackError(output, cause, CHOOSE_ANOTHER_FOLDER.capitalize())


def _manifests_to_replace(output: Path, kind: OutputKind) -> list[str]:
    """Return the output's own manifest and those of its results' dependents, where they exist."""
    own = manifest_name(kind)
    listed = read_manifest(output / own)
    results = [name.removesuffix("cracks.gpkg") for name in listed if name.endswith("cracks.gpkg")]
    dependents = [result + manifest for result in results for manifest in _DEPENDENT_MANIFESTS]
    return [name for name in (own, *dependents) if (output / name).exists()]


def _remaining_files(output: Path, manifest: str) -> Digests:
    """Return a manifest's files that still exist, named relative to `output`."""
    folder, slash, _ = manifest.rpartition("/")
    listed = read_manifest(output / manifest)
    files = {folder + slash + name: recorded for name, recorded in listed.items()}
    return {name: recorded for name, recorded in files.items() if os.path.lexists(output / name)}


def _refuse_if_edited(path: Path, recorded: str) -> None:
    is_geopackage = path.suffix == ".gpkg"
    if not is_unchanged(path, recorded):
        edit = "holds review work or other edits" if is_geopackage else "has been edited"
        raise GeocrackError(path, f"{edit}, which --overwrite would destroy", _KEEP_IT)
    if is_geopackage and _is_open_elsewhere(path):
        remedy = f"Close it, or {CHOOSE_ANOTHER_FOLDER}"
        raise GeocrackError(path, "is open in another program", remedy)


def _refuse_if_taken(path: Path) -> None:
    paths = [path]
    if path.suffix == ".gpkg":  # SQLite would apply another database's log to the new one
        paths.append(path.with_name(f"{path.name}-wal"))
    for taken in filter(os.path.lexists, paths):
        raise GeocrackError(taken, _NOT_OURS, _KEEP_IT)


def _is_open_elsewhere(path: Path) -> bool:
    """Return whether a program has a GeoPackage open for writing. A stale log is cleared."""
    if not sqlite_logs(path):
        return False
    with closing(sqlite3.connect(path, timeout=0)) as database:
        try:
            database.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        except sqlite3.OperationalError:
            return True
    return False
