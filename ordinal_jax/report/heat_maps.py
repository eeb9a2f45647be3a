"""Lays a model's saliency over each image, at the image's own size, or over three planes of a volume."""

import math
from collections.abc import Iterator

import matplotlib
import numpy as np
import scipy.ndimage
from PIL import Image

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_part
from ordinal_jax.data.sources import Original, VolumeSource
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.progress import progress_bar
from ordinal_jax.report import pictures, planes

_OPACITY = 0.7
_SMOOTHING = 1 / 32
_ROWS_AT_ONCE, _VOXELS_AT_ONCE = 256, 2**24
_PLANE_SIDE = 320


def heat_maps(predictor: Predictor, dataset: Dataset, rows: np.ndarray) -> Iterator[Image.Image]:
    images, count = image_part(dataset), _ROWS_AT_ONCE
    if isinstance(images.source, VolumeSource):
        count = max(1, min(count, _VOXELS_AT_ONCE // math.prod(images.source.shape)))
    with progress_bar(desc="Heat maps", total=len(rows), leave=False) as bar:
        for start in range(0, len(rows), count):
            some = rows[start : start + count]
            for row, values in zip(some, pictures.saliency(predictor, dataset, some), strict=True):
                if isinstance(images.source, VolumeSource):
                    yield planes.stacked(volume_strips(images, row, values, _PLANE_SIDE))
                elif dataset.original:
                    yield overlay(dataset.original(row), values)
                else:
                    yield overlay(Original(pictures.pixels(dataset, row), values.shape), values)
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
    return _coloured(image, heat)


def volume_strips(volumes: Dataset, row: int, values: np.ndarray, side: int) -> list[Image.Image]:
    """The three planes through the strongest of `values`: of each channel, then the first under the heat."""
    source, volume = volumes.source_as(VolumeSource), volumes.take(np.array([row]))[0]
    heat = planes.smoothed(values, source)
    voxel = planes.strongest(heat)
    strips = [
        planes.strip(planes.grey(one, source), voxel, source, side) for one in np.moveaxis(volume, -1, 0)
    ]
    under_heat = _coloured(strips[0].convert("RGB"), planes.strip(heat, voxel, source, side))
    return [planes.lettered(strip) for strip in (*strips, under_heat)]


def _coloured(image: Image.Image, heat: Image.Image) -> Image.Image:
    opacity = heat.point(lambda level: round(_OPACITY * level))
    heat.putpalette(matplotlib.colormaps["autumn"](np.arange(256), bytes=True)[:, :3].tobytes())
    return Image.composite(heat.convert("RGB"), image, opacity)
