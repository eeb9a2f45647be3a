"""The baselines: the same backbones under one of the heads."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from morf_jax.heads.head import Head, make_head
from morf_jax.methods.joined import graded, make_recipe
from morf_jax.methods.stored_network import NetworkSpec
from morf_jax.options import ImageOptions
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.training.devices import AXIS, device_mean
from ordinal_jax.training.loop import Learner, StepRecord
from ordinal_jax.training.regression import grade_ranks


@dataclass(frozen=True, kw_only=True)
class Spec(NetworkSpec):
    head: str
    num_classes: int


class _State(NamedTuple):
    trained: dict[str, Any]
    batch_stats: Any
    opt_state: optax.OptState


def apply(spec: Spec, arrays: dict[str, Any], inputs: Any) -> Outputs:
    params = arrays.get("head", {})  # storage keeps no empty dict

    def grade(outputs: jax.Array, tasks: jax.Array | None) -> Outputs:
        head = make_head(spec.head, spec.num_classes)
        head = head if tasks is None else _with_task_params(head)
        return Outputs(head.probabilities(params, outputs), head.predict(params, outputs))

    return graded(spec, arrays, inputs, grade)


def _with_task_params(head: Head) -> Head:
    """It takes further outputs, which are added to its own parameters, such as its thresholds, row by row."""

    def by_row(function: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
        def one(params: Any, outputs: jax.Array, *rest: jax.Array) -> jax.Array:
            common, unravel = ravel_pytree(params)
            own = unravel(common + outputs[head.num_outputs :])
            return function(own, outputs[None, : head.num_outputs], *(value[None] for value in rest))[0]

        return lambda params, *rows: jax.vmap(lambda *row: one(params, *row))(*rows)

    functions = {name: by_row(getattr(head, name)) for name in ("loss", "probabilities", "predict")}
    return head._replace(**functions) if head.params else head  # type: ignore[arg-type]


def fit(
    dataset: Dataset, split: Split, options: ImageOptions, workdir: Path | None = None, *, head: str
) -> tuple[Fitted, Diagnostics]:
    chosen = make_head(head, len(dataset.classes))
    one_for_each_class = chosen.num_outputs == len(dataset.classes)
    direction = grade_ranks(chosen.num_outputs) if one_for_each_class else np.ones(chosen.num_outputs)
    recipe = make_recipe(dataset, split, options, direction, sum(map(np.size, chosen.params.values())))
    chosen = chosen if dataset.tasks is None else _with_task_params(chosen)

    def loss(
        trained: dict[str, Any], batch_stats: Any, batch: Batch, key: jax.Array
    ) -> tuple[jax.Array, Any]:
        outputs, batch_stats = recipe.forward(trained["params"], batch_stats, batch.inputs, key)
        return (batch.weights * chosen.loss(trained["head"], outputs, batch.labels)).mean(), batch_stats

    def step(state: _State, batch: Batch, key: jax.Array) -> tuple[_State, StepRecord]:
        batch = recipe.prepare(batch, key)
        (value, batch_stats), grads = jax.value_and_grad(loss, has_aux=True)(
            state.trained, state.batch_stats, batch, jax.random.fold_in(key, 2**31)
        )
        updates, opt_state = recipe.optimizer.update(device_mean(grads, AXIS), state.opt_state, state.trained)
        trained: Any = optax.apply_updates(state.trained, updates)
        return _State(trained, batch_stats, opt_state), StepRecord({"loss": value})

    trained = {"params": recipe.params, "head": chosen.params}
    state = _State(trained, recipe.batch_stats, jax.jit(recipe.optimizer.init)(trained))
    learner = Learner(step, lambda state: {**state.trained, "batch_stats": state.batch_stats})
    spec = Spec(**vars(recipe.spec), head=head, num_classes=len(dataset.classes))
    return recipe.run(learner, state, apply, workdir, spec)
