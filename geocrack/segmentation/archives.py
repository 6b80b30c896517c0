"""Imagery that comes zipped. It is unpacked into the temporary folder, and read as any folder."""

import shutil
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from geocrack.core.errors import GeocrackError
from geocrack.segmentation.discover import scratch_file

_UNZIP = "Unzip it yourself, and give the folder"


def unpack(path: Path, suffixes: Collection[str], at_hand: Sequence[Path]) -> Path | None:
    """Return a folder with a zip's content.

    Return None if it holds no file with these suffixes, or only copies of files that are `at_hand`.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            wanted = (x for x in members if PurePosixPath(x.filename).suffix.lower() in suffixes)
            if all(_has_copy(member, at_hand) for member in wanted):
                return None
            folder = scratch_file(path.name)
            size_bytes = sum(member.file_size for member in members)
            if size_bytes > shutil.disk_usage(folder.parent).free / 2:
                cause = f"{folder.parents[1]} has no room for its {size_bytes / 1e9:,.1f} GB"
                raise GeocrackError(path, cause, _UNZIP)
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        cause = f"it is cut off or damaged ({error})"
        raise GeocrackError(path, cause, "Copy or download it again") from error
    except (RuntimeError, OSError) as error:  # a password, or a compression that Python lacks
        raise GeocrackError(path, f"it cannot be unpacked here ({error})", _UNZIP) from error
    return folder


def _has_copy(member: zipfile.ZipInfo, files: Sequence[Path]) -> bool:
    name = PurePosixPath(member.filename).name
    return member.filename.startswith("__MACOSX/") or any(
        file.stat().st_size == member.file_size and _checksum(file) == member.CRC
        for file in files
        if file.name == name
    )


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 24):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
