"""Keeps crops in the cache as training reads them, uncompressed and planes last, so they open at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from morf_jax.datasets.lidc.crops import Crops, from_arrays, to_arrays
from ordinal_jax.cache import cache_path
from ordinal_jax.files import replacing


def cached_crops(key: Any, make: Callable[[], Crops]) -> Crops:
    """What `make` gives, which `key` identifies. The volume is a read-only map of the cache's file."""
    folder = cache_path("lidc-unpacked", key)
    voxels, rest = folder / "voxels.npy", folder / "rest.npz"
    if not (voxels.exists() and rest.exists()):
        arrays = to_arrays(make())
        with replacing(voxels) as partial:
            np.save(partial, np.ascontiguousarray(arrays.pop("volume").transpose(0, 2, 3, 1)))
        with replacing(rest) as partial:
            np.savez(partial, **arrays)
    with np.load(rest) as stored:
        return from_arrays({**stored, "volume": np.asarray(np.load(voxels, "r")).transpose(0, 3, 1, 2)})
