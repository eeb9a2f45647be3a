"""Hands the heap's free pages back to the system."""

import ctypes
import platform


def release_free_memory() -> None:
    """glibc keeps what the compiler, the reader and the checkpoints have freed, which can be a gigabyte.

    A step's scratch memory is mapped afresh, so it would come on top of that.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
