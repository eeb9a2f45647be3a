"""Shows a dataset's images, and where a model looks in them."""

import base64
import io
import operator
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib
import numpy as np
import scipy.ndimage
from PIL import Image

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_of, image_part, image_source, with_image
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.report import planes

_LARGEST_SIDE = 256
_TITLE_LENGTH = 24


def has_pictures(dataset: Dataset) -> bool:
    return isinstance(image_source(dataset.source), ImageSource | VolumeSource)


def title(dataset: Dataset, row: int) -> str:
    """The end of the row's id."""
    name = str(dataset.ids[row])
    return name if len(name) <= _TITLE_LENGTH else "…" + name[1 - _TITLE_LENGTH :]


def pixels(dataset: Dataset, row: int) -> np.ndarray:
    """An image in colour or grey, or the middle plane of a volume, in bytes."""
    dataset = image_part(dataset)
    image = dataset.take(np.array([row]))[0].astype(float)
    if isinstance(dataset.source, VolumeSource):
        return np.rint(255 * planes.grey(image[len(image) // 2, ..., 0], dataset.source)).astype(np.uint8)
    black, white = dataset.source_as(ImageSource).range
    if dataset.source_as(ImageSource).kind != "image" or image.shape[-1] != 3:
        image = image[..., (image.shape[-1] - 1) // 2]
    return np.rint(255 * ((image - black) / (white - black)).clip(0, 1)).astype(np.uint8)


def heat(values: np.ndarray) -> np.ndarray:
    """A map of values of 0 or more, smoothed and coloured from black to yellow, in bytes."""
    smooth = scipy.ndimage.gaussian_filter(values, len(values) / 32)
    return matplotlib.colormaps["inferno"](smooth / (smooth.max() or 1), bytes=True)[..., :3]


def data_url(picture: np.ndarray, largest_side: int = _LARGEST_SIDE) -> str:
    image, buffer = Image.fromarray(picture), io.BytesIO()
    image.thumbnail((largest_side, largest_side))
    image.save(buffer, "png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def saliency(predictor: Predictor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """`|gradient × (input - mean)|` of the expected class, summed over channels: `(rows, height, width)`.

    The mean is each channel's own, so a plane that is all padding adds nothing. Volumes give
    `(rows, depth, height, width)`.
    """
    inputs, dataset = dataset.take(rows), image_part(dataset)
    source = dataset.source if isinstance(dataset.source, VolumeSource) else dataset.source_as(ImageSource)
    black, white = source.range
    margin = 1e-3 * (white - black)  # inside the clipping, where the gradient is not cut off

    def expected_class(image: jax.Array, row: Any, arrays: Any) -> jax.Array:
        one = jax.tree.map(lambda values: values[None], with_image(row, image))
        probabilities = predictor.apply(arrays, one).probabilities[0]
        return probabilities @ jnp.arange(len(probabilities))

    gradient, arrays = jax.jit(jax.grad(expected_class)), jax.device_put(predictor.arrays)
    images = image_of(inputs).astype(np.float32).clip(black + margin, white - margin)
    each = [jax.tree.map(operator.itemgetter(place), inputs) for place in range(len(rows))]
    gradients = np.stack([gradient(image, row, arrays) for image, row in zip(images, each, strict=True)])
    means = images.mean(tuple(range(1, images.ndim - 1)), float, keepdims=True)
    return np.abs(gradients * (images - means)).sum(-1)
