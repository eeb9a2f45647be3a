"""Makes many steps in one call of one program, with the state on the devices throughout."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np

from ordinal_jax.batch import Batch
from ordinal_jax.training.batches import Batches, Dealt
from ordinal_jax.training.compiling import effort, meanwhile, scan_first
from ordinal_jax.training.devices import AXIS, one_replica, replicate
from ordinal_jax.training.heap import release_free_memory
from ordinal_jax.training.hosts import from_first_host

_USUAL_SECONDS, _LONGEST_SECONDS = 1.0, 15.0
"""Of a call. The progress bar, and a user who interrupts, wait for its end."""
_FEW_STEPS = 32
"""So many outweigh the cost of a call on a CPU."""
_RELEASE_SECONDS = 5.0
"""Between releases of free memory, so that short epochs do not keep mapping the same pages."""


class StepRecord(NamedTuple):
    """What a step hands back to the loop.

    Attributes:
        metrics: scalars, "loss" among them. The history gets their means over steps and devices.
        rows: arrays with this device's rows first. `end_epoch` gets those of the whole epoch.
    """

    metrics: dict[str, jax.Array]
    rows: Any = None


Step = Callable[[Any, Batch, jax.Array], tuple[Any, StepRecord]]


class Stepper:
    """The number of steps in a call is data, so it follows the clock and changes no result."""

    def __init__(self, step: Step, batches: Batches, seed: int) -> None:
        self._batches, self._seed = batches, seed
        self._program: Any = _program(step)
        self._table = replicate(batches.table()) if batches.stay_on_device else None
        self._steps_a_call, self._released_at = 0, -math.inf

    def compile(self, state: Any, steps: int, also: Callable[[], None]) -> Future[None]:
        """For a training of about so many steps. `also` runs in another thread, beside the compiler."""
        dealt = next(self._batches.calls([self._batches.shuffled(0, 0)[:1]], 0, 0))
        state, values = replicate(state, copy=True), steps * self._batches.step_values
        if jax.process_count() == 1:  # only then does `pmap` take the compiler's options
            lowered = self._program.lower(state, self._table, dealt, np.zeros(3, np.uint32))
            started, self._program = meanwhile(also), lowered.compile(effort(values))
        else:
            started = meanwhile(also)
        jax.block_until_ready(self._call(state, dealt, 0, 0))
        return started

    def run(
        self, state: Any, order: np.ndarray, first: int, watch: Callable[[StepRecord], None]
    ) -> tuple[Any, StepRecord, float]:
        """The new state, on one device; all steps' records, `(steps, devices, ...)`; and the seconds.

        Args:
            state: it stays as it is.
            order: the positions of each step's rows.
            first: the number of steps before these.
            watch: gets the records of each call as it ends.
        """
        if time.monotonic() - self._released_at >= _RELEASE_SECONDS:
            release_free_memory()
            self._released_at = time.monotonic()
        start, state, records = time.perf_counter(), replicate(state, copy=True), []

        def collect(record: StepRecord, count: int) -> None:
            records.append(jax.tree.map(lambda array: array[:count], jax.device_get(record)))
            watch(records[-1])

        for some in (
            (order,) if self._steps_a_call else (order[:1], order[1:])
        ):  # the first step tells the pace
            size, running, began = self._steps_a_call or 1, None, time.perf_counter()
            parts = [some[start : start + size] for start in range(0, len(some), size)]
            for part, dealt in zip(parts, self._batches.calls(parts, self._seed, first), strict=True):
                state, record = self._call(state, dealt, first, len(part))
                if running:  # the devices already have their next call
                    collect(*running)
                running, first = (record, len(part)), first + len(part)
            if running:
                collect(*running)
                self._follow(len(some) / (time.perf_counter() - began))
        whole = jax.tree.map(lambda *parts: np.concatenate(parts), *records)
        return one_replica(state), whole, time.perf_counter() - start

    def _call(self, state: Any, dealt: Dealt, first: int, count: int) -> tuple[Any, StepRecord]:
        return self._program(state, self._table, dealt, np.array([self._seed, first, count], np.uint32))

    def _follow(self, rate: float) -> None:
        wanted = max(rate * _USUAL_SECONDS, min(_FEW_STEPS, rate * _LONGEST_SECONDS), 1)
        self._steps_a_call = from_first_host(min(int(wanted), self._batches.steps_a_call))


def _program(step: Step) -> Callable:
    def steps(state: Any, table: Batch | None, dealt: Dealt, numbers: jax.Array) -> tuple[Any, StepRecord]:
        seed, first, count = numbers

        def make_step(state: Any, item: tuple[Dealt, jax.Array]) -> tuple[Any, StepRecord]:
            (rows, real), number = item
            batch = rows if table is None else jax.tree.map(lambda array: array[rows], table)
            batch = batch._replace(weights=batch.weights * real)
            return step(state, batch, jax.random.fold_in(jax.random.key(seed), number))

        items = dealt, first + np.arange(len(dealt.real), dtype=np.uint32)
        state, records = scan_first(count.astype(int), make_step, state, items)
        return state, jax.lax.all_gather(records, AXIS, axis=1)

    return jax.pmap(steps, AXIS, in_axes=(None, None, 1, None), out_axes=None, donate_argnums=0)
