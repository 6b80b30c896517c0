"""Where a result's inputs may lie.

A result is sent to clients, so it gives only the name of an input that lies on another disk. That
input's folder is noted in the user's home folder instead, where `update` and `review` find it.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path


def note_folder(folder: Path) -> None:
    """Remember that inputs lie in `folder`, unless the home folder cannot be written to."""
    name = os.fsencode(folder.resolve())
    with suppress(OSError, RuntimeError):
        _notes().mkdir(parents=True, exist_ok=True)
        (_notes() / hashlib.sha256(name).hexdigest()[:16]).write_bytes(name)


def possible_inputs(paths: Sequence[str], result: Path) -> Iterator[list[Path]]:
    """Yield each set of existing files that one of a summary's `paths` may mean, likeliest first.

    0.5.0 gave paths as they were typed, so they may also start from the working folder.
    """
    near = [result, result.absolute().parent, Path()]
    names = [Path(path).name for path in paths]
    for starts, ways in [(near, paths), (near, names), (_noted_folders(), names)]:
        for start in starts:
            files = [start / way for way in ways]
            if files and all(map(os.path.isfile, files)):
                yield files


def _noted_folders() -> Iterator[Path]:
    with suppress(OSError, RuntimeError):
        for note in sorted(_notes().iterdir(), key=os.path.getmtime, reverse=True):
            yield Path(os.fsdecode(note.read_bytes()))


def _notes() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(state or Path.home() / ".local/state", "geocrack", "input_folders")
