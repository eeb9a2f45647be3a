"""The largest files that are read, and one error for a file that cannot be, so that a caller may skip it.

Each limit is checked on a file's size or header, before any decoding.
"""

import math
import os
import zipfile
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ordinal_jax.errors import InputError
from ordinal_jax.notes import shortened

MAX_FILE_BYTES = 2**31
MAX_XML_BYTES = 2**25
MAX_CROPS_BYTES = 2**32
MAX_NPZ_BYTES = 2**34
MAX_PIXELS = 80_000_000
MAX_SLIDE_PIXELS = 2**36
MAX_TILES = 2**20
MAX_VOXELS = 2**30
MAX_SIDE = 2**13

# Scans shrink to a half or a tenth, and blank voxels to a thousandth. Small ones do no harm either way.
_MAX_SWELLING, _HARMLESS_BYTES = 200, 2**28


class DamagedFile(InputError):
    """`cause` goes on from the file's name."""

    def __init__(self, name: Path | str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"{self.name} {self.cause}. Replace or remove it."


@contextmanager
def decoding(name: Path | str, expected: str) -> Iterator[None]:
    """Pillow, pydicom and nibabel raise errors of almost any type on a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        detail = shortened(" ".join(str(error).replace(str(name), "it").split()), 200).rstrip(".")
        raise DamagedFile(name, f"cannot be read as {expected} ({detail or 'it ends too early'})") from error


def absence(path: Path) -> str:
    """Why there is no file to read."""
    if os.path.exists(path):  # noqa: PTH110 (pathlib's raises in a folder that may not be entered)
        return "is no file"
    return "is a link to nothing" if os.path.lexists(path) else "does not exist"


def check_limit(
    name: Path | str, amount: int, limit: int, unit: str, remedy: str = "Shrink or remove it."
) -> None:
    if amount > limit:
        raise InputError(f"{name} has {amount:,} {unit}, and the limit is {limit:,}. {remedy}")


def check_swelling(name: Path | str, needed: int, swelling: float) -> None:
    """Refuses a small file that would fill the memory. Its values need `needed` bytes there."""
    if needed > _HARMLESS_BYTES and swelling > _MAX_SWELLING:
        raise DamagedFile(
            name,
            f"would unpack to {swelling:,.0f} times its size, and the limit is {_MAX_SWELLING}: it is cut "
            "short, or nearly blank. If it is sound, it can be read once it is saved uncompressed",
        )


def load_npz(path: Path, keys: Container[str] | None, limit: int) -> dict[str, np.ndarray]:
    """The arrays of these names, or all. NumPy alone would trust each array's header."""
    with zipfile.ZipFile(path) as archive:
        entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        entries = {key: entry for key, entry in entries.items() if keys is None or key in keys}
        unpacked = sum(entry.file_size for entry in entries.values())
        check_limit(path, unpacked, limit, "bytes unpacked")
        check_swelling(path, unpacked, unpacked / path.stat().st_size)
        arrays = {}
        for key, entry in entries.items():
            with archive.open(entry) as file:
                short = np.lib.format.read_magic(file) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
                shape, _, dtype = header(file)
                if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size and not dtype.hasobject:
                    raise DamagedFile(path, f"is cut short: its array {key} should have the shape {shape}")
                file.seek(0)
                arrays[key] = np.lib.format.read_array(file)
    return arrays
