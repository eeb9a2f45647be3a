"""Names what is kept in the cache after the content and the options that it was made from."""

import hashlib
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
