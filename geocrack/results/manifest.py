"""The manifest: a hidden file that lists what geocrack wrote in a folder, with digests.

Only a file that a manifest lists, and that still has its digest, is ever replaced or removed.
"""

import json
import os
import re
import sqlite3
from pathlib import Path

from geocrack.core.errors import GeocrackError
from geocrack.results.digests import TABLES_PREFIX, digest
from geocrack.results.disk import CHOOSE_ANOTHER_FOLDER
from geocrack.results.kinds import OutputKind
from geocrack.results.migration import geopackage_digest_of_0_5, kind_of_0_5

MANIFEST = ".geocrack-manifest.json"
SURVEY_MANIFEST = ".geocrack-survey.json"
"""A survey has a manifest of its own, so that it can share its result's folder."""

_LEADS_OUT = re.compile(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.($|[/\\])")
"""A name with a root, a drive or a step up, on any system."""

Digests = dict[str, str]
"""The digest of each file, by its name: relative to the folder, with forward slashes."""


def manifest_name(kind: OutputKind) -> str:
    """Return the name of the file that lists an output of this kind."""
    return SURVEY_MANIFEST if kind is OutputKind.SURVEY else MANIFEST


def write_manifest(path: Path, kind: OutputKind, files: Digests) -> None:
    """Write the manifest of an output."""
    text = json.dumps({"kind": kind.value, "files": files}, indent=2)
    path.write_text(text + "\n", encoding="utf-8", newline="")


def read_manifest(path: Path) -> Digests:
    """Return the files that the manifest at `path` lists, or none if there is no manifest."""
    return _read(path)[1]


def read_kind(path: Path) -> OutputKind | None:
    """Return the kind of output that the manifest at `path` lists, if there is one."""
    return _read(path)[0]


def written_names(folder: Path, kind: OutputKind = OutputKind.RESULT) -> list[str]:
    """Return the sorted names of the files and subfolders that the last run wrote in `folder`."""
    files = read_manifest(folder / manifest_name(kind))
    return sorted({name.partition("/")[0] for name in files})


def files_in(folder: Path) -> list[str]:
    """Return the sorted names of all files under `folder`, as a manifest would list them."""
    files = []
    for parent, _, names in os.walk(folder):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        files += [prefix + name for name in names]
    return sorted(files)


def is_unchanged(path: Path, recorded: str) -> bool:
    """Return whether `path` is a file that still has the digest which a manifest recorded."""
    is_from_0_5 = path.suffix == ".gpkg" and not recorded.startswith(TABLES_PREFIX)
    digest_of = geopackage_digest_of_0_5 if is_from_0_5 else digest
    try:
        return path.is_file() and digest_of(path) == recorded
    except sqlite3.DatabaseError:
        return False


def _read(path: Path) -> tuple[OutputKind | None, Digests]:
    if not path.exists():
        return None, {}
    try:
        manifest = json.loads(path.read_bytes())
        files = {name: str(value) for name, value in dict(manifest["files"]).items()}
        if any(map(_LEADS_OUT.search, files)):
            raise ValueError("a name leads out of the folder")
        kind = OutputKind(manifest["kind"]) if "kind" in manifest else kind_of_0_5(files)
    except (ValueError, KeyError, TypeError) as error:
        raise GeocrackError(
            path,
            "the list of this folder's files is damaged",
            f"Move the folder away, or {CHOOSE_ANOTHER_FOLDER}",
        ) from error
    return kind, files
