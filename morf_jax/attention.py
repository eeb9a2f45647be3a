"""Gated attention, which pools the features of a case's images into those of the case.

After Ilse, Tomczak and Welling, "Attention-based Deep Multiple Instance Learning", 2018. An image with the
features `h` gets the score `w · (tanh(V h + b) ⊙ sigmoid(U h + c))`, and a softmax over the case's images
turns the scores into weights. The functions take NumPy's arrays as well as JAX's, and keep to their kind.
"""

from typing import Any

import numpy as np

_WIDTH = 64


def init_attention(seed: int, features: int, dtype: Any = np.float32) -> dict[str, np.ndarray]:
    """It starts with equal weights, so as the plain mean."""
    both = np.random.default_rng(seed).normal(0, features**-0.5, (features, 2 * _WIDTH))
    arrays = {"gates": both, "offsets": np.zeros(2 * _WIDTH), "score": np.zeros(_WIDTH)}
    return {name: array.astype(dtype) for name, array in arrays.items()}


def attention_weights(attention: dict[str, Any], features: Any, copies: Any = 1.0) -> Any:
    """From `(..., images, features)` to `(..., images)`. The `copies` of one image share its weight.

    >>> attention_weights(init_attention(0, 5), np.ones((3, 5)), np.array([2, 2, 1])).tolist()
    [0.25, 0.25, 0.5]
    """
    xp, width = features.__array_namespace__(), len(attention["score"])
    both = features @ attention["gates"] + attention["offsets"]
    gated = xp.tanh(both[..., :width]) * (1 + xp.tanh(both[..., width:] / 2)) / 2
    scores = gated @ attention["score"]
    shares = xp.exp(scores - scores.max(-1, keepdims=True)) / copies
    return shares / shares.sum(-1, keepdims=True)


def weighted_mean(weights: Any, features: Any) -> Any:
    """From `(..., images)` and `(..., images, features)` to `(..., features)`."""
    return (weights[..., None] * features).sum(-2)


def pool(attention: dict[str, Any] | None, features: Any) -> tuple[Any, Any]:
    """Each array of `features`, a named tuple, as its mean under the weights that its `pooled` gets.

    It returns those weights too. Without any `attention` they are equal.
    """
    pooled = features.pooled
    if attention:
        weights = attention_weights(attention, pooled)
    else:
        ones = pooled.__array_namespace__().ones_like(pooled[..., 0])
        weights = ones / ones.sum(-1, keepdims=True)
    return features._make(weighted_mean(weights, array) for array in features), weights
