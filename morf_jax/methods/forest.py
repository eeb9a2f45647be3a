"""MORF, CORF and the ablations between them."""

from pathlib import Path
from typing import Any

import jax

from morf_jax.forest import Forest, forest_probabilities, init_forest, tree_votes, update_leaves
from morf_jax.methods.recipe import Recipe, network_outputs
from morf_jax.options import WIDE_OUTPUTS, ForestOptions, GfsOptions, MetaOptions
from morf_jax.step import TrainState, init_train_state, make_train_step
from ordinal_jax.batch import Batch
from ordinal_jax.dataset import Dataset
from ordinal_jax.labels import median_class
from ordinal_jax.method import Diagnostics, Outputs
from ordinal_jax.splits import Split
from ordinal_jax.storage import Model
from ordinal_jax.training.devices import AXIS
from ordinal_jax.training.loop import Learner, StepRecord

_LEAF_RATE = 0.01


def apply(spec: dict[str, Any], arrays: dict[str, Any], inputs: jax.Array) -> Outputs:
    forest, features = Forest(**arrays["forest"]), network_outputs(spec, arrays, inputs)
    probabilities = forest_probabilities(forest, features)
    return Outputs(probabilities, median_class(probabilities), tree_votes(forest, features))


def fit(
    dataset: Dataset,
    split: Split,
    options: ForestOptions,
    workdir: Path | None = None,
    *,
    gfs: bool,
    wide: bool,
) -> tuple[Model, Diagnostics]:
    """`gfs` says whether the method uses GFS, and `wide` whether it has more outputs than split nodes."""
    num_outputs = max(WIDE_OUTPUTS, options.num_nodes) if wide else options.num_nodes
    recipe = Recipe(dataset, split, options, num_outputs)
    meta = isinstance(options, MetaOptions)
    train_step = make_train_step(
        recipe.forward,
        recipe.optimizer,
        recipe.schedule if meta else None,
        axis_name=AXIS,
        **_step_options(options, gfs),
    )

    @jax.jit
    def first_state(key: jax.Array, params: Any, batch_stats: Any) -> TrainState:
        forest_key, tww_key = jax.random.split(key)
        forest = init_forest(forest_key, len(dataset.classes), options.num_trees, options.depth, num_outputs)
        return init_train_state(tww_key, params, forest, recipe.optimizer, batch_stats)

    def step(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, StepRecord]:
        augment_key, step_key = jax.random.split(key)
        state, info = train_step(state, recipe.prepare(batch, augment_key), step_key)
        metrics = {"loss": info.loss}
        if meta:
            weights = {f"weight_{tree}": weight for tree, weight in enumerate(info.tree_weights.mean(0))}
            metrics |= {"meta_loss": info.meta_loss, **weights}
        return state, StepRecord(metrics, (info.routing, batch.labels, batch.weights))

    def end_epoch(state: TrainState, rows: tuple[jax.Array, jax.Array, jax.Array]) -> TrainState:
        return state._replace(forest=jax.jit(update_leaves)(state.forest, *rows))

    def arrays(state: TrainState) -> dict[str, Any]:
        return {"params": state.params, "batch_stats": state.model_state, "forest": state.forest._asdict()}

    learner = Learner(step, arrays, end_epoch=end_epoch if options.leaves == "em" else None)
    return recipe.run(learner, first_state(recipe.key, recipe.params, recipe.batch_stats), apply, workdir)


def _step_options(options: ForestOptions, gfs: bool) -> dict[str, Any]:
    chosen = {
        "gfs": options.gfs_share if isinstance(options, GfsOptions) else float(gfs),
        "leaf_lr": _LEAF_RATE if options.leaves == "backprop" else 0.0,
    }
    if isinstance(options, MetaOptions):
        chosen |= {
            "tww_lr": options.tww_learning_rate,
            "centred": options.centred_weights,
            "meta_every": options.meta_every,
        }
    return chosen
