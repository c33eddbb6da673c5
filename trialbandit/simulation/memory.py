"""Keeping one batch's memory for the next.

glibc hands freed memory back to the system at once, and each batch would then fault all of its pages
in again, which takes a fifth of a fast simulation's time. Other C libraries are left as they are.
"""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h
_USUAL_MMAP_MAX = 65536
_LARGEST_ON_HEAP = 32 * 2**20  # the most that glibc allows, and where its own adaptive threshold ends up


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def hold_freed_memory() -> None:
    if library := _glibc():
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_TRIM_THRESHOLD, 2**30)


def release_freed_memory() -> None:
    if library := _glibc():
        library.mallopt(_MMAP_MAX, _USUAL_MMAP_MAX)
        library.mallopt(_MMAP_THRESHOLD, _LARGEST_ON_HEAP)
        library.mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_ON_HEAP)
        library.malloc_trim(0)
