"""Keeps each split in the cache, so that a second run starts without scikit-learn."""

from importlib.metadata import version

import numpy as np

from ordinal_jax.cache import cache_path
from ordinal_jax.dataset import Dataset
from ordinal_jax.files import replacing
from ordinal_jax.options import SplitOptions
from ordinal_jax.splits import Split, make_split


def cached_split(dataset: Dataset, options: SplitOptions) -> Split:
    rows = dataset.labels, dataset.groups, dataset.parts
    path = cache_path("splits", version("scikit-learn"), options, *rows).with_suffix(".npz")
    if not path.exists():
        split = make_split(dataset, options)
        with replacing(path) as partial:
            np.savez_compressed(partial, *split)
    with np.load(path) as parts:
        return Split(*parts.values())
