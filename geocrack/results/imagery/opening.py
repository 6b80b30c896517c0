"""Opening the imagery store of any result, which gives a result of 0.5.0 a store on first use."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from pyproj import CRS

from geocrack.core.errors import GeocrackError
from geocrack.results.atomic import atomic_folder
from geocrack.results.files import Summary
from geocrack.results.imagery.store import ImageryStore, read_store, write_index
from geocrack.results.kinds import IMAGERY_FOLDER, OutputKind
from geocrack.results.migration import imagery_of_0_5

_ANY_WRITE_PERMISSION = 0o222


def open_imagery(
    folder: Path, summary: Summary, crs: CRS | None, *, must_save: bool = False
) -> ImageryStore:
    """Return the imagery of the result in `folder`, given its summary and its layers' CRS.

    A mask that was traced without its image gives an empty store. A result that has lost its
    imagery gives one that `is_missing`. `must_save` is for a caller that is about to replace the
    page in which 0.5.0 kept the imagery.
    """
    store_folder = folder.absolute() / IMAGERY_FOLDER
    if summary.get("has_imagery") is False:
        return ImageryStore(folder=store_folder)
    store = read_store(store_folder)
    if "has_imagery" in summary or not store.is_missing:
        return store
    former = imagery_of_0_5(folder.absolute(), summary, crs)
    if former.sources and must_save:
        _save(former, store_folder)
        return read_store(store_folder)
    if former.sources and not former.is_missing and folder.stat().st_mode & _ANY_WRITE_PERMISSION:
        with suppress(GeocrackError):  # where no copy can be saved, it is read where it lies
            _save(former, store_folder)
            return read_store(store_folder)
    return former


def _save(store: ImageryStore, folder: Path) -> None:
    """Copy a store to `folder`, with a manifest of its own, so that no other file changes."""
    with atomic_folder(folder, OutputKind.IMAGERY, overwrite=True) as staging:
        for source in np.unique(store.table[:, 0]):
            (staging / str(source)).mkdir()
        for name in store.names(np.arange(len(store.table))):
            (staging / name).write_bytes(store.read_file(name))
        write_index(staging, store)
