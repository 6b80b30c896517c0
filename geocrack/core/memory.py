"""Keeping the peak of a long command near what it really holds."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps what one step has freed, often where the next step cannot use it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
