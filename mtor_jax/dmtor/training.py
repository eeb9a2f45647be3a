"""Trains the table networks on the one epoch loop."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mtor_jax.dmtor.network import DmtorNetwork, DmtorState, Step, gaps_for, make_dmtor_step, thresholds_from
from mtor_jax.options import DmtorOptions, DstorOptions, NetworkOptions
from mtor_jax.rmtor.link import fit_link, own_link, threshold_outputs
from mtor_jax.rows import Rows
from ordinal_jax.batch import Batch
from ordinal_jax.method import Outputs
from ordinal_jax.training.batches import Batches
from ordinal_jax.training.devices import AXIS
from ordinal_jax.training.inference import in_batches
from ordinal_jax.training.loop import Learner, StepRecord, Trained, train
from ordinal_jax.training.scores import summary_metrics

_ROWS_A_CALL = 2048
_LINK_ROWS_A_TASK = 4096


def make_optimizer(options: NetworkOptions) -> optax.GradientTransformation:
    def kernels(params: Any) -> Any:
        return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)

    return optax.chain(
        optax.scale_by_adam() if options.optimizer == "adam" else optax.identity(),
        optax.add_decayed_weights(options.weight_decay, kernels),
        optax.scale_by_learning_rate(options.learning_rate),
    )


def initial_params(network: Any, rows: Rows, seed: int) -> dict[str, Any]:
    return jax.jit(network.init)(jax.random.key(seed), rows.features[:1], rows.tasks[:1])["params"]


def prior_cuts(rows: Rows) -> np.ndarray:
    """Each task's log-odds of `y ≤ k`, where a network starts so that it need not learn them first."""
    counts = rows.class_counts() + 0.5
    below = counts.cumsum(1)[:, :-1]
    return np.log(below / (counts.sum(1, keepdims=True) - below)).astype(np.float32)


def in_chunks(function: Callable, arrays: Any, features: np.ndarray, tasks: np.ndarray) -> Any:
    """A jitted `function(arrays, features, tasks)` on any number of rows, in a few padded shapes."""
    size = min(_ROWS_A_CALL, 2 ** max(len(features) - 1, 63).bit_length())
    return in_batches(
        lambda rows: function(arrays, features[rows], tasks[rows]), np.arange(len(features)), size
    )


def train_network(
    params: dict[str, Any],
    make_step: Callable[[optax.GradientTransformation], Step],
    arrays: Callable[[Any], Any],
    outputs: Callable[[Any, Any, Any], Outputs],
    rows: Rows,
    validation: Rows | None,
    options: NetworkOptions,
    workdir: Path | None,
) -> Trained:
    """`arrays(params)` is the model to keep, and `outputs(arrays, features, tasks)` is its jitted answer."""
    optimizer = make_optimizer(options)
    step = make_step(optimizer)

    def loop_step(state: Any, batch: Batch, key: jax.Array) -> tuple[Any, StepRecord]:
        own, average, count = state
        own, loss = step(own, batch)
        # Early on the average is short, so that it does not cling to the random start.
        decay = jnp.minimum(options.averaging, count / (count + 9))
        return (own, optax.incremental_update(own.params, average, 1 - decay), count + 1), StepRecord(
            {"loss": loss}
        )

    def validate(kept: Any) -> dict[str, float]:
        assert validation is not None
        answer = in_chunks(outputs, kept, validation.features, validation.tasks)
        return summary_metrics(validation.labels, answer.prediction, answer.probabilities, validation.weights)

    def take(index: np.ndarray) -> Batch:
        return Batch(
            (rows.features.take(index, 0), rows.tasks[index]), rows.labels[index], rows.weights[index]
        )

    batches = Batches(take, len(rows), options.batch_size)
    learner = Learner(loop_step, lambda state: arrays(state[1]["params"]), validate if validation else None)
    variables = {"params": params}
    state = (DmtorState(variables, jax.jit(optimizer.init)(variables)), variables, np.float32(0))
    return train(learner, state, batches, options, workdir)


def train_dmtor(
    network: DmtorNetwork,
    rows: Rows,
    validation: Rows | None,
    options: DmtorOptions | DstorOptions,
    workdir: Path | None = None,
) -> Trained:
    """The kept arrays are `params`, `thresholds` and `link`, for `dmtor_outputs`."""
    sample = _link_sample(rows, options.seed) if options.loss != "all" else None

    def arrays(params: Any) -> dict[str, Any]:
        thresholds = np.asarray(jax.jit(thresholds_from)(params["gaps"]))
        if sample is None:
            return {"params": params, "thresholds": thresholds, "link": own_link(thresholds)}
        scores = in_chunks(partial(dmtor_scores, network), params, sample.features, sample.tasks)
        return {"params": params, "thresholds": thresholds, "link": fit_link(scores, sample)}

    params = initial_params(network, rows, options.seed) | {"gaps": jax.jit(gaps_for)(prior_cuts(rows))}
    loss = {"loss": options.loss, "rho": options.rho, "outer_thresholds": options.outer_thresholds}
    make_step = partial(make_dmtor_step, network, **loss, axis_name=AXIS)  # type: ignore[arg-type]
    outputs = partial(dmtor_outputs, network)
    return train_network(params, make_step, arrays, outputs, rows, validation, options, workdir)


@partial(jax.jit, static_argnums=0)
def dmtor_scores(network: DmtorNetwork, params: Any, features: jax.Array, tasks: jax.Array) -> Any:
    with jax.default_matmul_precision("highest"):  # a GPU would round to TF32
        return network.apply({"params": params}, features, tasks)[0]


@partial(jax.jit, static_argnums=0)
def dmtor_outputs(network: DmtorNetwork, arrays: Any, features: jax.Array, tasks: jax.Array) -> Outputs:
    scores = dmtor_scores(network, arrays["params"], features, tasks)
    return threshold_outputs(scores, tasks, arrays["thresholds"], arrays["link"])


def _link_sample(rows: Rows, seed: int) -> Rows:
    """Enough of each task's rows to fit the link, which validation needs after every epoch."""
    chance = _LINK_ROWS_A_TASK / np.bincount(rows.tasks)[rows.tasks]
    return rows[np.random.default_rng(seed).random(len(rows)) < chance]
