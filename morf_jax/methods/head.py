"""The baselines: the same backbones under one of the heads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import optax

from morf_jax.heads.head import make_head
from morf_jax.methods.recipe import NetworkSpec, Recipe, network_outputs
from morf_jax.options import ImageOptions
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.training.devices import AXIS
from ordinal_jax.training.loop import Learner, StepRecord


@dataclass(frozen=True, kw_only=True)
class Spec(NetworkSpec):
    head: str
    num_classes: int


class _State(NamedTuple):
    trained: dict[str, Any]
    batch_stats: Any
    opt_state: optax.OptState


def apply(spec: Spec, arrays: dict[str, Any], inputs: jax.Array) -> Outputs:
    head = make_head(spec.head, spec.num_classes)
    outputs, distance = network_outputs(spec, arrays, inputs)
    params = arrays.get("head", {})  # storage keeps no empty dict
    return Outputs(head.probabilities(params, outputs), head.predict(params, outputs), distance=distance)


def fit(
    dataset: Dataset, split: Split, options: ImageOptions, workdir: Path | None = None, *, head: str
) -> tuple[Fitted, Diagnostics]:
    chosen = make_head(head, len(dataset.classes))
    recipe = Recipe(dataset, split, options, chosen.num_outputs)

    def loss(trained: dict[str, Any], batch_stats: Any, batch: Batch) -> tuple[jax.Array, Any]:
        outputs, batch_stats = recipe.forward(trained["params"], batch_stats, batch.inputs)
        return (batch.weights * chosen.loss(trained["head"], outputs, batch.labels)).mean(), batch_stats

    def step(state: _State, batch: Batch, key: jax.Array) -> tuple[_State, StepRecord]:
        batch = recipe.prepare(batch, key)
        (value, batch_stats), grads = jax.value_and_grad(loss, has_aux=True)(
            state.trained, state.batch_stats, batch
        )
        updates, opt_state = recipe.optimizer.update(
            jax.lax.pmean(grads, AXIS), state.opt_state, state.trained
        )
        trained: Any = optax.apply_updates(state.trained, updates)
        return _State(trained, batch_stats, opt_state), StepRecord({"loss": value})

    trained = {"params": recipe.params, "head": chosen.params}
    state = _State(trained, recipe.batch_stats, jax.jit(recipe.optimizer.init)(trained))
    learner = Learner(step, lambda state: {**state.trained, "batch_stats": state.batch_stats})
    spec = Spec(**vars(recipe.spec), head=head, num_classes=len(dataset.classes))
    return recipe.run(learner, state, apply, workdir, spec)
