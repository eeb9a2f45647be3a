"""Hashes of content, and the cache of prepared data, whose entries they name."""

import hashlib
import json
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ordinal_jax.errors import InputError
from ordinal_jax.files import cache_folder, write_json
from ordinal_jax.progress import progress_bar

_FORMAT_VERSION = 1

Value = TypeVar("Value")


def digest(*values: Any) -> str:
    """A short hash of arrays, and of plain values whose `repr` is their content."""
    hashed = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            hashed.update(f"{value.dtype}{value.shape}".encode())
            hashed.update(np.ascontiguousarray(value).data)
        else:
            hashed.update(repr(value.tolist() if isinstance(value, np.ndarray) else value).encode())
    return hashed.hexdigest()[:32]


def cache_path(topic: str, *key: Any) -> Path:
    """The place of what `key` identifies. If nothing is there yet, it is one that can be written to."""
    path = cache_folder() / topic / digest(_FORMAT_VERSION, *key)
    if not os.path.exists(path):  # noqa: PTH110 (pathlib's raises in a folder that may not be entered)
        writable(path.parent)
    return path


def writable(folder: Path) -> Path:
    """Makes a folder of the cache, or says how to move the cache."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"The cache, {cache_folder()}, cannot be written to: {error.strerror}. "
            "Set the environment variable MORF_JAX_CACHE to a folder that can."
        ) from error
    return folder


def if_sound(read: Callable[..., Value], *arguments: Any) -> Value | None:
    """What `read` finds in the cache, or None if that is missing or damaged, and so must be made again."""
    try:
        return read(*arguments)
    except (OSError, ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile):
        return None


def cached_json(path: Path, make: Callable[[], list]) -> list:
    if (content := if_sound(lambda: json.loads(path.read_bytes()))) is None:
        writable(path.parent)
        write_json(path, content := make())
    return content


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digests(paths: Sequence[Path]) -> list[str]:
    """Each file's hash. The files are read again only after one of them has moved or been written to."""

    def hashed() -> list[str]:
        return [
            file_digest(path) for path in progress_bar(paths, desc="Checking files", leave=False, delay=1)
        ]

    return cached_json(cache_path("digests", file_stamps(paths)), hashed)


def file_stamps(paths: Iterable[Path]) -> list[tuple]:
    """Stands for the content of files that are too large to hash at every start; any write changes it."""
    stats = {str(path.absolute()): path.stat() for path in paths if path.exists()}
    return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()]
