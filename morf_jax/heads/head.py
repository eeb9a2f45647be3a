"""What a head is, and how to get one by name."""

import pkgutil
from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from morf_jax.options import HEADS

Params = dict[str, jax.Array]


class Head(NamedTuple):
    """Pure functions of the head's own `params` and a network's `outputs`, `(batch, num_outputs)`.

    Attributes:
        num_outputs: the outputs that it needs.
        params: its first parameters, to be trained with the network's. Some heads have none.
        loss: `(params, outputs, labels)` to one value for each sample. From `make_head`, it also takes
            the share of readers who gave each class, `(batch, C)`, and is then their mean loss.
        probabilities: `(params, outputs)` to `(batch, C)`.
        predict: `(params, outputs)` to classes, by the rule of the head's paper.
    """

    num_outputs: int
    params: Params
    loss: Callable[[Params, jax.Array, jax.Array], jax.Array]
    probabilities: Callable[[Params, jax.Array], jax.Array]
    predict: Callable[[Params, jax.Array], jax.Array]


def make_head(name: str, num_classes: int) -> Head:
    """The head `ce`, `poisson`, `binomial`, `nsb`, `udm`, `sord`, `coral` or `corn`.

    >>> head = make_head("nsb", num_classes=3)
    >>> head.probabilities(head.params, jnp.zeros((1, head.num_outputs))).round(2).tolist()
    [[0.5, 0.25, 0.25]]
    """
    if name not in HEADS:
        raise ValueError(f"There is no head {name!r}. Choose from {', '.join(HEADS)}.")
    if num_classes < 2:
        raise ValueError("A head needs num_classes >= 2.")
    head = pkgutil.resolve_name(HEADS[name])(num_classes)

    def loss(params: Params, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        if jnp.ndim(labels) == 1:
            return head.loss(params, outputs, labels)
        chex.assert_shape(labels, (len(outputs), num_classes))
        each_class = jnp.broadcast_to(jnp.arange(num_classes), labels.shape)
        return jnp.sum(labels * jax.vmap(head.loss, (None, None, 1), 1)(params, outputs, each_class), axis=1)

    return head._replace(loss=loss)


def likelihood_head(
    num_outputs: int, params: Params, logits: Callable[[Params, jax.Array], jax.Array]
) -> Head:
    """The head that takes a softmax of `logits`, minimises the cross-entropy and predicts the mode."""

    def loss(params: Params, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits(params, outputs)), labels[:, None], axis=1)[
            :, 0
        ]

    return Head(
        num_outputs,
        params,
        loss,
        probabilities=lambda params, outputs: jax.nn.softmax(logits(params, outputs)),
        predict=lambda params, outputs: logits(params, outputs).argmax(1),
    )
