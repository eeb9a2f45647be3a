"""What the training rows teach: each row's grade, or its readers' shares, and its weight in the loss."""

import numpy as np

from ordinal_jax.data.dataset import Dataset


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
