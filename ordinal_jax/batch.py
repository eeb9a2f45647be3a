"""What a training step receives."""

from typing import Any, NamedTuple


class Batch(NamedTuple):
    """The rows of one step.

    Attributes:
        inputs: a pytree of arrays, with the rows on the first axis.
        labels: classes `0..C-1`, of shape `(batch,)`. The forest and the heads also take the share of
            several readers who gave each class, `(batch, C)`.
        weights: a factor on each row's loss, of shape `(batch,)`, or None for ones.
    """

    inputs: Any
    labels: Any
    weights: Any = None
