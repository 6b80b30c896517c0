"""The threads that OpenCV and torch start for themselves."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import cv2


@contextmanager
def threads_each(count: int) -> Iterator[None]:
    """Limit each call of OpenCV, and of torch if it is loaded, to `count` threads meanwhile."""
    with ExitStack() as restore:
        restore.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(count)
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        yield
