"""Fitted pictures in one file on disk, of which `take` reads only the rows that it is asked for.

The file is read, not mapped, so no page of it counts towards the process's memory. Each picture is stored
with the depth and the channels that it needs, and is widened as it is taken.
"""

import hashlib
import json
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from morf_jax.datasets.damage import DamagedFile
from morf_jax.datasets.images.pixels import PixelRules, fit_picture
from ordinal_jax.cache import cache_path
from ordinal_jax.files import remove_partial_files, replacing, write_json
from ordinal_jax.progress import progress_bar

_MAX_THREADS = 8
_CHUNK = 64

Decoder = Callable[[], np.ndarray]


class Stored(NamedTuple):
    """Where one picture lies in the file, or its `fault` if it could not be decoded."""

    offset: int = 0
    dtype: str = ""
    channels: int = 0
    brightest: int = 0
    digest: str = ""
    fault: str = ""


@dataclass(frozen=True)
class Stack:
    folder: Path
    recipe: PixelRules
    pictures: list[Stored]

    def take(self, pictures: Sequence[Stored], dtype: str, channels: int, white: int) -> np.ndarray:
        """`white` is what an 8-bit picture's 255 becomes."""
        size = self.recipe.height, self.recipe.width
        batch = np.empty((len(pictures), *size, channels), dtype)
        with (self.folder / "pixels").open("rb") as file:
            for row, stored in zip(batch, pictures, strict=True):
                file.seek(stored.offset)
                values = np.fromfile(file, stored.dtype, size[0] * size[1] * stored.channels)
                row[:] = _with_depth(values, dtype, white).reshape(*size, stored.channels)
        return batch


def _with_depth(values: np.ndarray, dtype: str, white: int) -> np.ndarray:
    if values.dtype == dtype:
        return values
    return np.rint(values * (white / np.iinfo(values.dtype).max))


def build_stack(decoders: Iterable[Decoder], count: int, recipe: PixelRules, content: Any = None) -> Stack:
    """Decodes and fits the pictures, unless the cache has them.

    `content` identifies what the decoders read. Without it nothing is cached, and the file lasts as long as
    the stack.
    """
    if content is None:
        folder = Path(tempfile.mkdtemp(prefix="morf-jax-"))
        stack = Stack(folder, recipe, [])
        weakref.finalize(stack, shutil.rmtree, folder, ignore_errors=True)
        stack.pictures.extend(_write(folder, decoders, count, recipe))
        return stack
    folder = cache_path("images", content, recipe)
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"):
        if not ((folder / "index.json").exists() and (folder / "pixels").exists()):
            remove_partial_files(folder)
            write_json(folder / "index.json", _write(folder, decoders, count, recipe))
    return Stack(folder, recipe, [Stored(*row) for row in json.loads((folder / "index.json").read_bytes())])


def _write(folder: Path, decoders: Iterable[Decoder], count: int, recipe: PixelRules) -> list[Stored]:
    pictures = []
    # Decoders warn of flaws in tags that are not read here; what they cannot decode, they raise.
    with (
        warnings.catch_warnings(action="ignore"),
        replacing(folder / "pixels") as partial,
        partial.open("wb") as file,
    ):
        for stored, pixels in progress_bar(
            _fitted(decoders, recipe), desc="Reading images", total=count, leave=False, delay=1
        ):
            pictures.append(stored._replace(offset=file.tell()))
            file.write(pixels)
    return pictures


def _fitted(decoders: Iterable[Decoder], recipe: PixelRules) -> Iterator[tuple[Stored, bytes]]:
    waiting = iter(decoders)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads:
        while chunk := list(islice(waiting, _CHUNK)):
            yield from threads.map(lambda decode: _fit(decode, recipe), chunk)


def _fit(decode: Decoder, recipe: PixelRules) -> tuple[Stored, bytes]:
    try:
        picture = fit_picture(decode(), recipe)
    except DamagedFile as error:
        return Stored(fault=error.cause), b""
    pixels = picture.tobytes()
    hashed = hashlib.sha256(pixels).hexdigest()[:32]
    return Stored(0, picture.dtype.name, picture.shape[2], int(picture.max()), hashed), pixels
