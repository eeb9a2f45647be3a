"""Finds near-duplicate images and puts them in one group, so that no split parts them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from morf_jax.datasets.images.pixels import WHITE, PixelRules
from morf_jax.datasets.images.stack import Stack
from ordinal_jax.data.dataset import Dataset

_SIDE = 32
_BLOCK = 512


def thumbnail_recipe(recipe: PixelRules) -> PixelRules:
    """It is the same for every size and fit, so those flags do not move the folds."""
    return replace(recipe, height=_SIDE, width=_SIDE, fit="stretch", grey=True)


def group_duplicates(dataset: Dataset, thumbnails: Stack, similarity: float) -> Dataset:
    """Merges the groups of similar images. `thumbnails` has one picture for each of the dataset's rows."""
    pairs = _similar_pairs(thumbnails.take(thumbnails.pictures, "uint16", 1, WHITE), similarity)
    twins = pd.DataFrame(
        {"id": dataset.ids, "set": _components(pairs, len(dataset)), "label": dataset.labels}
    )
    twins = twins[twins.duplicated("set", keep=False)].sort_values("set", kind="stable")
    if twins.empty:
        return replace(dataset, notes=(*dataset.notes, "No near-duplicate images were found."))
    names, codes = np.unique(dataset.groups, return_inverse=True)
    merged = _components(codes[pairs], len(names))
    first_name = names[np.unique(merged, return_index=True)[1]]
    note = (
        f"{len(twins):,} images are near-duplicates, in {twins['set'].nunique():,} sets, "
        f"{(twins.groupby('set')['label'].nunique() > 1).sum():,} of them across classes. "
        "Each set is one group, so a grouped split keeps it on one side."
    )
    listing = twins.assign(
        set=pd.factorize(twins["set"])[0] + 1, label=np.array(dataset.classes)[twins["label"]]
    )
    return replace(
        dataset,
        groups=first_name[merged[codes]],
        notes=(*dataset.notes, note),
        listings={**dataset.listings, "duplicates": listing.reset_index(drop=True)},
    )


def _similar_pairs(thumbnails: np.ndarray, similarity: float) -> np.ndarray:
    """`(pairs, 2)`. Each row's mean is removed first, since all ultrasound fades alike with depth."""
    vectors = (thumbnails - thumbnails.mean(2, keepdims=True)).reshape(len(thumbnails), -1)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return np.concatenate(
        [
            np.argwhere(vectors[start : start + _BLOCK] @ vectors[start:].T >= similarity - 1e-9) + start
            for start in range(0, len(vectors), _BLOCK)
        ]
    )


def _components(pairs: np.ndarray, count: int) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph  # slow to import, and only this search needs it

    return csgraph.connected_components(
        coo_array((np.ones(len(pairs)), pairs.T), (count, count)), directed=False
    )[1]
