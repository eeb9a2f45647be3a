"""Training that ends on time: the number of epochs is fixed, and the clock sets the steps of each.

The rate follows the share of the epochs that is done, so its course is whole whatever the machine's pace.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from ordinal_jax.training.batches import Batches
from ordinal_jax.training.hosts import from_first_host

EPOCH = 1000
"""The length of an epoch on the scale of a paced schedule."""
LEAST_STEPS = 40
MOST_STEPS, MOST_PASSES = 3000, 40
"""Training stops growing once it has reached both of these."""
_TIMED_SECONDS = 1.0


class Clock(NamedTuple):
    """A command's place in its time, in seconds of `time.monotonic`.

    Attributes:
        fits: the models that the whole run trains, which share its time.
        fits_here: those that were left when this command began. It has their shares only.
        fits_left: with the current one, which began at `fit_began`.
    """

    began: float
    fit_began: float
    fits: int = 1
    fits_here: int = 1
    fits_left: int = 1

    def end_of_fit(self, seconds: float, closing: float) -> float:
        """When the current fit must end, if the run has `seconds` and needs `closing` after its last fit."""
        last = self.began + seconds * self.fits_here / self.fits - closing
        return self.fit_began + (last - self.fit_began) / self.fits_left


_clock: ContextVar[Clock | None] = ContextVar("clock", default=None)


def current_clock() -> Clock:
    return _clock.get() or Clock(time.monotonic(), time.monotonic())


@contextmanager
def timed(began: float, **place: int) -> Iterator[None]:
    """A fit begins now, in a command that `began` earlier. `place` gives the counts of `Clock`."""
    token = _clock.set(Clock(began, time.monotonic(), **place))
    try:
        yield
    finally:
        _clock.reset(token)


class Place(NamedTuple):
    """The state of `scale_by_place`: where the epoch starts, a step's length, and the steps made in it."""

    start: Any
    stride: Any
    made: Any


def scale_by_place(schedule: optax.Schedule) -> optax.GradientTransformation:
    """Multiplies by minus the rate. The epoch's length is data, so a new one compiles nothing."""

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Place]:
        rate = schedule(state.start + state.made * state.stride)
        return optax.tree.scale(-rate, updates), state._replace(made=state.made + 1)

    return optax.GradientTransformation(lambda _: _place(1, 1), update)


def placed(state: Any, epoch: int, steps: int) -> Any:
    """A learner's state at the start of an epoch of so many steps."""

    def is_place(node: Any) -> bool:
        return isinstance(node, Place)

    return jax.tree.map(
        lambda node: _place(epoch, steps) if is_place(node) else node, state, is_leaf=is_place
    )


def _place(epoch: int, steps: int) -> Place:
    return Place(np.float32((epoch - 1) * EPOCH), np.float32(EPOCH / steps), np.int32(0))


def most_steps(batches: Batches) -> int:
    return max(MOST_STEPS, MOST_PASSES * batches.steps)


def stretch(batches: Batches, seed: int, epoch: int, first: int, steps: int) -> np.ndarray:
    """The positions of `steps` steps from step `first` of endless shuffled passes, so no row is favoured."""
    passes, offsets = np.divmod(
        np.arange(first * batches.batch_size, (first + steps) * batches.batch_size), batches.rows
    )
    numbers = range(passes[0], passes[-1] + 1)
    orders = np.stack(
        [np.random.default_rng([seed, number, 1]).permutation(batches.rows) for number in numbers]
    )
    chosen = orders[passes - passes[0], offsets]
    return chosen[np.random.default_rng([seed, epoch]).permutation(len(chosen))].reshape(steps, -1)


@dataclass
class Pacer:
    """Shares the time until `deadline` evenly among the epochs that are left.

    A resumed run keeps the length of its last epoch, so that every resumption ends with the same model.
    """

    deadline: float
    epochs: int
    most_steps: int
    _last_asked: float | None = None

    def next_steps(self, history: Sequence[dict[str, float]], time_steps: Callable[[int], float]) -> int:
        """`time_steps` gives the seconds that so many steps take, and discards them. All hosts call this."""
        if history and self._last_asked is None:
            return int(history[-1]["steps"])
        if history and self._last_asked is not None:
            pace = history[-1]["train_seconds"] / history[-1]["steps"]
            between = time.monotonic() - self._last_asked - history[-1]["train_seconds"]
        else:
            time_steps(1)  # compiles
            count, between = 3, 0.0
            while (seconds := from_first_host(time_steps(count))) < _TIMED_SECONDS and count < LEAST_STEPS:
                count *= 4
            pace = seconds / count
        self._last_asked, left = time.monotonic(), self.epochs - len(history)
        done = sum(row["steps"] for row in history)
        fitting = (self.deadline - self._last_asked - left * between) / pace
        wanted = np.clip(done + fitting, LEAST_STEPS, self.most_steps) - done
        return int(from_first_host(max(1, round(float(wanted) / left))))
