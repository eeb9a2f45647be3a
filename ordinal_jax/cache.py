"""Hashes of content, and the names that they give to what is kept in the cache."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ordinal_jax.files import cache_folder, write_json

_FORMAT_VERSION = 1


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
    return cache_folder() / topic / digest(_FORMAT_VERSION, *key)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digests(paths: Sequence[Path]) -> list[str]:
    """Each file's hash. The files are read again only after one of them has moved or been written to."""
    known = cache_path("digests", file_stamps(paths))
    if not known.exists():
        write_json(known, [file_digest(path) for path in paths])
    return json.loads(known.read_bytes())


def file_stamps(paths: Iterable[Path]) -> list[tuple]:
    """Stands for the content of files that are too large to hash at every start; any write changes it."""
    stats = {str(path.absolute()): path.stat() for path in paths if path.exists()}
    return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()]
