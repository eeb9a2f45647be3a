"""The training rows as an image method meets them: in batches with their weights, and in samples."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from morf_jax.options import ImageOptions
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import with_image
from ordinal_jax.training.batches import Batches

SAMPLED_IMAGES = 256
"""So many are enough for a mean and a deviation."""


class Drawn(NamedTuple):
    """Some images of each case, `(cases, count, ...)`, or their features.

    Nothing is padded: a case with fewer images repeats them, and `copies` says how often each is there.
    `key` is for their augmentation, which treats every copy anew.
    """

    images: Any
    copies: Any
    key: Any = None


def even_sample(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]


def training_batches(inputs: Callable, dataset: Dataset, rows: np.ndarray, options: ImageOptions) -> Batches:
    labels, weights = training_targets(dataset, rows, options.balances_classes)

    def take(positions: np.ndarray) -> Batch:
        positions = positions % len(rows)
        return Batch(inputs(rows[positions]), labels[positions], weights[positions])

    return Batches(take, len(rows) * options.repeats, options.batch_size, drop_last=True)


def drawing(batches: Batches, dataset: Dataset, rows: np.ndarray, count: int) -> Batches:
    """The batches of these training `rows`, with a `Drawn` of `count` images for each case.

    A draw depends only on the seed, the step and the case.
    """
    assert dataset.cases
    images, members = dataset.cases.images, dataset.cases.members[rows]

    def draw(position: int, salt: int) -> tuple[Any, np.ndarray]:
        own = members[position % len(rows)]
        chosen = np.resize(np.random.default_rng([salt, position]).permutation(own), count)
        distinct, places, copies = np.unique(chosen, return_inverse=True, return_counts=True)
        found = jax.tree.map(lambda array: array[places], images.take(distinct))
        return found, copies[places].astype(np.float32)

    def redraw(positions: np.ndarray, random: np.random.Generator) -> Batch:
        batch, salt = batches.take(positions), int(random.integers(2**62))
        draws = (draw(position, salt) for position in positions.tolist())
        drawn = Drawn(*jax.tree.map(lambda *each: np.stack(each), *draws))
        return batch._replace(inputs=with_image(batch.inputs, drawn))

    return replace(batches, take=lambda positions: redraw(positions, np.random.default_rng(0)), redraw=redraw)


def training_targets(dataset: Dataset, rows: np.ndarray, balanced: bool) -> tuple[np.ndarray, np.ndarray]:
    """The `labels` and `weights` of a `Batch` of these rows. A row counts once, however many graded it.

    If `balanced`, every grade has the same total weight. Among several readers that raises the share of the
    one who gave a rare grade, as well as the weight of the row.
    """
    labels, weights = dataset.labels[rows], dataset.row_weights(rows)
    if dataset.readers is None or not dataset.readers.learned:
        if balanced:
            weights = weights / np.bincount(labels, weights)[labels]
            weights /= weights.mean()
        return labels, weights
    counts = dataset.readers[rows].counts(len(dataset.classes))
    shares = counts / counts.sum(1, keepdims=True)
    if not balanced:
        return shares, weights
    totals = weights @ shares
    shares /= np.where(totals > 0, totals, 1)
    weights = weights * shares.sum(1)
    return shares / shares.sum(1, keepdims=True), weights / weights.mean()
