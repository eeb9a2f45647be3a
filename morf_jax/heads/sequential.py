"""Heads that pass through the grades in turn, deciding at each whether to stop."""

import jax
import jax.numpy as jnp

from morf_jax.heads.head import Head, likelihood_head
from ordinal_jax.labels import median_class


def _log_sticks(stop_logits: jax.Array) -> jax.Array:
    passed = jnp.cumsum(jax.nn.log_sigmoid(-stop_logits), axis=1)
    return jnp.pad(passed, ((0, 0), (1, 0))) + jnp.pad(jax.nn.log_sigmoid(stop_logits), ((0, 0), (0, 1)))


def stick_breaking(num_classes: int) -> Head:
    """`p_c = v_c Π_{j<c} (1 - v_j)` with `v = σ(f)`; the last class takes the rest."""
    return likelihood_head(num_classes - 1, {}, lambda _, outputs: _log_sticks(outputs))


def corn(num_classes: int) -> Head:
    """`σ(f_k) = P(y > k | y ≥ k)` (Shi, Cao and Raschka, 2023).

    Its conditional binary losses sum to the likelihood of stick breaking on `-f`. It predicts the median.
    """
    head = likelihood_head(num_classes - 1, {}, lambda _, outputs: _log_sticks(-outputs))
    return head._replace(predict=lambda params, outputs: median_class(head.probabilities(params, outputs)))
