"""The settings of the whole process that only a command may make."""

import gc
import logging
import os
import platform
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from ordinal_jax.files import cache_folder

_DETERMINISTIC = "--xla_gpu_deterministic_ops=true"
_HUGE_PAGES = "glibc.malloc.hugetlb"
_UNREADABLE_PROGRAM = r"Error reading persistent compilation cache entry for '([^']+)'"
_READERS = ("pydicom", "highdicom", "nibabel", "nrrd", "PIL", "openpyxl")
"""These complain of flaws in parts of a file that we do not use, and may quote a patient's id."""


def start(deterministic: bool = False) -> None:
    """Call it before the heavy imports."""
    if deterministic and _DETERMINISTIC not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} {_DETERMINISTIC}".strip()
    for name in _READERS:
        warnings.filterwarnings("ignore", module=rf"{name}(\.|$)")
        logging.getLogger(name).setLevel(logging.CRITICAL)
    gc.set_threshold(100_000)  # importing and tracing make many objects, and next to no garbage
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache_programs(cache_folder() / "compiled")


def cache_programs(folder: Path) -> None:
    """Keeps compiled programs in `folder`, and has one that cannot be read compiled and written again."""
    import jax

    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    show = warnings.showwarning

    def remove_or_show(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        # JAX names the function but not the file, and never overwrites one.
        if unreadable := re.match(_UNREADABLE_PROGRAM, str(message)):
            for path in folder.glob(f"{unreadable[1]}-*"):
                path.unlink(missing_ok=True)
        else:
            show(message, *arguments, **keywords)

    warnings.filterwarnings("always", _UNREADABLE_PROGRAM)
    warnings.showwarning = remove_or_show


def restart_with_huge_pages() -> None:
    """Starts this program anew, with a setting that glibc reads only at the start. Call it first of all.

    A step's scratch memory is mapped afresh for every step. In small pages, a third of the step's time goes
    into faulting it in.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    module = getattr(sys.modules["__main__"].__spec__, "name", sys.argv[0])
    is_the_program = sys.orig_argv[1:3] == ["-m", module] or sys.orig_argv[1:] == sys.argv  # no notebook
    if is_the_program and _HUGE_PAGES not in tunables and platform.libc_ver()[0] == "glibc":
        tunables = f"{tunables}:{_HUGE_PAGES}=1".lstrip(":")
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"GLIBC_TUNABLES": tunables}
        )
