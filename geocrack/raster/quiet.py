"""Opening a photo without rasterio's warning that it has no georeference."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from rasterio.errors import NotGeoreferencedWarning

_FILTERS_LOCK = threading.Lock()


@contextmanager
def no_georeference_warning() -> Iterator[None]:
    """Ignore that warning, in one thread at a time, since filters belong to the whole process."""
    with _FILTERS_LOCK, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        yield
