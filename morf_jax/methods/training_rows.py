"""The training rows as an image method meets them: in batches with their weights, and in samples."""

from collections.abc import Callable

import numpy as np

from morf_jax.options import ImageOptions
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.training.batches import Batches

SAMPLED_IMAGES = 256
"""So many are enough for a mean and a deviation."""


def even_sample(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]


def training_batches(inputs: Callable, dataset: Dataset, rows: np.ndarray, options: ImageOptions) -> Batches:
    labels, weights = training_targets(dataset, rows, options.balances_classes)

    def take(positions: np.ndarray) -> Batch:
        positions = positions % len(rows)
        return Batch(inputs(rows[positions]), labels[positions], weights[positions])

    return Batches(take, len(rows) * options.repeats, options.batch_size, drop_last=True)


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
