"""Keeps crops in the cache as training reads them, uncompressed and planes last, so they open at once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from morf_jax.datasets.lidc.crops import Crops, from_arrays, to_arrays
from ordinal_jax.cache import cache_path, if_sound, writable
from ordinal_jax.files import replacing

_VOXELS, _REST = "voxels.npy", "rest.npz"


def cached_crops(key: Any, make: Callable[[], Crops]) -> Crops:
    """What `make` gives, which `key` identifies. The volume is a read-only map of the cache's file."""
    folder = cache_path("lidc-unpacked", key)
    if (crops := if_sound(_open, folder)) is not None:
        return crops
    writable(folder)
    arrays = to_arrays(make())
    with replacing(folder / _VOXELS) as partial:
        np.save(partial, np.ascontiguousarray(arrays.pop("volume").transpose(0, 2, 3, 1)))
    with replacing(folder / _REST) as partial:
        np.savez(partial, **arrays)
    return _open(folder)


def _open(folder: Path) -> Crops:
    volume = np.asarray(np.load(folder / _VOXELS, "r")).transpose(0, 3, 1, 2)
    with (folder / _REST).open("rb") as file, np.load(file) as stored:
        return from_arrays({**stored, "volume": volume})
