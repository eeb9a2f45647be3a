"""One training step of a backbone under a forest. It only composes the parts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from morf_jax.forest import Forest, floor_leaves, forest_loss, forest_routing
from morf_jax.gfs import grouped_feature_selection
from morf_jax.meta import meta_gradient, scale_rows, weighted_gradient
from morf_jax.tww import TWW, init_tww, tree_weights
from ordinal_jax.batch import Batch
from ordinal_jax.training.devices import device_mean

# The meta gradient scales with the learning rate, and the usual epsilon of 1e-8 would drown it.
_TWW_ADAM = optax.scale_by_adam(eps=1e-16)
_LEAF_ADAM = optax.scale_by_adam()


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
    apply: Callable[[Any, Any, Any, jax.Array], tuple[jax.Array, Any]],
    optimizer: optax.GradientTransformation,
    inner_lr: optax.ScalarOrSchedule | None,
    *,
    gfs: float = 1.0,
    tww_lr: float = 1e-3,
    centred: bool = False,
    meta_every: int = 1,
    leaf_lr: float = 0.0,
    axis_name: str | None = None,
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
        meta_every: update the TWW-Net on every so many steps.
        leaf_lr: Adam's rate for the leaves' logits. At 0 the step leaves them to `update_leaves`.
        axis_name: the `pmap` axis, if any. Give every device the same state and key.
    """

    def step(state: TrainState, batch: Batch, key: jax.Array) -> tuple[TrainState, StepInfo]:
        model_key, gfs_key = jax.random.split(key)

        def forward(params: Any) -> tuple[jax.Array, Any]:
            return apply(params, state.model_state, batch.inputs, model_key)

        def tree_losses(params: Any) -> tuple[jax.Array, Any]:
            features, model_state = forward(params)
            share = gfs if inner_lr is None else 0
            return _mixed_losses(state.forest, features, batch.labels, share, gfs_key), (
                features,
                model_state,
            )

        def meta_loss(params: Any) -> jax.Array:
            losses = _mixed_losses(state.forest, forward(params)[0], batch.labels, gfs, gfs_key)
            return scale_rows(losses, batch.weights).mean()

        def finish(
            state: TrainState,
            losses: jax.Array,
            aux: Any,
            params_grad: Callable,
            ahead: jax.Array | None = None,
        ) -> tuple[TrainState, StepInfo]:
            features, model_state = aux
            unweighted = inner_lr is None
            weights = (
                jnp.ones_like(losses) if unweighted else tree_weights(state.tww, losses, centred, axis_name)
            )
            loss = device_mean(_weighted_losses(state.forest, features, batch).mean(), axis_name)
            info = StepInfo(
                loss, loss if ahead is None else ahead, weights, forest_routing(state.forest, features)
            )
            gradient = params_grad(scale_rows(weights, batch.weights))
            updates, opt_state = optimizer.update(gradient, state.opt_state, state.params)
            params = optax.apply_updates(state.params, updates)
            if leaf_lr:
                state = _descend_leaves(state, features, batch, weights, leaf_lr, axis_name)
            return state._replace(
                params=params, model_state=model_state, opt_state=opt_state, step=state.step + 1
            ), info

        def plain_step() -> tuple[TrainState, StepInfo]:
            return finish(state, *weighted_gradient(tree_losses, state.params, True, axis_name))

        def meta_step() -> tuple[TrainState, StepInfo]:
            rate: Any = inner_lr(state.step) if callable(inner_lr) else inner_lr
            result = meta_gradient(
                tree_losses,
                meta_loss,
                state.params,
                state.tww,
                rate,
                has_aux=True,
                centred=centred,
                axis_name=axis_name,
                sample_weights=batch.weights,
            )
            direction, tww_opt_state = _TWW_ADAM.update(result.tww_grad, state.tww_opt_state)
            tww = optax.tree.add_scale(state.tww, -tww_lr, direction)
            updated = state._replace(tww=tww, tww_opt_state=tww_opt_state)
            return finish(updated, result.losses, result.aux, result.params_grad, result.meta_loss)

        if inner_lr is None:
            return plain_step()
        return (
            meta_step()
            if meta_every == 1
            else jax.lax.cond(state.step % meta_every == 0, meta_step, plain_step)
        )

    return step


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
