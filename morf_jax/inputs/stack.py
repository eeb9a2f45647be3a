"""Decoded cases in one file on disk, of which `take` reads only the rows that it is asked for.

The file is read, not mapped, so no page of it counts towards the process's memory. Each case is stored with
the depth and the channels that it needs, and is widened as it is taken.
"""

import hashlib
import json
import math
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import filelock
import numpy as np

from morf_jax.inputs.geometry import CentreOutside
from morf_jax.inputs.limits import DamagedFile
from morf_jax.inputs.pixels import Picture, widened
from morf_jax.inputs.twins import THUMBNAILS, thumbnail
from ordinal_jax.cache import cache_path, if_sound, writable
from ordinal_jax.errors import InputError
from ordinal_jax.files import cache_folder, remove_partial_files, replacing, write_json
from ordinal_jax.progress import progress_bar

READERS_VERSION = 4
"""Part of the cache's keys. Raise it when any file comes to be read differently."""

_MAX_THREADS = 8
_CHUNK = 64
_IN_MEMORY_BYTES = 2**26

Decoder = Callable[[], Picture]


class Layout(NamedTuple):
    """Each picture is brought to the `size` of two axes or three by `fit`. Its thumbnail is made before."""

    size: tuple[int, ...]
    fit: Callable[[Picture], np.ndarray]
    thumbnails: bool


class Stored(NamedTuple):
    """Where one picture lies in the file, or its `fault` if it could not be decoded. See `Picture` too."""

    offset: int = 0
    length: int = 0
    dtype: str = ""
    channels: int = 0
    brightest: int = 0
    digest: str = ""
    fault: str = ""
    scale: str = ""
    remark: str = ""
    patient: str = ""
    series: str = ""
    tiles: Sequence | None = None


@dataclass(frozen=True)
class Stack:
    """`key` names a stack that stays in the cache."""

    file: IO[bytes]
    size: tuple[int, ...]
    pictures: list[Stored]
    key: str | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        weakref.finalize(self, self.file.close)

    def take(self, pictures: Sequence[Stored], dtype: str, channels: int, white: int) -> np.ndarray:
        """`white` is what an 8-bit picture's 255 becomes. A picture with a fault is black."""
        batch = np.empty((len(pictures), *self.size, channels), dtype)
        for row, stored in zip(batch, pictures, strict=True):
            if stored.fault:
                row[:] = 0
                continue
            values = self._read(stored.offset, (*self.size, stored.channels), stored.dtype)
            row[:] = widened(values, dtype, white)
        return batch

    def thumbnails(self, pictures: Sequence[Stored]) -> np.ndarray:
        shape = THUMBNAILS[len(self.size)]
        ends = (stored.offset + stored.length for stored in pictures)
        return np.stack([self._read(end - math.prod(shape), shape, "uint8") for end in ends])

    def _read(self, offset: int, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        with self._lock:
            self.file.seek(offset)
            content = self.file.read(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(content, dtype).reshape(shape)


def in_own_row(name: str, decode: Decoder) -> Picture:
    """Whatever is wrong with the case `name` becomes its fault, and so costs only its own row."""
    try:
        return decode()
    except CentreOutside:  # the coordinates are misread, those of the other rows too
        raise
    except InputError as error:
        text = f"{error.name} {error.cause}" if isinstance(error, DamagedFile) else str(error).rstrip(".")
        own = text.startswith(f"{name} ")
        raise DamagedFile(
            name, text.removeprefix(f"{name} ") if own else f"cannot be used: {text}"
        ) from error


def training_stack(decoders: Iterable[Decoder], count: int, layout: Layout, content: Any) -> Stack:
    """Decodes the cases, unless the cache has them. `content` identifies files and rules, or is None."""
    if content is None:
        return passing_stack(decoders, count, layout, writable(cache_folder()))
    folder = cache_path("pictures", READERS_VERSION, content)
    if (stack := if_sound(_open, folder, layout)) is not None:
        return stack
    with filelock.FileLock(writable(folder) / "lock"):
        if (stack := if_sound(_open, folder, layout)) is not None:  # another process has just made it
            return stack
        remove_partial_files(folder)
        with replacing(folder / "pixels") as partial, partial.open("wb") as file:
            pictures = _write(file, decoders, count, layout)
        write_json(folder / "index.json", pictures)
        return _open(folder, layout)


def passing_stack(
    decoders: Iterable[Decoder], count: int, layout: Layout, folder: Path | None = None
) -> Stack:
    """A stack that leaves nothing behind. A large one lies in a nameless file, in `folder` if given."""
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder) if folder else None)  # noqa: SIM115
    stack = Stack(file, layout.size, [])
    stack.pictures.extend(_write(stack.file, decoders, count, layout))
    return stack


def _open(folder: Path, layout: Layout) -> Stack:
    pictures = [Stored(*row) for row in json.loads((folder / "index.json").read_bytes())]
    if (folder / "pixels").stat().st_size != sum(stored.length for stored in pictures):
        raise EOFError("The pixels are cut short.")
    return Stack((folder / "pixels").open("rb"), layout.size, pictures, folder.name)


def _write(file: IO[bytes], decoders: Iterable[Decoder], count: int, layout: Layout) -> list[Stored]:
    pictures = []
    for stored, content in progress_bar(
        _fitted(decoders, layout), desc="Reading images", total=count, leave=False, delay=1
    ):
        pictures.append(stored._replace(offset=file.tell(), length=len(content)))
        file.write(content)
    return pictures


def _fitted(decoders: Iterable[Decoder], layout: Layout) -> Iterator[tuple[Stored, bytes]]:
    waiting = iter(decoders)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads:
        while chunk := list(islice(waiting, _CHUNK)):
            yield from threads.map(lambda decode: _fit(decode, layout), chunk)


def _fit(decode: Decoder, layout: Layout) -> tuple[Stored, bytes]:
    try:
        with np.errstate(all="ignore"):  # NaN and infinite values get a remark
            picture = decode()
    except DamagedFile as error:
        return Stored(fault=error.cause), b""
    fitted = layout.fit(picture)
    content = fitted.tobytes()
    stored = Stored(
        dtype=fitted.dtype.name,
        channels=fitted.shape[-1],
        brightest=int(fitted.max()),
        digest=hashlib.sha256(content).hexdigest()[:32],
        scale=picture.scale,
        remark=picture.remark,
        patient=picture.patient,
        series=picture.series,
    )
    if tiles := picture.tiles:
        stored = stored._replace(brightest=tiles.brightest, digest=tiles.digest, tiles=tiles)
    return stored, content + thumbnail(picture.pixels).tobytes() if layout.thumbnails else content
