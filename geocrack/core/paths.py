"""Paths as users give them."""

from os import PathLike
from pathlib import Path

UserPath = str | PathLike[str]


def user_path(path: UserPath) -> Path:
    """Return `path` as a `Path`, with a leading `~` replaced by the user's home folder.

    A name such as `~draft.tif`, which names no user, is left as it is.
    """
    try:
        return Path(path).expanduser()
    except RuntimeError:
        return Path(path)
