"""Making a result appear whole or not at all, without harm to what was there.

A new folder is written beside its place and renamed. In a folder that exists, files are swapped
one by one under a journal, so that a swap that fails, or is killed, can be undone.
"""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from filelock import FileLock, Timeout

from geocrack.core.errors import GeocrackError
from geocrack.results.files import FREE_SPACE, write_json
from geocrack.results.manifest import (
    MANIFEST,
    Manifest,
    digest,
    files_in,
    is_open_elsewhere,
    is_unchanged,
    read_manifest,
)

WORK = ".geocrack-partial"
_ELSEWHERE = "choose another folder with --output"
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TILES = (".jpg", ".png")
"""A map may have a hundred thousand."""

Sound = dict[str, tuple[str, tuple[int, ...]]]
"""The digest and stamp of each file that was found unedited, so that tiles are read only once."""


@contextmanager
def atomic_folder(
    output: Path,
    *,
    overwrite: bool,
    expected: Iterable[str] = ("cracks.gpkg", "map.html", "summary.json"),
    record: str = MANIFEST,
    known: Manifest | None = None,
) -> Iterator[Path]:
    """Yield an empty folder, whose files appear in `output` if the block ends without error.

    What could be refused at the end is checked at the start too. `expected` names files that the
    run will write, so that a stranger's file of the same name is found then, not hours later.
    `record` names the manifest: results with different ones share a folder and spare each other.
    The run may put digests in `known`, so that those files need not be read again.
    """
    sound: Sound = {}
    with ExitStack() as stack:
        with _reporting(output):
            output = output.resolve()
            is_new = not output.exists()
            if not (is_new or output.is_dir()):
                raise GeocrackError(output, "is a file, not a folder", _ELSEWHERE.capitalize())
            work = output.with_name(f".{output.name}{WORK}") if is_new else output / WORK
            stack.enter_context(_workspace(work, output))
            _check(output, expected, overwrite, record, sound)
            staging = work / "new"
            staging.mkdir()

        with _reporting(output, only_in=staging):
            yield staging

        with _reporting(output):
            manifest = _seal(staging, record, known or {})
            if not output.exists():
                staging.rename(output)
                return
            if is_new:  # the folder was made during the run
                work = stack.enter_context(_workspace(output / WORK, output))
                staging.rename(work / "new")
            earlier = _check(output, manifest, overwrite, record, sound)
            _swap(work, output, earlier, manifest, record)


@contextmanager
def _reporting(output: Path, only_in: Path | None = None) -> Iterator[None]:
    """Put the system's errors in the user's terms; with `only_in`, not those of other files."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_SPACE:
            raise GeocrackError(output, "the disk is full", FREE_SPACE) from error
        if only_in and not Path(str(error.filename)).is_relative_to(only_in):
            raise
        raise GeocrackError(
            output,
            f"cannot be written ({error.strerror or error})",
            f"Close programs that use its files, check your permission, or {_ELSEWHERE}",
        ) from error


@contextmanager
def _workspace(work: Path, output: Path) -> Iterator[Path]:
    """Hold `work` for this run alone, cleared of what a killed run left."""
    made = [work, *(folder for folder in work.parents if not folder.exists())]
    lock = FileLock(work / "lock", timeout=0, thread_local=False)
    try:
        work.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            cause = "another geocrack run is writing here"
            raise GeocrackError(output, cause, f"Wait for it, or {_ELSEWHERE}") from None
        try:
            _clear(work, output)
            yield work
        finally:
            _clear(work, output)
            with suppress(OSError):  # on Windows, releasing removes it
                (work / "lock").unlink()
    finally:
        lock.release()
        _remove_empty(made)


def _check(
    output: Path, incoming: Iterable[str], overwrite: bool, record: str, sound: Sound
) -> Manifest:
    """Refuse unless nothing of the user's would be lost. Return the files to be replaced."""
    recorded = read_manifest(output / record)
    stamps = {name: stamp for name in recorded if (stamp := _stamp(f"{output}/{name}"))}
    earlier = {name: recorded[name] for name in stamps}
    if earlier and not overwrite:
        raise GeocrackError(output, "holds a result already", f"Add --overwrite, or {_ELSEWHERE}")
    keep = f"Move or rename it to keep it, or {_ELSEWHERE}"
    for name, value in earlier.items():
        if name.endswith(_TILES) and sound.get(name) == (value, stamps[name]):
            continue
        path = output / name
        is_database = path.suffix == ".gpkg"
        if not is_unchanged(path, value):
            edit = "holds review work or other edits" if is_database else "has been edited"
            raise GeocrackError(path, f"{edit}, which --overwrite would destroy", keep)
        if is_database and is_open_elsewhere(path):
            raise GeocrackError(path, "is open in another program", f"Close it, or {_ELSEWHERE}")
        sound[name] = value, stamps[name]
    for name in incoming:
        # SQLite would apply another database's log to the new one.
        for taken in [name, f"{name}-wal"] if name.endswith(".gpkg") else [name]:
            if name not in earlier and _stamp(f"{output}/{taken}"):
                cause = "is in the way, and geocrack has no record of writing it"
                raise GeocrackError(output / taken, cause, keep)
    return earlier


def _stamp(path: str) -> tuple[int, ...]:
    """It changes with the file, and is empty if there is none."""
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _seal(staging: Path, record: str, known: Manifest) -> Manifest:
    """Record the files, and make sure that all but the map's tiles are on the disk."""
    manifest = {name: known.get(name) or digest(staging / name) for name in files_in(staging)}
    write_json(staging / record, {"files": manifest})
    for name in [*manifest, record]:
        if not name.endswith(_TILES):
            with (staging / name).open("r+b") as file:
                os.fsync(file.fileno())
    return manifest


def _swap(work: Path, output: Path, earlier: Manifest, incoming: Manifest, record: str) -> None:
    write_json(work / "draft", {"files": incoming | {record: digest(work / "new" / record)}})
    (work / "draft").rename(work / "journal")
    _move([record, *earlier], output, work / "old")
    _move([*incoming, record], work / "new", output)
    (work / "journal").unlink()


def _clear(work: Path, output: Path) -> None:
    """Undo a swap that did not finish, and delete the working files."""
    if journal := read_manifest(work / "journal"):
        arrived = [
            name
            for name, value in journal.items()
            if not (work / "new" / name).exists() and is_unchanged(output / name, value)
        ]
        _move(arrived, output, work / "new")
        # A file edited since the swap was killed stays where it is.
        vacated = [name for name in files_in(work / "old") if not (output / name).exists()]
        _move(vacated, work / "old", output)
    for name in ("journal", "draft"):
        (work / name).unlink(missing_ok=True)
    for name in ("new", "old"):
        shutil.rmtree(work / name, ignore_errors=True)


def _move(names: list[str], source: Path, target: Path) -> None:
    """Move the files that exist, and remove the folders that this leaves empty."""
    folders: set[Path] = set()
    for parent, group in groupby(names, key=lambda name: name.rpartition("/")[0]):
        old, new = source / parent, target / parent
        files = [name.rpartition("/")[2] for name in group]
        if parent and not os.path.lexists(new) and _holds_only(old, files):
            new.parent.mkdir(parents=True, exist_ok=True)
            old.rename(new)
        elif present := [file for file in files if (old / file).exists()]:
            new.mkdir(parents=True, exist_ok=True)
            for file in present:
                (old / file).rename(new / file)
        folders |= {source / folder for folder in Path(parent, "file").parents[:-1]}
    _remove_empty(sorted(folders, reverse=True))


def _holds_only(folder: Path, files: Iterable[str]) -> bool:
    is_real = folder.is_dir() and not folder.is_symlink()
    return is_real and set(os.listdir(folder)) == set(files)  # noqa: PTH208


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
