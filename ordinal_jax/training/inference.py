"""Runs a method's `apply` over a dataset's rows, a bounded batch at a time."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.method import Outputs
from ordinal_jax.training.batches import zero_padded
from ordinal_jax.training.compiling import scan_first
from ordinal_jax.training.scores import summary_metrics

Result = TypeVar("Result")

_LEAST_VALUES, _BATCH_VALUES, _CALL_VALUES = 2**14, 2**20, 2**24
_ACCELERATOR_ROOM = 8
_SIZES = np.array([1, 8, 32, 128, 512, 2048])
_FEW_ROWS = 32
_BATCHES_A_CALL = 16


def rows_per_batch(dataset: Dataset) -> int:
    """One of a few sizes, since each is compiled. Padding adds little to a tenth of a large dataset."""
    return _batch_shape(dataset)[1]


def _batch_shape(dataset: Dataset) -> tuple[int, int]:
    """The batches in a call, and the rows in a batch."""
    values = max(1, sum(leaf.size for leaf in jax.tree.leaves(dataset.take(np.zeros(1, int)))))
    enough = _SIZES[np.searchsorted(_SIZES, min(len(dataset), _FEW_ROWS))]
    size = _SIZES[max(enough, len(dataset) // 32, _LEAST_VALUES // values) >= _SIZES][-1]
    room = 1 if jax.default_backend() == "cpu" else _ACCELERATOR_ROOM
    fitting = 2 ** np.round(np.log2(room * _BATCH_VALUES / values))  # so that it divides into equal parts
    size = int(np.clip(fitting, 1, size))
    return int(np.clip(room * _CALL_VALUES // (size * values), 1, _BATCHES_A_CALL)), size


def apply_to_rows(
    apply: Callable[[Any, Any], Result], arrays: Any, dataset: Dataset, rows: np.ndarray
) -> Result:
    """The outputs of a pure `apply(arrays, inputs)` for one or more rows, as NumPy arrays.

    It is compiled once for each function, or for each `functools.partial` of one with equal arguments.
    """
    is_bound = isinstance(apply, functools.partial) and not apply.keywords
    program = _program(apply.func, *apply.args) if is_bound else _program(apply)  # type: ignore[attr-defined]
    most, size = _batch_shape(dataset)
    arrays = jax.device_put(arrays, jax.device_put(0).device)  # wherever they lay, it is one program

    def start(some: np.ndarray) -> Any:
        count = -(-len(some) // size)
        inputs = dataset.take(np.resize(some, count * size))
        batches = jax.tree.map(lambda array: array.reshape(count, size, *array.shape[1:]), inputs)
        return program(arrays, zero_padded(batches, most), count)

    parts: list[Any] = []
    for some in np.split(rows, range(most * size, len(rows), most * size)):
        parts.append(start(some))
        parts[-2:-1] = jax.device_get(parts[-2:-1])  # the device works while the next rows are read
    return jax.tree.map(
        lambda *each: np.concatenate([*itertools.chain(*each)])[: len(rows)], *jax.device_get(parts)
    )


@functools.lru_cache(maxsize=8)
def _program(function: Callable, *fixed: Any) -> Callable:
    def over_batches(arrays: Any, batches: Any, count: Any) -> Any:
        return scan_first(count, lambda _, batch: (None, function(*fixed, arrays, batch)), None, batches)[1]

    over_batches.__name__ = getattr(function, "__name__", "apply")  # for JAX's logs and its cache
    return jax.jit(over_batches)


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

    def validate(arrays: Any) -> dict[str, float]:
        outputs = apply_to_rows(apply, arrays, shortcut(arrays) if shortcut else dataset, rows)
        labels, weights = dataset.labels[rows], dataset.row_weights(rows)
        return summary_metrics(labels, outputs.prediction, outputs.probabilities, weights)

    return validate
