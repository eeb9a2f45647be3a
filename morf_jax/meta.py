"""The meta gradient: that of a loss taken one SGD step ahead, with respect to the tree weights."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.typing import ArrayLike

from morf_jax.tww import TWW, tree_weights
from ordinal_jax.training.devices import device_mean


class MetaResult(NamedTuple):
    """The outcome of `meta_gradient`.

    Attributes:
        tww_grad: the gradient of the meta loss with respect to the TWW-Net.
        meta_loss: the meta loss, one inner step ahead.
        losses: `tree_losses(params)`, of shape `(batch, T)`.
        aux: what `tree_losses` returned beside them, or None.
        params_grad: maps weights of shape `(batch, T)` to the gradient of `mean(weights · losses)` with
            respect to `params`, without another forward pass.
    """

    tww_grad: TWW
    meta_loss: jax.Array
    losses: jax.Array
    aux: Any
    params_grad: Callable[[jax.Array], Any]


def meta_gradient(
    tree_losses: Callable[[Any], Any],
    meta_loss: Callable[[Any], jax.Array],
    params: Any,
    tww: TWW,
    inner_lr: ArrayLike,
    *,
    has_aux: bool = False,
    centred: bool = False,
    axis_name: str | None = None,
    sample_weights: jax.Array | None = None,
) -> MetaResult:
    """Differentiates `meta_loss(θ - α ∇_θ mean[w(φ) · tree_losses(θ)])` with respect to `φ`.

    It takes two forward passes, and no first-order shortcut. The gradient scales with `α`, and can be far
    smaller than Adam's usual epsilon. After Lei, Zhu, Zhang and Shan, "Meta Ordinal Regression Forest", 2022.

    Args:
        tree_losses: maps `params` to the losses `(batch, T)` or, with `has_aux`, to `(losses, aux)`.
        meta_loss: maps `params` to a scalar, the mean over this device's samples.
        params: `θ`, any pytree.
        tww: `φ`.
        inner_lr: `α`.
        has_aux: whether `tree_losses` returns a pair.
        centred: as in `tree_weights`.
        axis_name: the `pmap` axis over which the batch is spread, if any. The gradients and the meta loss
            are then those of the whole batch, provided that batch norm is synchronised over that axis.
        sample_weights: a factor on each sample's term in the inner step, `(batch,)`. The TWW-Net still sees
            the plain losses. `meta_loss`, and the weights given to `params_grad`, must apply it themselves.

    >>> import jax.numpy as jnp
    >>> from morf_jax import init_tww
    >>> losses = lambda theta: (theta - jnp.array([[0.0, 1.0]])) ** 2
    >>> tww = init_tww(jax.random.key(0), num_trees=2)
    >>> result = meta_gradient(losses, lambda theta: (theta - 1) ** 2, 0.5, tww, inner_lr=0.1)
    >>> (result.tww_grad.output_bias < 0).tolist()  # only the second tree pulls towards 1
    [False, True]
    """
    losses, aux, params_grad = weighted_gradient(tree_losses, params, has_aux, axis_name)

    def of_tww(tww: TWW) -> jax.Array:
        weights = scale_rows(tree_weights(tww, losses, centred, axis_name), sample_weights)
        return meta_loss(jax.tree.map(operator.add, params, params_grad(-weights * inner_lr)))

    value, tww_grad = device_mean(jax.value_and_grad(of_tww)(tww), axis_name)
    return MetaResult(tww_grad, value, losses, aux, params_grad)


def scale_rows(values: jax.Array, sample_weights: jax.Array | None) -> jax.Array:
    """Multiplies each sample's row of `(batch, T)` by its weight, if there are weights."""
    return values if sample_weights is None else sample_weights[:, None] * values


def weighted_gradient(
    tree_losses: Callable[[Any], Any], params: Any, has_aux: bool, axis_name: str | None
) -> tuple[jax.Array, Any, Callable[[jax.Array], Any]]:
    """One forward pass: `losses`, `aux` and `params_grad`, as in `MetaResult`."""
    with_aux = tree_losses if has_aux else lambda params: (tree_losses(params), None)
    losses, pullback, aux = jax.vjp(with_aux, params, has_aux=True)

    def gradient(pullback: Callable, weights: jax.Array) -> Any:
        return device_mean(pullback((weights / weights.size).astype(dtype))[0], axis_name)

    dtype = losses.dtype
    return losses, aux, jax.tree_util.Partial(gradient, pullback)  # a pytree, so it can leave a jit
