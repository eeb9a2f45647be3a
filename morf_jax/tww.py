"""The tree-wise weighting net (TWW-Net): one small MLP for each tree, from a loss to a weight."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from ordinal_jax.training.devices import device_mean


class TWW(NamedTuple):
    """The parameters of `T` nets, 1 → hidden → 1. All are `(T, hidden)` but `output_bias`, `(T,)`."""

    hidden_kernel: jax.Array
    hidden_bias: jax.Array
    output_kernel: jax.Array
    output_bias: jax.Array


def init_tww(key: jax.Array, num_trees: int, hidden: int = 100) -> TWW:
    """Draws every parameter uniformly within `±1/√fan_in`."""
    draws = jax.random.uniform(key, (3, num_trees, hidden), minval=-1, maxval=1)
    return TWW(draws[0], draws[1], draws[2] / hidden**0.5, jnp.zeros(num_trees))


def tree_weights(
    tww: TWW, losses: jax.Array, centred: bool = False, axis_name: str | None = None
) -> jax.Array:
    """The weight `w_it = V_t(R_it)` in (0, 1) of each sample and tree. No gradient reaches `losses`.

    Args:
        tww: the nets.
        losses: `(batch, T)`.
        centred: return `1 + w - mean(w)`. The meta step can then move weight between pairs, but cannot
            gain by raising them all.
        axis_name: the `pmap` axis over which that mean is taken, if any.

    >>> tree_weights(init_tww(jax.random.key(0), num_trees=4), jnp.ones((16, 4))).shape
    (16, 4)
    """
    chex.assert_shape(losses, (None, len(tww.output_bias)))
    hidden = jax.nn.relu(jax.lax.stop_gradient(losses)[..., None] * tww.hidden_kernel + tww.hidden_bias)
    weights = jax.nn.sigmoid(jnp.sum(hidden * tww.output_kernel, axis=-1) + tww.output_bias)
    return 1 + weights - device_mean(weights.mean(), axis_name) if centred else weights
