"""The likelihood of `P(y > k) = σ(x·β - θ_k)` and its derivatives, on one block of rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Derivatives(NamedTuple):
    """Of the weighted sum of the rows' losses. The parameters are the coefficients, and then the cuts.

    Attributes:
        slopes: `(rows, 1 + cuts)`, each row's weighted derivative by its score and by the cuts.
    """

    loss: Any
    gradient: Any
    hessian: Any
    slopes: Any


def row_loss(point: jax.Array, label: jax.Array, top: jax.Array) -> jax.Array:
    """`-log P(y = label)`, where `point` holds the score and then the cuts. Cuts from `top` on are unused.

    It writes `σ(b) - σ(a)` as `σ(b) σ(-a) (1 - exp(a - b))`, which keeps its digits in both tails.

    >>> round(float(jnp.exp(-row_loss(jnp.array([0.0, 0.0, 1.0]), 1, 2))), 4)  # σ(1) - σ(0)
    0.2311
    """
    score, cuts, places = point[0], point[1:], jnp.arange(len(point) - 1)
    below, above = (jnp.sum(jnp.where(places == place, cuts, 0)) for place in (label - 1, label))
    middle = (label > 0) & (label < top)
    return (
        jnp.where(label > 0, jax.nn.softplus(below - score), 0)
        + jnp.where(label < top, jax.nn.softplus(score - above), 0)
        - jnp.where(middle, jnp.log(-jnp.expm1(jnp.where(middle, below - above, -1))), 0)
    )


@jax.jit
def derivatives(
    coef: jax.Array,
    cuts: jax.Array,
    top: jax.Array,
    features: jax.Array,
    labels: jax.Array,
    weights: jax.Array,
) -> Derivatives:
    """Each row is differentiated by its score, so that the features enter through matrix products alone."""

    def of_row(score: jax.Array, label: jax.Array, weight: jax.Array) -> tuple[jax.Array, ...]:
        def slope_and_more(point: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            loss, slope = jax.value_and_grad(row_loss)(point, label, top)
            return slope, (loss, slope)

        bend, (loss, slope) = jax.jacfwd(slope_and_more, has_aux=True)(jnp.append(score, cuts))
        return weight * loss, weight * slope, weight * bend

    losses, slopes, bends = jax.vmap(of_row)(features @ coef, labels, weights)
    mixed = features.T @ bends[:, 0, 1:]
    return Derivatives(
        loss=losses.sum(),
        gradient=jnp.concatenate([slopes[:, 0] @ features, slopes[:, 1:].sum(0)]),
        hessian=jnp.block(
            [[features.T @ (bends[:, 0, :1] * features), mixed], [mixed.T, bends[:, 1:, 1:].sum(0)]]
        ),
        slopes=slopes,
    )
