"""When freed memory goes back to the system: between phases, and not within one."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these options
_IS_GLIBC = platform.libc_ver()[0] == "glibc"


def reuse_freed_memory() -> None:
    """glibc hands back each large tensor, and faulting the next one in takes longer than
    computing it."""
    if _IS_GLIBC:
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 512 << 20)
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it allows


def release_freed_memory() -> None:
    """glibc keeps what one phase has freed, in pieces that the next often cannot use."""
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
