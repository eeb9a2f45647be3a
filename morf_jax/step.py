"""One training step of a backbone under a forest. It only composes the parts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from morf_jax.forest import Forest, floor_leaves, forest_loss, forest_routing
from morf_jax.gfs import grouped_feature_selection
from morf_jax.meta import scale_rows
from morf_jax.meta_pass import forward_pass
from morf_jax.meta_updates import EQUAL_WEIGHTS, MetaProblem, MetaUpdate, tww_update
from ordinal_jax.batch import Batch
from ordinal_jax.training.devices import device_mean

_LEAF_ADAM = optax.scale_by_adam()


class TrainState(NamedTuple):
    """All that a step changes. `model_state` is the backbone's own, such as batch statistics.

    `tww` and `tww_opt_state` are the `params` and the `state` of the `MetaUpdate`.
    """

    params: Any
    model_state: Any
    forest: Forest
    tww: Any
    opt_state: optax.OptState
    tww_opt_state: optax.OptState
    leaf_opt_state: optax.OptState
    step: jax.Array


class StepInfo(NamedTuple):
    """What a step saw.

    Attributes:
        loss: the mean loss of the forest that predicts, before the update and without tree weights.
        meta_loss: the meta loss; equal to `loss` on a step that has no meta update.
        tree_weights: `(batch, T)`, from each tree's plain loss, whatever the sample's weight.
        routing: `(batch, T, leaves)`. Collect it over an epoch for `update_leaves`.
    """

    loss: jax.Array
    meta_loss: jax.Array
    tree_weights: jax.Array
    routing: jax.Array


def init_train_state(
    key: jax.Array,
    params: Any,
    forest: Forest,
    optimizer: optax.GradientTransformation,
    model_state: Any = None,
    *,
    meta: MetaUpdate | None = None,
) -> TrainState:
    """The first state for `make_train_step`. `meta`, by default `tww_update()`, draws its part from `key`."""
    tww, tww_opt_state = (meta or tww_update()).init(key, len(forest.nodes))
    opt_states = optimizer.init(params), tww_opt_state, _LEAF_ADAM.init(forest.leaves)
    return TrainState(params, model_state, forest, tww, *opt_states, jnp.zeros((), jnp.int32))


def make_train_step(
    apply: Callable[[Any, Any, Any, jax.Array], tuple[Any, Any]],
    optimizer: optax.GradientTransformation,
    inner_lr: optax.ScalarOrSchedule | None,
    *,
    meta: MetaUpdate | None = None,
    gfs: float = 1.0,
    leaf_lr: float = 0.0,
    axis_name: str | None = None,
    last_layer: Callable[[Any, Any], jax.Array] | None = None,
) -> Callable[[TrainState, Batch, jax.Array], tuple[TrainState, StepInfo]]:
    """Builds the pure `step(state, batch, key) -> (state, info)`, to `jit` or `pmap`.

    Args:
        apply: the backbone in training mode, `(params, model_state, inputs, key) -> (features, model_state)`.
            With more than `T·S` features, grouped feature selection draws with replacement (MORF_c).
        optimizer: updates `params`.
        inner_lr: the rate of the inner SGD step, usually the optimiser's, or a schedule of the step count.
            None leaves out the tree weights and the meta step.
        meta: how the tree weights learn from the loss after that inner step; by default `tww_update()`, as in
            the paper. Wrap it, as in `meta_every(16, tww_update(centred=True))`, or write your own.
        gfs: the share of the GFS forest, against the fixed one, in the meta loss or, without a meta step,
            in the training loss. So `inner_lr=None, gfs=0` is CORF.
        leaf_lr: Adam's rate for the leaves' logits. At 0 the step leaves them to `update_leaves`.
        axis_name: the `pmap` axis, if any. Give every device the same state and key.
        last_layer: if given, `apply` stops short of the features, and `last_layer(params, hidden)` makes them
            from what it returned. The inner step then moves this layer alone, which costs next to nothing.
            The paper's inner step moves every layer.
    """
    if meta and inner_lr is None:
        raise ValueError("A meta update needs `inner_lr`, the rate of the step that it looks ahead by.")
    weighting = EQUAL_WEIGHTS if inner_lr is None else meta or tww_update()

    def step(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, StepInfo]:
        model_key, gfs_key = jax.random.split(key)

        def forward(params: Any) -> tuple[Any, Any]:
            return apply(params, state.model_state, batch.inputs, model_key)

        def features_of(params: Any, hidden: Any) -> jax.Array:
            return last_layer(params, hidden) if last_layer else hidden

        def tree_losses(params: Any) -> tuple[jax.Array, Any]:
            hidden, model_state = forward(params)
            features, share = features_of(params, hidden), gfs if inner_lr is None else 0
            losses = _mixed_losses(state.forest, features, batch.labels, share, gfs_key)
            plain = forest_loss(state.forest, features, batch.labels) if share else losses
            return losses, (hidden, features, model_state, plain, forest_routing(state.forest, features))

        first = forward_pass(tree_losses, state.params, axis_name)
        hidden, features, model_state, plain, routing = first.aux

        def last_losses(params: Any) -> tuple[jax.Array, None]:
            return forest_loss(state.forest, features_of(params, hidden), batch.labels), None

        def meta_loss(params: Any) -> jax.Array:
            moved = features_of(params, hidden if last_layer else forward(params)[0])
            losses = _mixed_losses(state.forest, moved, batch.labels, gfs, gfs_key)
            return scale_rows(losses, batch.weights).mean()

        def loss_ahead(weights: jax.Array) -> jax.Array:
            rate: Any = inner_lr(state.step) if callable(inner_lr) else inner_lr
            inner = forward_pass(last_losses, state.params, axis_name) if last_layer else first
            return inner.ahead(meta_loss, rate * scale_rows(weights, batch.weights))

        loss = device_mean(scale_rows(plain, batch.weights).mean(), axis_name)
        problem = MetaProblem(state.step, first.losses, loss, loss_ahead, axis_name)
        tww, tww_opt_state, ahead = weighting.update(state.tww, state.tww_opt_state, problem)
        weights = weighting.weights(tww, problem)
        info = StepInfo(loss, ahead, weights, routing)
        gradient = first.gradient(scale_rows(weights, batch.weights))
        updates, opt_state = optimizer.update(gradient, state.opt_state, state.params)
        if leaf_lr:
            state = _descend_leaves(state, features, batch, weights, leaf_lr, axis_name)
        return state._replace(
            params=optax.apply_updates(state.params, updates),
            model_state=model_state,
            tww=tww,
            opt_state=opt_state,
            tww_opt_state=tww_opt_state,
            step=state.step + 1,
        ), info

    return step


def _mixed_losses(
    forest: Forest, features: jax.Array, labels: jax.Array, gfs: float, key: jax.Array
) -> jax.Array:
    if gfs == 0:
        return forest_loss(forest, features, labels)
    num_trees, num_splits = forest.nodes.shape
    exact = features.shape[1] == forest.nodes.size
    dealt = forest_loss(
        forest, grouped_feature_selection(key, features, num_trees, None if exact else num_splits), labels
    )
    return dealt if gfs == 1 else gfs * dealt + (1 - gfs) * forest_loss(forest, features, labels)


def _descend_leaves(
    state: TrainState,
    features: jax.Array,
    batch: Batch,
    weights: jax.Array,
    rate: float,
    axis_name: str | None,
) -> TrainState:
    def loss(logits: jax.Array) -> jax.Array:
        losses = forest_loss(state.forest._replace(leaves=jax.nn.softmax(logits)), features, batch.labels)
        return jnp.mean(weights * scale_rows(losses, batch.weights))

    logits = jnp.log(state.forest.leaves)
    direction, opt_state = _LEAF_ADAM.update(
        device_mean(jax.grad(loss)(logits), axis_name), state.leaf_opt_state
    )
    leaves = floor_leaves(jax.nn.softmax(optax.tree.add_scale(logits, -rate, direction)))
    return state._replace(forest=state.forest._replace(leaves=leaves), leaf_opt_state=opt_state)
