"""Each task's own leaves. The network trains under the common ones, and these are refitted every epoch."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.forest import Forest
from morf_jax.step import TrainState
from ordinal_jax.batch import Batch
from ordinal_jax.training.loop import Learner, StepRecord

BORROWED_ROWS = 50
"""In a task's leaf, the common leaf weighs as much as this many of the task's own rows."""


class TaskState(NamedTuple):
    """`departures` are each task's leaves less the common ones, `(tasks, T, S + 1, C)`."""

    common: TrainState
    departures: np.ndarray


def with_task_leaves(
    learner: Learner, state: TrainState, num_tasks: int, refit: Callable[..., Forest]
) -> tuple[Learner, TaskState]:
    """`learner` records the routing, labels and weights, and `refit` fits a forest's leaves to such rows."""

    def step(state: TaskState, batch: Batch, key: jax.Array) -> tuple[TaskState, StepRecord]:
        common, record = learner.step(state.common, batch, key)
        return state._replace(common=common), record._replace(rows=(record.rows, batch.inputs["task"]))

    def end_epoch(state: TaskState, recorded: tuple[Any, np.ndarray]) -> TaskState:
        rows, tasks = recorded
        common = learner.end_epoch(state.common, rows) if learner.end_epoch else state.common
        return TaskState(
            common, leaf_departures(jax.device_get(common.forest), rows, tasks, num_tasks, refit)
        )

    def arrays(state: TaskState) -> dict[str, Any]:
        return learner.arrays(state.common) | {"task_leaves": state.departures}

    leaves = state.forest.leaves
    start = TaskState(state, np.zeros((num_tasks, *leaves.shape), leaves.dtype))
    return Learner(step, arrays, end_epoch=end_epoch), start


def leaf_departures(
    forest: Forest,
    rows: tuple[Any, Any, Any],
    tasks: np.ndarray,
    num_tasks: int,
    refit: Callable[..., Forest],
) -> np.ndarray:
    """A task's leaf lies between its own fit and the common leaf, by how many of its rows reach that leaf."""
    departures = np.zeros((num_tasks, *forest.leaves.shape), forest.leaves.dtype)
    for task in np.unique(tasks):
        routing, labels, weights = (values[tasks == task] for values in rows)
        reached = np.tensordot(weights, routing, 1)[..., None]
        own = np.asarray(refit(forest, *padded(routing, labels, weights)).leaves)
        departures[task] = (own - forest.leaves) * reached / (reached + BORROWED_ROWS)
    return departures


def padded(routing: Any, labels: Any, weights: Any) -> tuple[Any, Any, Any]:
    """To a power of four, with rows of weight zero, so that few lengths are compiled."""
    places = np.arange(4 ** math.ceil(math.log(len(labels), 4)))
    rows = places % len(labels)
    return routing[rows], labels[rows], np.where(places == rows, weights[rows], 0)


def row_leaves(forest: Forest, departures: jax.Array, indicators: jax.Array) -> Forest:
    """The forest with each row's own leaves on a first axis. A row of no task has the common ones."""
    return forest._replace(leaves=forest.leaves + jnp.tensordot(indicators, departures, 1))
