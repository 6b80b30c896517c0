"""Renaming and naming files, and reporting a failed write in the user's terms.

This module needs only the standard library, so code that must run without GDAL can use it.
"""

import errno
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from geocrack.core.errors import GeocrackError

CHOOSE_ANOTHER_FOLDER = "choose another folder with --output"

_FREE_SPACE = f"Free some disk space, or {CHOOSE_ANOTHER_FOLDER}"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RETRY_WAITS_S = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2)
"""About six seconds in all, chosen by judgement as long enough for the scan of one file."""


def retry_while_locked(action: Callable[[], object]) -> None:
    """Call `action`, and call it again for a few seconds while the system denies permission.

    On Windows, a virus scanner or a search indexer briefly locks each file that has been written.
    """
    for wait_s in _RETRY_WAITS_S:
        try:
            action()
        except PermissionError:
            time.sleep(wait_s)
        else:
            return
    action()


def rename(source: Path, target: Path) -> None:
    """Rename a file or folder, waiting out a brief lock on it."""
    retry_while_locked(partial(source.rename, target))


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which replaces `path` if the block ends without error.

    If the finished draft cannot be renamed, it is kept, and the error says where.
    """
    draft = path.with_name(f"draft-{uuid.uuid4().hex[:8]}{path.suffix}")
    with reporting_os_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    try:
        retry_while_locked(partial(draft.replace, path))
    except OSError as error:
        raise not_moved_error(path, draft, error) from error


def is_disk_full(error: OSError) -> bool:
    """Return whether `error` means that the disk, or the user's quota, has no room left."""
    return error.errno in _DISK_FULL


@contextmanager
def reporting_os_errors(output: Path, only_in: Path | None = None) -> Iterator[None]:
    """Turn an `OSError` into a `GeocrackError` about `output`.

    With `only_in`, an error about a file outside that folder, such as an input, is left as it is.
    """
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise GeocrackError(output, "the disk is full", _FREE_SPACE) from error
        if only_in and not Path(str(error.filename)).is_relative_to(only_in):
            raise
        raise GeocrackError(
            output,
            f"cannot be written ({error.strerror or error})",
            f"Close programs that use its files, check your permission, or {CHOOSE_ANOTHER_FOLDER}",
        ) from error


def write_error(path: Path, cause: object) -> GeocrackError:
    """Return the error for a file that a library failed to write, most likely on a full disk."""
    return GeocrackError(path.name, f"could not be written ({cause})", _FREE_SPACE)


def not_moved_error(output: Path, finished: Path, error: OSError) -> GeocrackError:
    """Return the error for finished work that is kept at `finished`, short of `output`."""
    return GeocrackError(
        output,
        f"the work is finished, but could not be moved here ({error.strerror or error})",
        f"It is kept in {finished}. Move it to where you want it before you run geocrack again",
    )


def relative_path(target: Path, folder: Path) -> str:
    """Return how a file in `folder` may refer to `target`, with forward slashes.

    Outputs are sent to clients, so they must not describe the user's machine. Where the relative
    path would climb to the root of the disk or name the home folder, only the name is returned.
    """
    target = Path(os.path.realpath(target.parent), target.name)
    folder = folder.resolve()
    shared = next((each for each in (folder, *folder.parents) if target.is_relative_to(each)), None)
    if shared is None or shared == shared.parent:
        return target.name
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111  Path.home() may raise
    if target.is_relative_to(home) and not shared.is_relative_to(home):
        return target.name
    return Path(os.path.relpath(target, folder)).as_posix()
