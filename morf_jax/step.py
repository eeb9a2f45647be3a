"""One training step of a backbone under a forest. It only composes the parts."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax

from morf_jax.forest import Forest, floor_leaves, forest_loss, forest_routing
from morf_jax.gfs import grouped_feature_selection
from morf_jax.meta import look_ahead, scale_rows, weighted_gradient
from morf_jax.tww import TWW, init_tww, tree_weights
from ordinal_jax.batch import Batch
from ordinal_jax.training.devices import device_mean

# The meta gradient scales with the learning rate, and the usual epsilon of 1e-8 would drown it.
_DECAYS, _EPSILON = (0.9, 0.999), 1e-16
_TWW_ADAM = optax.scale_by_adam(*_DECAYS, _EPSILON)
_LEAF_ADAM = optax.scale_by_adam()
_MOVING = 4  # weights count as moving while a meta step changes them by this multiple of its rate
_MOST_DOUBLINGS = 6


class TrainState(NamedTuple):
    """All that a step changes. `model_state` is the backbone's own, such as batch statistics."""

    params: Any
    model_state: Any
    forest: Forest
    tww: TWW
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
) -> TrainState:
    """The first state for `make_train_step`, with a TWW-Net drawn from `key`."""
    tww = init_tww(key, num_trees=len(forest.nodes))
    opt_states = optimizer.init(params), _TWW_ADAM.init(tww), _LEAF_ADAM.init(forest.leaves)
    return TrainState(params, model_state, forest, tww, *opt_states, jnp.zeros((), jnp.int32))


def make_train_step(
    apply: Callable[[Any, Any, Any, jax.Array], tuple[Any, Any]],
    optimizer: optax.GradientTransformation,
    inner_lr: optax.ScalarOrSchedule | None,
    *,
    gfs: float = 1.0,
    tww_lr: float = 1e-3,
    centred: bool = False,
    meta_every: int | Literal["auto"] = 1,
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
        gfs: the share of the GFS forest, against the fixed one, in the meta loss or, without a meta step,
            in the training loss. So `inner_lr=None, gfs=0` is CORF.
        tww_lr: Adam's rate for the TWW-Net.
        centred: as in `tree_weights`.
        meta_every: update the TWW-Net on every so many steps. "auto" does so on every step while the weights
            move, and ever more rarely, down to one step in 64, as they come to rest.
        leaf_lr: Adam's rate for the leaves' logits. At 0 the step leaves them to `update_leaves`.
        axis_name: the `pmap` axis, if any. Give every device the same state and key.
        last_layer: if given, `apply` stops short of the features, and `last_layer(params, hidden)` makes them
            from what it returned. The inner step then moves this layer alone, which costs next to nothing.
            The paper's inner step moves every layer.
    """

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
            return losses, (hidden, features, model_state)

        losses, (hidden, features, model_state), params_grad = weighted_gradient(
            tree_losses, state.params, True, axis_name
        )

        def last_losses(params: Any) -> jax.Array:
            return forest_loss(state.forest, features_of(params, hidden), batch.labels)

        def meta_loss(params: Any) -> jax.Array:
            moved = features_of(params, hidden if last_layer else forward(params)[0])
            losses = _mixed_losses(state.forest, moved, batch.labels, gfs, gfs_key)
            return scale_rows(losses, batch.weights).mean()

        loss = device_mean(_weighted_losses(state.forest, features, batch).mean(), axis_name)

        def meta_step() -> tuple[TWW, optax.OptState, jax.Array]:
            rate: Any = inner_lr(state.step) if callable(inner_lr) else inner_lr
            ahead, gradient = look_ahead(
                losses,
                weighted_gradient(last_losses, state.params, False, axis_name)[2]
                if last_layer
                else params_grad,
                meta_loss,
                state.params,
                state.tww,
                rate,
                centred,
                axis_name,
                batch.weights,
            )
            direction, opt_state = _TWW_ADAM.update(gradient, state.tww_opt_state)
            return optax.tree.add_scale(state.tww, -tww_lr, direction), opt_state, ahead

        def no_meta_step() -> tuple[TWW, optax.OptState, jax.Array]:
            return state.tww, state.tww_opt_state, loss

        if inner_lr is None or meta_every == 1:
            tww, tww_opt_state, ahead = no_meta_step() if inner_lr is None else meta_step()
        else:
            period = _period(state, losses, tww_lr, axis_name) if meta_every == "auto" else meta_every
            tww, tww_opt_state, ahead = jax.lax.cond(state.step % period == 0, meta_step, no_meta_step)

        weights = jnp.ones_like(losses) if inner_lr is None else tree_weights(tww, losses, centred, axis_name)
        info = StepInfo(loss, ahead, weights, forest_routing(state.forest, features))
        gradient = params_grad(scale_rows(weights, batch.weights))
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


def _period(state: TrainState, losses: jax.Array, tww_lr: float, axis_name: str | None) -> jax.Array:
    """The steps between meta steps, from how far the last one moved the weights of these losses.

    It is a power of two, so that a period that wavers from batch to batch still comes round.
    """
    adam: Any = state.tww_opt_state
    count = jnp.maximum(adam.count, 1)
    mean, square = (
        optax.tree.bias_correction(adam.mu, _DECAYS[0], count),
        optax.tree.bias_correction(adam.nu, _DECAYS[1], count),
    )
    before = jax.tree.map(
        lambda now, m, v: now + tww_lr * m / (jnp.sqrt(v) + _EPSILON), state.tww, mean, square
    )
    moved = jnp.abs(tree_weights(state.tww, losses) - tree_weights(before, losses)).mean(0)
    ratio = _MOVING * tww_lr / device_mean(moved, axis_name).max()
    doublings = jnp.clip(jnp.floor(2 * jnp.log2(ratio)), 0, _MOST_DOUBLINGS).astype(state.step.dtype)
    return jnp.where(adam.count == 0, 1, 1 << doublings)


def _weighted_losses(forest: Forest, features: jax.Array, batch: Batch) -> jax.Array:
    return scale_rows(forest_loss(forest, features, batch.labels), batch.weights)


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
        return jnp.mean(
            weights * _weighted_losses(state.forest._replace(leaves=jax.nn.softmax(logits)), features, batch)
        )

    logits = jnp.log(state.forest.leaves)
    direction, opt_state = _LEAF_ADAM.update(
        device_mean(jax.grad(loss)(logits), axis_name), state.leaf_opt_state
    )
    leaves = floor_leaves(jax.nn.softmax(optax.tree.add_scale(logits, -rate, direction)))
    return state._replace(forest=state.forest._replace(leaves=leaves), leaf_opt_state=opt_state)
