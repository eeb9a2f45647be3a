"""MORF, CORF and the ablations between them."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from morf_jax.forest import (
    Forest,
    anchor_leaves,
    forest_probabilities,
    init_forest,
    tree_votes,
    update_leaves,
)
from morf_jax.meta_updates import meta_every, tww_update
from morf_jax.methods.joined import graded, make_recipe
from morf_jax.methods.recipe import Recipe
from morf_jax.methods.start import run_once
from morf_jax.methods.stored_network import NetworkSpec
from morf_jax.methods.task_leaves import padded, row_leaves, with_task_leaves
from morf_jax.options import WIDE_OUTPUTS, ForestOptions, GfsOptions, MetaOptions, least_depth
from morf_jax.step import TrainState, init_train_state, make_train_step
from ordinal_jax import notes
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.labels import median_class
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.progress import log
from ordinal_jax.training.compiling import effort
from ordinal_jax.training.devices import AXIS
from ordinal_jax.training.loop import Learner, StepRecord

_LEAF_RATE = 0.01


def apply(spec: NetworkSpec, arrays: dict[str, Any], inputs: Any) -> Outputs:
    def grade(outputs: jax.Array, tasks: jax.Array | None) -> Outputs:
        forest = Forest(**arrays["forest"])
        forest = forest if tasks is None else row_leaves(forest, arrays["task_leaves"], tasks)
        probabilities = forest_probabilities(forest, outputs)
        extras = {"votes": tree_votes(forest, outputs)}
        return Outputs(
            probabilities, median_class(probabilities), columns=ensemble_columns(extras), extras=extras
        )

    return graded(spec, arrays, inputs, grade)


def ensemble_columns(extras: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
    """An ensemble's trees count as those of one forest."""
    return {"tree_variance": extras["votes"].var(1)}


def fit(
    dataset: Dataset,
    split: Split,
    options: ForestOptions,
    workdir: Path | None = None,
    *,
    gfs: bool,
    wide: bool,
) -> tuple[Fitted, Diagnostics]:
    """The method may use `gfs`, and be `wide`, with more outputs than split nodes."""
    num_classes = len(dataset.classes)
    depth, num_nodes = options.depth_for(num_classes), options.num_nodes(num_classes)
    doubts = _depth_doubts(depth, num_classes)
    for doubt in doubts:  # now, while the user can still stop
        log.info(doubt)
    anchor = 0.0 if doubts else options.leaf_anchor  # a grade without a leaf needs a share of another's
    num_outputs = max(WIDE_OUTPUTS, num_nodes) if wide else num_nodes
    recipe = make_recipe(dataset, split, options, np.ones(num_outputs))
    train_step = _make_step(recipe, options, gfs)
    brief = effort(options.epochs * len(split.train) * num_nodes * num_classes)
    refit = functools.partial(
        jax.jit(update_leaves, static_argnames="anchor", compiler_options=brief), anchor=anchor
    )

    @run_once
    def first_state(key: jax.Array, params: Any, batch_stats: Any) -> TrainState:
        forest_key, tww_key = jax.random.split(key)
        forest = init_forest(forest_key, num_classes, options.num_trees, depth, num_outputs)
        forest = anchor_leaves(forest, anchor) if anchor else forest
        return init_train_state(tww_key, params, forest, recipe.optimizer, batch_stats)

    def step(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, StepRecord]:
        augment_key, step_key = jax.random.split(key)
        state, info = train_step(state, recipe.prepare(batch, augment_key), step_key)
        if anchor and options.leaves == "backprop":
            state = state._replace(forest=anchor_leaves(state.forest, anchor))
        metrics = {"loss": info.loss}
        if isinstance(options, MetaOptions):
            weights = {f"weight_{tree}": weight for tree, weight in enumerate(info.tree_weights.mean(0))}
            metrics |= {"meta_loss": info.meta_loss, **weights}
        return state, StepRecord(metrics, (info.routing, batch.labels, batch.weights))

    def end_epoch(state: TrainState, rows: tuple[jax.Array, jax.Array, jax.Array]) -> TrainState:
        if options.paced:  # its epochs differ in length, and each length would be compiled
            rows = padded(*rows)
        return state._replace(forest=refit(state.forest, *rows))

    def arrays(state: TrainState) -> dict[str, Any]:
        return {"params": state.params, "batch_stats": state.model_state, "forest": state.forest._asdict()}

    learner = Learner(step, arrays, end_epoch=end_epoch if options.leaves == "em" else None)
    state = first_state(recipe.key, recipe.params, recipe.batch_stats)
    if dataset.tasks is not None:
        learner, state = with_task_leaves(learner, state, len(dataset.task_names), refit)
    fitted, diagnostics = recipe.run(learner, state, apply, workdir, recipe.spec)
    return fitted, replace(diagnostics, notes=(*doubts, *diagnostics.notes))


def _make_step(recipe: Recipe, options: ForestOptions, gfs: bool) -> Callable:
    make = functools.partial(
        make_train_step,
        gfs=options.gfs_share if isinstance(options, GfsOptions) else float(gfs),
        leaf_lr=_LEAF_RATE if options.leaves == "backprop" else 0.0,
        axis_name=AXIS,
    )
    if not isinstance(options, MetaOptions):
        return make(recipe.forward, recipe.optimizer, None)
    meta = meta_every(options.meta_every, tww_update(options.tww_learning_rate, options.centred_weights))
    if options.meta_layers == "last":
        return make(recipe.hidden, recipe.optimizer, recipe.schedule, meta=meta, last_layer=recipe.last_layer)
    return make(recipe.forward, recipe.optimizer, recipe.schedule, meta=meta)


def _depth_doubts(depth: int, num_classes: int) -> tuple[notes.Note, ...]:
    if depth >= (least := least_depth(num_classes)):
        return ()
    template = (
        "a tree of `depth={depth}` has {leaves} leaves for {grades} grades, so some grades may never be "
        "predicted. Use `depth={least}`."
    )
    values: dict[str, Any] = {
        "depth": depth,
        "leaves": 2 ** (depth - 1),
        "grades": num_classes,
        "least": least,
    }
    return (notes.warning("few_leaves", template, **values),)
