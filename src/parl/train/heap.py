"""Handing freed memory back to the system."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps what loading or learning has freed, and sampling's cache would come on top."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
