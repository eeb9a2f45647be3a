"""Lays a model's saliency over each image, at the image's own size."""

from collections.abc import Iterator

import matplotlib
import numpy as np
import scipy.ndimage
from PIL import Image

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import Original
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.progress import progress_bar
from ordinal_jax.report import pictures

_OPACITY = 0.7
_SMOOTHING = 1 / 32
_ROWS_AT_ONCE = 256


def heat_maps(predictor: Predictor, dataset: Dataset, rows: np.ndarray) -> Iterator[Image.Image]:
    with progress_bar(desc="Heat maps", total=len(rows), leave=False) as bar:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            for row, values in zip(some, pictures.saliency(predictor, dataset, some), strict=True):
                read = dataset.original
                yield overlay(
                    read(row) if read else Original(pictures.pixels(dataset, row), values.shape), values
                )
                bar.update()


def overlay(original: Original, values: np.ndarray) -> Image.Image:
    """`values`, of 0 or more, have the model's size. Where they are 0, or do not reach, the image stays."""
    image = Image.fromarray(original.pixels).convert("RGB")
    smooth = scipy.ndimage.gaussian_filter(values.astype(np.float32), _SMOOTHING * max(values.shape))
    levels = Image.fromarray(np.rint(255 * smooth / (smooth.max() or 1)).astype(np.uint8))
    centre = np.array(levels.size) / 2
    reach = centre * image.size / original.span[::-1]
    extent = (*(centre - reach), *(centre + reach))
    heat = levels.transform(image.size, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR)
    opacity = heat.point(lambda level: round(_OPACITY * level))
    heat.putpalette(matplotlib.colormaps["autumn"](np.arange(256), bytes=True)[:, :3].tobytes())
    return Image.composite(heat.convert("RGB"), image, opacity)
