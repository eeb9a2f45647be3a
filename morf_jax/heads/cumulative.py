"""Heads that compare one output with `C - 1` learned cuts."""

import jax
import jax.numpy as jnp
import optax

from morf_jax.heads.head import Head, Params, likelihood_head
from ordinal_jax.labels import cumulative_code, probabilities_from_exceedance

UDM_SHIFT = 0.25


def _spread_cuts(num_classes: int) -> jax.Array:
    """The cuts at which an output of 0 makes every class equally likely."""
    return jax.scipy.special.logit(jnp.arange(1, num_classes) / num_classes)


def coral(num_classes: int) -> Head:
    """`P(y > k) = σ(f + b_k)`, with a binary loss for each `k` (Cao, Mirjalili and Raschka, 2020)."""

    def loss(params: Params, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        code = cumulative_code(labels, num_classes)
        return optax.sigmoid_binary_cross_entropy(outputs + params["biases"], code).sum(1)

    return Head(
        1,
        {"biases": -_spread_cuts(num_classes)},
        loss,
        probabilities=lambda params, f: probabilities_from_exceedance(jax.nn.sigmoid(f + params["biases"])),
        predict=lambda params, f: jnp.sum(f + params["biases"] > 0, axis=1),
    )


def udm(num_classes: int) -> Head:
    """`P(y ≤ k) = σ(b_k - f)` with ordered cuts, in the style of the unsure data model (Wu et al., 2019).

    It predicts with every cut lowered by `UDM_SHIFT`, which favours recall of the top class and precision
    of the bottom one. The method `udm` also weights its loss against class imbalance.
    """

    def cuts(params: Params) -> jax.Array:
        return jnp.cumsum(jnp.concatenate([params["first_cut"], jnp.exp(params["log_gaps"])]))

    def log_probabilities(params: Params, f: jax.Array) -> jax.Array:
        # σ(a) - σ(b) = σ(a) σ(-b) (1 - exp(b - a)), which needs no subtraction of probabilities.
        below = jnp.pad(jax.nn.log_sigmoid(cuts(params) - f), ((0, 0), (0, 1)))
        above = jnp.pad(jax.nn.log_sigmoid(f - cuts(params)), ((0, 0), (1, 0)))
        return below + above + jnp.pad(jnp.log(-jnp.expm1(-jnp.exp(params["log_gaps"]))), 1)

    start = _spread_cuts(num_classes)
    head = likelihood_head(
        1, {"first_cut": start[:1], "log_gaps": jnp.log(jnp.diff(start))}, log_probabilities
    )
    return head._replace(predict=lambda params, f: jnp.sum(f > cuts(params) - UDM_SHIFT, axis=1))
