"""Pure conversions between classes, cumulative codes and probabilities."""

import jax
import jax.numpy as jnp


def cumulative_code(labels: jax.Array, num_classes: int) -> jax.Array:
    """`d_k = 1[y > k]` for `k = 0..C-2`, as booleans of shape `(..., C - 1)`.

    >>> cumulative_code(jnp.array([0, 2]), 3).tolist()
    [[False, False], [True, True]]
    """
    return jnp.asarray(labels)[..., None] > jnp.arange(num_classes - 1)


def exceedance(probabilities: jax.Array) -> jax.Array:
    """`P(y > k)`, of shape `(..., C - 1)`, summed from the top so that small values keep their digits.

    >>> exceedance(jnp.array([0.5, 0.25, 0.25])).tolist()
    [0.5, 0.25]
    """
    return jnp.cumsum(probabilities[..., :0:-1], axis=-1)[..., ::-1]


def median_class(probabilities: jax.Array) -> jax.Array:
    """The number of `k` with `P(y > k) > 0.5`, which is the class of least expected absolute error.

    >>> int(median_class(jnp.array([0.4, 0.25, 0.35])))
    1
    """
    return jnp.sum(exceedance(probabilities) > 0.5, axis=-1)


def probabilities_from_exceedance(above: jax.Array) -> jax.Array:
    """`p_c = P(y > c - 1) - P(y > c)`, after a running minimum has put `above` in order.

    >>> probabilities_from_exceedance(jnp.array([0.5, 0.75])).tolist()
    [0.5, 0.0, 0.5]
    """
    ordered = jax.lax.cummin(above, axis=above.ndim - 1)
    one = jnp.ones_like(ordered[..., :1])
    return jnp.concatenate([one, ordered], axis=-1) - jnp.concatenate([ordered, 0 * one], axis=-1)
