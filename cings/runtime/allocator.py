"""Tells glibc whether to keep freed memory, or to hand it back."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Makes glibc keep freed memory, so that large tensors cause no page faults in each step."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def return_freed_memory() -> None:
    """For sharded runs, where kept memory would grow to a whole model in every rank.

    The hole that one gathered block leaves in the heap is just too small for the next, aligned one.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 2**16)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**20)
