"""The settings of the whole process that only a command may make."""

import ctypes
import gc
import os
import platform

from ordinal_jax.files import cache_folder

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def start() -> None:
    """Call it before the heavy imports."""
    keep_freed_memory()
    gc.set_threshold(100_000)  # importing and tracing make many objects, and next to no garbage
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def keep_freed_memory() -> None:
    """Stops glibc from handing a step's scratch memory back, only to fault every page in again next step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in {_M_TRIM_THRESHOLD: 2**31 - 1, _M_MMAP_MAX: 0, _M_ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(parameter, value)
