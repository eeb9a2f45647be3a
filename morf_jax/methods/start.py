"""What a network starts from: its first variables, and the scale of its pixels."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.backbones.network import Network
from morf_jax.backbones.weights import Weights, find_weights, read_weights
from morf_jax.methods.stored_network import (
    in_range,
)
from morf_jax.methods.training_rows import SAMPLED_IMAGES, even_sample
from morf_jax.options import ImageOptions
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.training.compiling import effort


def brightness(dataset: Dataset, rows: np.ndarray, limits: tuple[int, int], rounded: bool) -> tuple[Any, Any]:
    """The mean and the deviation of the pixels in an even sample of the training rows.

    They are compiled in, so folds whose `rounded` ones are equal share their cached programs.
    """
    sample = even_sample(rows, SAMPLED_IMAGES)
    images = (in_range(limits, dataset.take(row)) for row in sample[:, None])
    mean, square = np.mean([(image.mean(), np.mean(image**2)) for image in images], axis=0)
    mean, deviation = float(mean), max(float(square - mean**2), 1e-6) ** 0.5
    return (round(mean, 1), float(f"{deviation:.1g}")) if rounded else (mean, deviation)


def weights_scale(weights: Weights, channels: int) -> tuple[Any, Any]:
    if channels == len(weights.mean):
        return weights.mean, weights.deviation
    return float(np.mean(weights.mean)), float(np.mean(weights.deviation))


def run_once(function: Callable) -> Callable:
    """`jit` without LLVM's optimisation, which spends many seconds on a few random draws."""
    return jax.jit(function, compiler_options=effort(0))


def first_variables(
    network: Network, shape: tuple[int, ...], options: ImageOptions, weights: Weights | None
) -> tuple[dict[str, Any], jax.Array]:
    def initialise(seed: int) -> tuple[Any, jax.Array]:
        network_key, method_key = jax.random.split(jax.random.key(seed))
        variables = network.init(network_key, jnp.zeros((1, *shape)))
        return {"batch_stats": {}, "windows": {}, **variables}, method_key

    def dense_layer(seed: int) -> tuple[Any, jax.Array]:
        variables, key = initialise(seed)
        return variables["params"]["output"], key

    if not (weights and options.pretrained):
        variables, key = run_once(initialise)(options.seed)
        return jax.device_get(variables), key
    like = jax.eval_shape(initialise, 0)[0]
    loaded = read_weights(find_weights(options.pretrained), like, weights)
    loaded["params"]["output"], key = run_once(dense_layer)(options.seed)
    variables = loaded | {"windows": like["windows"]}
    return jax.tree.map(lambda shaped, array: np.asarray(array, shaped.dtype), like, variables), key
