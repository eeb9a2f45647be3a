"""Shows a dataset's images, and where a model looks in them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes

from launch.stored import Predictor
from ordinal_jax.dataset import Dataset

_TITLE_LENGTH = 22


def has_pictures(dataset: Dataset) -> bool:
    return "range" in dataset.source


def draw(axes: Axes, dataset: Dataset, row: int) -> None:
    """An image in colour or grey, or the middle plane of a volume, under the end of its id."""
    image = dataset.take(np.array([row]))[0].astype(float)
    black, white = dataset.source["range"]
    if dataset.source["kind"] != "image" or image.shape[-1] != 3:
        image = image[..., (image.shape[-1] - 1) // 2]
    axes.imshow(((image - black) / (white - black)).clip(0, 1), cmap="gray", vmin=0, vmax=1)
    name = str(dataset.ids[row])
    axes.set_title(name if len(name) <= _TITLE_LENGTH else "…" + name[1 - _TITLE_LENGTH :], fontsize=6.5)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def saliency(predictor: Predictor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """The size of the expected class's gradient at each pixel, over all channels: `(rows, height, width)`."""
    black, white = dataset.source["range"]
    margin = 1e-3 * (white - black)  # inside the clipping, where the gradient is not cut off

    def expected_class(image: jax.Array, arrays: Any) -> jax.Array:
        probabilities = predictor.apply(arrays, image).probabilities
        return jnp.sum(probabilities * jnp.arange(probabilities.shape[1]))

    gradient = jax.jit(jax.grad(expected_class))
    images = dataset.take(rows).astype(np.float32).clip(black + margin, white - margin)
    return np.stack([np.linalg.norm(gradient(image[None], predictor.arrays)[0], axis=-1) for image in images])
