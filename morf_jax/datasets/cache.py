"""Names what is kept in the cache after the content and the options that it was made from."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ordinal_jax.dataset import digest
from ordinal_jax.files import cache_folder

_FORMAT_VERSION = 1


def cache_path(topic: str, *key: Any) -> Path:
    return cache_folder() / topic / digest(_FORMAT_VERSION, *key)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamps(paths: Iterable[Path]) -> list[tuple]:
    """Stands for the content of files that are too large to hash at every start; any write changes it."""
    stats = {str(path.absolute()): path.stat() for path in paths if path.exists()}
    return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()]
