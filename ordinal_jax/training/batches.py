"""Deals an epoch's rows into steps, and each step's rows to the devices."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np

from ordinal_jax.batch import Batch
from ordinal_jax.errors import InputError
from ordinal_jax.training.devices import check_batch_size

_CALLS_AHEAD = 3


@dataclass(frozen=True)
class Batches:
    """The training rows.

    Attributes:
        take: maps positions in `0..rows-1` to a `Batch` of NumPy arrays.
        drop_last: drop a short last batch, as batch norm needs. Otherwise rows of weight zero pad it.
        steps_per_call: steps that one call scans over. Tiny steps need many, to outweigh the call.
    """

    take: Callable[[np.ndarray], Batch]
    rows: int
    batch_size: int
    drop_last: bool = False
    steps_per_call: int = 1

    def __post_init__(self) -> None:
        check_batch_size(self.batch_size)
        if not self.steps:
            raise InputError(
                f"The {self.rows} training rows do not fill one batch. Lower `batch_size={self.batch_size}`."
            )

    @property
    def steps(self) -> int:
        return self.rows // self.batch_size if self.drop_last else -(-self.rows // self.batch_size)

    def epoch(self, seed: int, epoch: int) -> Iterator[Batch]:
        """This host's share of the batches, in arrays with the leading axes `(steps, devices, rows)`.

        Another thread reads the next few while the caller works on one.
        """
        order = np.random.default_rng([seed, epoch]).permutation(self.rows)
        places = np.arange(self.steps * self.batch_size).reshape(self.steps, jax.device_count(), -1)
        places = places[:, [device.process_index == jax.process_index() for device in jax.devices()]]
        layout = (-1, *places.shape[1:])

        def read(start: int) -> Batch:
            chosen = places[start : start + self.steps_per_call].ravel()
            batch = self.take(order[chosen % self.rows])
            weights = (chosen < self.rows) * (1 if batch.weights is None else batch.weights)
            batch = batch._replace(weights=weights.astype(jax.dtypes.canonicalize_dtype(float)))
            return jax.tree.map(lambda array: array.reshape(layout + array.shape[1:]), batch)

        ahead: deque[Future[Batch]] = deque()
        with ThreadPoolExecutor(1) as reader:
            for start in range(0, self.steps, self.steps_per_call):
                ahead.append(reader.submit(read, start))
                if len(ahead) > _CALLS_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
