"""File names that pyogrio passes to GDAL unchanged."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from geocrack.core.errors import GeocrackError


@contextmanager
def pyogrio_path(path: Path) -> Iterator[Path]:
    """Yield a path by which pyogrio can read or write the file `path`.

    pyogrio parses every path as a URL, so it takes what precedes a "!" for an archive, and drops
    what follows a ";". Such a file is reached through a temporary link, and nothing is copied.
    A file that is to be written may lie in any folder, but needs a plain name of its own.
    """
    path = path.absolute()  # a relative name may pass for a URL or a connection string
    if _is_plain(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        alias = Path(scratch, path.name)
        if _is_plain(alias):
            _link(Path(scratch, "folder"), path.parent)
            yield Path(scratch, "folder", path.name)
            return
        for sidecar in path.parent.iterdir():
            if sidecar.stem == path.stem:
                _link(Path(scratch, f"layer{sidecar.suffix}"), sidecar)
        yield Path(scratch, f"layer{path.suffix}")


def _is_plain(path: Path) -> bool:
    from pyogrio.util import vsi_path  # it brings pandas

    return str(path).isprintable() and vsi_path(str(path)) == str(path)


def _link(link: Path, target: Path) -> None:
    try:
        link.symlink_to(target, target_is_directory=target.is_dir())
    except OSError as error:  # Windows, where only the paths of network shares are misread
        cause = 'a "!" or ";" in this path cannot be passed to GDAL'
        remedy = "Rename it, or map the network share to a drive letter"
        raise GeocrackError(target, cause, remedy) from error
