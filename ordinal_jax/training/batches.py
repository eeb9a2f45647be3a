"""Deals an epoch's rows into steps, and each step's rows to the devices."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from ordinal_jax.batch import Batch
from ordinal_jax.errors import InputError
from ordinal_jax.training.devices import check_batch_size, spare_bytes

_STEPS_A_CALL = 512
_BYTES_A_CALL = 2**26
_CALLS_AHEAD = 2


class Dealt(NamedTuple):
    """Arrays with the leading axes `(steps_a_call, devices, rows)`.

    Attributes:
        rows: a `Batch` or, if the rows stay on the device, their positions.
        real: False for the padding.
    """

    rows: Any
    real: Any


@dataclass(frozen=True)
class Batches:
    """The training rows. If they fit, they are read once and stay on the devices.

    Attributes:
        take: maps positions in `0..rows-1` to a `Batch` of NumPy arrays, the same each time.
        drop_last: drop a short last batch, as batch norm needs. Otherwise rows of weight zero pad it.
        redraw: for rows that differ from step to step. It is called in place of `take`, with this host's
            positions, and a generator that is the same on all hosts.
    """

    take: Callable[[np.ndarray], Batch]
    rows: int
    batch_size: int
    drop_last: bool = False
    redraw: Callable[[np.ndarray, np.random.Generator], Batch] | None = None

    def __post_init__(self) -> None:
        check_batch_size(self.batch_size)
        if not self.steps:
            raise InputError(
                f"The {self.rows} training rows do not fill one batch. Lower `batch_size={self.batch_size}`."
            )

    @property
    def steps(self) -> int:
        return self.rows // self.batch_size if self.drop_last else -(-self.rows // self.batch_size)

    @property
    def step_values(self) -> int:
        return self.batch_size * sum(leaf.size for leaf in self._row)

    def shuffled(self, seed: int, epoch: int) -> np.ndarray:
        """One pass, as positions `(steps, batch_size)`. Those from `rows` on are padding."""
        order = np.random.default_rng([seed, epoch]).permutation(self.rows)
        places = np.arange(self.steps * self.batch_size).reshape(self.steps, -1)
        return order[places % self.rows] + self.rows * (places >= self.rows)

    @cached_property
    def stay_on_device(self) -> bool:
        return not self.redraw and self._table_rows * self._row_bytes <= spare_bytes()

    @property
    def steps_a_call(self) -> int:
        """The most. A call may make fewer, without compiling again."""
        fitting = _BYTES_A_CALL // (self.batch_size * (8 if self.stay_on_device else self._row_bytes))
        return int(np.clip(fitting, 1, _STEPS_A_CALL))

    def table(self) -> Batch:
        """All the rows, padded to a power of two so that folds share one program."""
        return zero_padded(_weighted(self.take(np.arange(self.rows))), self._table_rows)

    def calls(self, parts: Sequence[np.ndarray], seed: int, first: int) -> Iterator[Dealt]:
        """This host's share of some steps at a time. Another thread reads them while the caller works.

        Args:
            parts: runs of steps, as `shuffled` gives them. The very first is the run's step number `first`.
        """
        here = [device.process_index == jax.process_index() for device in jax.devices()]

        def rows_of(positions: np.ndarray, number: int) -> Batch:
            random = np.random.default_rng([seed, number, 2])
            return _weighted(self.redraw(positions, random) if self.redraw else self.take(positions))

        def read(part: np.ndarray, number: int) -> Dealt:
            padding, positions = np.divmod(part.reshape(len(part), len(here), -1)[:, here], self.rows)
            rows = positions.astype(np.int32)
            if not self.stay_on_device:
                steps = [rows_of(some.ravel(), step) for step, some in enumerate(positions, number)]
                rows = jax.tree.map(
                    lambda *each: np.stack(each).reshape(positions.shape + each[0].shape[1:]), *steps
                )
            return zero_padded(Dealt(rows, padding == 0), self.steps_a_call)

        ahead: deque[Future[Dealt]] = deque()
        with ThreadPoolExecutor(1) as reader:
            for part in parts:
                ahead.append(reader.submit(read, part, first))
                first += len(part)
                if len(ahead) > _CALLS_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    @property
    def _table_rows(self) -> int:
        return 1 << (self.rows - 1).bit_length()

    @property
    def _row_bytes(self) -> int:
        return sum(leaf.nbytes for leaf in self._row)

    @cached_property
    def _row(self) -> list[np.ndarray]:
        return jax.tree.leaves(self.take(np.zeros(1, int)))


def _weighted(batch: Batch) -> Batch:
    weights = np.ones(len(batch.labels)) if batch.weights is None else batch.weights
    return batch._replace(weights=np.asarray(weights, jax.dtypes.canonicalize_dtype(float)))


def zero_padded(tree: Any, length: int) -> Any:
    """Along the first axis."""

    def pad(array: np.ndarray) -> np.ndarray:
        whole = np.zeros((length, *array.shape[1:]), array.dtype)
        whole[: len(array)] = array
        return whole

    return jax.tree.map(pad, tree)
