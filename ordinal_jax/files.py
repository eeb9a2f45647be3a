"""Writing that never leaves half a file, and the place of caches."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

PARTIAL = ".partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a name beside `path`, with the same ending, and renames it to `path` if all went well.

    The caller makes a file there or, where `path` does not exist yet, a folder.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        if partial.is_file():
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        _remove(partial)


def remove_partial_files(folder: Path) -> None:
    """Clears what a killed writer left. The caller must hold the folder's lock."""
    for path in list(folder.rglob(f"{PARTIAL}*")):
        _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())


def cache_folder() -> Path:
    """Where prepared data is kept: `$MORF_JAX_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("MORF_JAX_CACHE") or platformdirs.user_cache_dir("morf-jax"))
