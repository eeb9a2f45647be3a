"""Heads with one output for each class."""

import jax
import jax.numpy as jnp
import optax

from morf_jax.heads.head import Head, Params, likelihood_head


def cross_entropy(num_classes: int) -> Head:
    """The plain classifier, which ignores the order."""
    return likelihood_head(num_classes, {}, lambda _, outputs: outputs)


def sord(num_classes: int) -> Head:
    """Cross-entropy against the soft label `softmax(-|c - y|)` (Díaz and Marathe, 2019)."""

    def loss(_: Params, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        distance = jnp.abs(jnp.arange(num_classes) - labels[:, None]).astype(outputs.dtype)
        return optax.softmax_cross_entropy(outputs, jax.nn.softmax(-distance))

    return cross_entropy(num_classes)._replace(loss=loss)
