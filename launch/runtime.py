"""The settings of the whole process that only a command may make."""

import os

import jax

from ordinal_jax.files import cache_folder


def start() -> None:
    """Keeps compiled code on disk, unless the user has chosen a place for it."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
