"""Shows a dataset's images, and under a heat map where a model looks in them."""

import base64
import io
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ordinal_jax.data.cases import Bag
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_of, image_part, image_source, with_image
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.report import planes
from ordinal_jax.report.page import Card
from ordinal_jax.training.compiling import effort

_THUMBNAIL_SIDE, _PLANE_SIDE = 160, 320
_TITLE_LENGTH = 24
_OPACITY = 0.7
_ROWS_AT_ONCE, _VOXELS_AT_ONCE = 256, 2**24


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


def thumbnail(dataset: Dataset, row: int) -> Image.Image:
    return ImageOps.contain(Image.fromarray(pixels(dataset, row)), (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))


def card(dataset: Dataset, row: int, shown: Sequence[Image.Image], lines: Sequence[str] = ()) -> Card:
    return Card(title(dataset, row), list(map(_data_url, shown)), lines)


def _data_url(image: Image.Image) -> str:
    image.save(buffer := io.BytesIO(), "png")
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
        one = jax.tree.map(
            lambda values: values[None], with_image(row, Bag(image[None]) if dataset.cases else image)
        )
        probabilities = predictor.apply(arrays, one).probabilities[0]
        return probabilities @ jnp.arange(len(probabilities))

    images = image_of(inputs).astype(np.float32).clip(black + margin, white - margin)
    gradient = jax.jit(jax.grad(expected_class), compiler_options=effort(images.size))
    arrays = jax.device_put(predictor.arrays)
    each = [jax.tree.map(operator.itemgetter(place), inputs) for place in range(len(rows))]
    gradients = np.stack([gradient(image, row, arrays) for image, row in zip(images, each, strict=True)])
    means = images.mean(tuple(range(1, images.ndim - 1)), float, keepdims=True)
    return np.abs(gradients * (images - means)).sum(-1)


def heat_maps(
    predictor: Predictor, dataset: Dataset, rows: np.ndarray
) -> Iterator[tuple[Image.Image, np.ndarray]]:
    """For each row, a picture with its colour scale, and the heat from 0 to 1 on the model's own grid."""
    images, count = image_part(dataset), _ROWS_AT_ONCE
    if isinstance(source := images.source, VolumeSource):
        count = max(1, min(count, _VOXELS_AT_ONCE // math.prod(source.shape)))
    for start in range(0, len(rows), count):
        some = rows[start : start + count]
        for row, values in zip(some, saliency(predictor, dataset, some), strict=True):
            if isinstance(source, VolumeSource):
                picture = planes.stacked(volume_strips(images, row, values, _PLANE_SIDE))
            elif dataset.views.original:
                original = dataset.views.original(row)
                picture = under_heat(Image.fromarray(original.pixels), values, original.span)
            else:
                picture = under_heat(Image.fromarray(pixels(dataset, row)), values)
            yield with_scale(picture), planes.smoothed(values, getattr(source, "spacing", (1, 1)))


def under_heat(
    image: Image.Image, values: np.ndarray, span: tuple[float, float] | None = None
) -> Image.Image:
    """`values` cover the image, or a `span` as `Original` has it. Where they are 0, the image stays."""
    levels = Image.fromarray(np.rint(255 * planes.smoothed(values, (1, 1))).astype(np.uint8))
    centre = np.array(levels.size) / 2
    reach = centre * image.size / (span[::-1] if span else image.size)
    extent = (*(centre - reach), *(centre + reach))
    return coloured(
        image, levels.transform(image.size, Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR)
    )


def volume_strips(volumes: Dataset, row: int, values: np.ndarray | None, side: int) -> list[Image.Image]:
    """Each channel's three planes, through the middle or the strongest of `values`. Those follow as heat."""
    source, volume = volumes.source_as(VolumeSource), volumes.take(np.array([row]))[0]
    heat = np.zeros(volume.shape[:3]) if values is None else planes.smoothed(values, source.spacing)
    voxel = planes.strongest(heat)
    strips = [
        planes.strip(planes.grey(one, source), voxel, source, side) for one in np.moveaxis(volume, -1, 0)
    ]
    if values is not None:
        strips.append(coloured(strips[0], planes.strip(heat, voxel, source, side)))
    return list(map(planes.lettered, strips))


def with_scale(picture: Image.Image) -> Image.Image:
    """The picture above a bar of the heat's colours, as they look on grey, from none to its strongest."""
    width, size = picture.width, max(10, picture.width // 48)
    ramp = Image.fromarray(np.tile(np.linspace(0, 255, width).round().astype(np.uint8), (size, 1)))
    whole = Image.new("RGB", (width, picture.height + 5 * size // 2), "white")
    whole.paste(picture)
    whole.paste(coloured(Image.new("L", ramp.size, 96), ramp), (0, picture.height + size // 5))
    pen, font = ImageDraw.Draw(whole), ImageFont.load_default(size)
    least, most = ("no effect", "strongest") if width >= 10 * size else ("0", "1")
    pen.text((1, whole.height), least, "black", font, "ld")
    pen.text((width - 1, whole.height), most, "black", font, "rd")
    return whole


def coloured(image: Image.Image, heat: Image.Image) -> Image.Image:
    opacity = heat.point(lambda level: round(_OPACITY * level))
    heat.putpalette(matplotlib.colormaps["autumn"](np.arange(256), bytes=True)[:, :3].tobytes())
    return Image.composite(heat.convert("RGB"), image.convert("RGB"), opacity)
