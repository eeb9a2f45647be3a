"""Runs a method's `apply` over a dataset's rows, a bounded batch at a time."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.method import Outputs
from ordinal_jax.training.scores import summary_metrics

Result = TypeVar("Result")

_BATCH_VALUES = 2**20
_BATCH_ROWS = 4096
_FEW_ROWS = 32


def rows_per_batch(dataset: Dataset) -> int:
    """At most a 32nd of a large dataset, so that padding adds little to its validation rows."""
    values = sum(leaf.size for leaf in jax.tree.leaves(dataset.take(np.zeros(1, int))))
    most = min(len(dataset), max(_FEW_ROWS, len(dataset) // 32), _BATCH_ROWS)
    return int(np.clip(_BATCH_VALUES // max(values, 1), 1, most))


@functools.lru_cache(maxsize=1)
def compiled(method: Callable[[Any, Any, Any], Outputs], spec: Any) -> Callable[[Any, Any], Outputs]:
    """A method's jitted `apply(arrays, inputs)`. Calibrating and then scoring a model compile it once."""
    return jax.jit(functools.partial(method, spec))


def apply_to_rows(
    apply: Callable[[Any, Any], Result], arrays: Any, dataset: Dataset, rows: np.ndarray
) -> Result:
    """The outputs of a jitted `apply(arrays, inputs)` for one or more rows, as NumPy arrays."""
    arrays = jax.device_put(arrays)
    return in_batches(lambda batch: apply(arrays, dataset.take(batch)), rows, rows_per_batch(dataset))


def in_batches(function: Callable[[np.ndarray], Result], rows: np.ndarray, size: int) -> Result:
    """Joins the results for `size` rows at a time. The last batch is padded, so one shape is compiled."""
    starts = range(0, len(rows), size)
    parts = [jax.device_get(function(np.resize(rows[start : start + size], size))) for start in starts]
    return jax.tree.map(lambda *pieces: np.concatenate(pieces)[: len(rows)], *parts)


def make_validate(
    apply: Callable[[Any, Any], Outputs],
    dataset: Dataset,
    rows: np.ndarray,
    shortcut: Callable[[Any], Dataset] | None = None,
) -> Callable[[Any], dict] | None:
    """The loop's `validate` for a pure `apply(arrays, inputs)`; None if there are no rows.

    `shortcut` maps the arrays to the dataset that the inputs are taken from.
    """
    if not len(rows):
        return None
    jitted = jax.jit(apply)

    def validate(arrays: Any) -> dict[str, float]:
        outputs = apply_to_rows(jitted, arrays, shortcut(arrays) if shortcut else dataset, rows)
        labels, weights = dataset.labels[rows], dataset.row_weights(rows)
        return summary_metrics(labels, outputs.prediction, outputs.probabilities, weights)

    return validate
