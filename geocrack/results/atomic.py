"""Making an output folder appear whole or not at all, without harm to what was there.

A new folder is written beside its place and then renamed. In a folder that exists, files are
swapped one by one under a journal, so that a swap that fails or is killed can be undone. A run
works in a hidden folder of its own, which holds:

- `lock`, which keeps other runs out;
- `new/`, the output being written;
- `old/`, the files being replaced;
- `journal`, the manifest of `new/`, which exists only while files are being swapped.
"""

import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from geocrack.core.callbacks import OnNotice
from geocrack.core.errors import GeocrackError
from geocrack.results.digests import digest
from geocrack.results.disk import (
    CHOOSE_ANOTHER_FOLDER,
    is_disk_full,
    not_moved_error,
    rename,
    reporting_os_errors,
    retry_while_locked,
)
from geocrack.results.kinds import OutputKind
from geocrack.results.manifest import (
    MANIFEST,
    SURVEY_MANIFEST,
    Digests,
    files_in,
    is_unchanged,
    manifest_name,
    read_manifest,
    write_manifest,
)
from geocrack.results.overwriting import files_to_replace, refuse_to_revise

_WORK_SUFFIX = ".geocrack-partial"
_SURVEY_REMOVED = (
    "The survey of the former result was removed with it. Run `geocrack survey` to rate this one."
)


@contextmanager
def atomic_folder(
    output: Path,
    kind: OutputKind,
    *,
    overwrite: bool,
    beside: Path | None = None,
    on_notice: OnNotice | None = None,
) -> Iterator[Path]:
    """Yield an empty folder, whose files appear in `output` if the block ends without error.

    `geocrack.results.overwriting` says what may be replaced. That is checked before the block, so
    that a long run is not wasted, and again after it. `beside` is the folder of the result that a
    survey rates, which the survey may share. If the finished files cannot be moved into place,
    they are kept, and the error says where.
    """
    with ExitStack() as stack:
        with reporting_os_errors(output):
            output = output.resolve()
            if output.exists() and not output.is_dir():
                remedy = CHOOSE_ANOTHER_FOLDER.capitalize()
                raise GeocrackError(output, "is a file, not a folder", remedy)
            check = partial(files_to_replace, output, kind, overwrite=overwrite, beside=beside)
            workspace = stack.enter_context(_Workspace(output))
            check(kind.usual_files)
            workspace.new.mkdir()

        with reporting_os_errors(output, only_in=workspace.new):
            yield workspace.new

        with reporting_os_errors(output), _keeping_finished_files(workspace):
            incoming = _seal(workspace.new, kind)
            if not output.exists():
                rename(workspace.new, output)
                return
            outgoing = check(incoming)
            workspace.swap(outgoing, kind, incoming)

    removed_a_survey = any(name.endswith(SURVEY_MANIFEST) for name in outgoing)
    if on_notice and removed_a_survey and kind is not OutputKind.SURVEY:
        on_notice(_SURVEY_REMOVED)


class Revision(NamedTuple):
    """What the block of `revised_files` fills in."""

    staging: Path
    """An empty folder for the new files."""
    digests: Digests
    """What the manifest will record for the files that stay."""


@contextmanager
def revised_files(output: Path, kind: OutputKind, replaced: set[str]) -> Iterator[Revision]:
    """Put new files in the place of those `replaced`, if the block ends without error.

    The rest of `output` stays as it is.
    """
    with reporting_os_errors(output), _Workspace(output) as workspace:
        listed = read_manifest(output / MANIFEST)
        refuse_to_revise(output, listed, replaced)
        workspace.new.mkdir()
        kept = {name: listed[name] for name in listed.keys() - replaced}
        yield Revision(workspace.new, kept)

        incoming = _seal(workspace.new, kind, kept)
        refuse_to_revise(output, listed, replaced, incoming)
        workspace.swap([MANIFEST, *sorted(replaced)], kind, incoming)


class _Workspace:
    """The hidden folder in which one run works. Entering it locks it and clears a killed run."""

    def __init__(self, output: Path) -> None:
        self.output = output
        self.keeps_new = False
        """Whether `new` outlives the run."""
        # A checksum stands for the output's name, to keep within Windows' 260 characters a path.
        beside = output.parent / f".{zlib.crc32(os.fsencode(output.name)):08x}{_WORK_SUFFIX}"
        is_inside = output.exists() and not beside.exists()
        self._folder = output / _WORK_SUFFIX if is_inside else beside
        self.new = self._folder / "new"
        self._old = self._folder / "old"
        self._journal = self._folder / "journal"
        self._lock = FileLock(self._folder / "lock", timeout=0, thread_local=False)

    def __enter__(self) -> "_Workspace":
        with ExitStack() as stack:
            missing_parents = [parent for parent in self._folder.parents if not parent.exists()]
            stack.callback(_remove_empty, [self._folder, *missing_parents])
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                cause = "another geocrack run is writing here"
                remedy = f"Wait for it, or {CHOOSE_ANOTHER_FOLDER}"
                raise GeocrackError(self.output, cause, remedy) from None
            stack.callback(self._unlock)
            self._clear()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        # If an undo fails, its journal stays for the next run, and the first error is reported.
        with self._cleanup, suppress(OSError):
            self._clear()

    def swap(self, outgoing: list[str], kind: OutputKind, incoming: Digests) -> None:
        """Move the `outgoing` files out of the output folder, and the `incoming` ones into it."""
        manifest = manifest_name(kind)
        arriving = incoming | {manifest: digest(self.new / manifest)}
        draft = self._journal.with_name("draft")
        write_manifest(draft, kind, arriving)
        rename(draft, self._journal)
        _move(outgoing, self.output, self._old)
        _move(arriving, self.new, self.output)
        retry_while_locked(self._journal.unlink)

    def _clear(self) -> None:
        """Undo a swap that did not finish, and delete the working files."""
        if journal := read_manifest(self._journal):
            arrived = [
                name
                for name, recorded in journal.items()
                if not (self.new / name).exists() and is_unchanged(self.output / name, recorded)
            ]
            _move(arrived, self.output, self.new)
            # A file that has been edited since the swap was killed stays where it is.
            vacated = [name for name in files_in(self._old) if not (self.output / name).exists()]
            _move(vacated, self._old, self.output)
        self._journal.unlink(missing_ok=True)
        self._journal.with_name("draft").unlink(missing_ok=True)
        shutil.rmtree(self._old, ignore_errors=True)
        if not self.keeps_new:
            shutil.rmtree(self.new, ignore_errors=True)

    def _unlock(self) -> None:
        with suppress(OSError):  # Windows refuses, and removes it on release instead
            Path(self._lock.lock_file).unlink()
        self._lock.release()


@contextmanager
def _keeping_finished_files(workspace: _Workspace) -> Iterator[None]:
    """If the system refuses to move the finished files, keep them and say where they are."""
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise
        workspace.keeps_new = True
        raise not_moved_error(workspace.output, workspace.new, error) from error


def _seal(folder: Path, kind: OutputKind, kept: Digests | None = None) -> Digests:
    """Write the manifest of a finished folder, and make sure that its files are on the disk.

    The manifest also lists `kept`, which are files that the folder's own will join.
    """
    files = {name: digest(folder / name) for name in files_in(folder)}
    write_manifest(folder / manifest_name(kind), kind, dict(sorted((files | (kept or {})).items())))
    for name in [*files, manifest_name(kind)]:
        if not name.endswith((".jpg", ".png")):  # a large result has 100,000 tiles of imagery
            retry_while_locked(partial(_flush, folder / name))
    return files


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _move(names: Iterable[str], source: Path, target: Path) -> None:
    """Move the named files that exist, and remove the subfolders that this leaves empty.

    A subfolder that holds nothing else is moved with one rename, however many tiles it has.
    """
    left_behind: set[Path] = set()
    for subfolder, group in groupby(names, key=lambda name: name.rpartition("/")[0]):
        old = source / subfolder
        new = target / subfolder
        files = [name.rpartition("/")[2] for name in group]
        if subfolder and not os.path.lexists(new) and _holds_only(old, files):
            new.parent.mkdir(parents=True, exist_ok=True)
            rename(old, new)
        elif present := [file for file in files if (old / file).exists()]:
            new.mkdir(parents=True, exist_ok=True)
            for file in present:
                rename(old / file, new / file)
        left_behind |= {folder for folder in (old, *old.parents) if source in folder.parents}
    _remove_empty(sorted(left_behind, reverse=True))


def _holds_only(folder: Path, files: Iterable[str]) -> bool:
    is_real = folder.is_dir() and not folder.is_symlink()
    return is_real and {path.name for path in folder.iterdir()} == set(files)


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
