"""Brings an image's values, channels and size to what a model takes.

A picture is a `(height, width, channels)` array of uint8 or uint16, in which 0 is black and the type's
largest value is white.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from morf_jax.datasets.damage import DamagedFile
from morf_jax.datasets.options import DEFAULT_SIZE, PixelOptions
from ordinal_jax.errors import InputError

WHITE = 2**16 - 1

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class PixelRules:
    """`PixelOptions` as the model stores them.

    Attributes:
        float_white: where there is no `window`, the white of signed and fractional values, whose black is 0.
    """

    height: int
    width: int
    fit: str
    grey: bool
    window: tuple[float, ...]
    middle_slice: bool
    float_white: int | None = None

    @classmethod
    def of(cls, options: PixelOptions) -> "PixelRules":
        size = options.image_size or (DEFAULT_SIZE,)
        return cls(
            size[0], size[-1], options.image_fit, options.channels == 1, options.window, options.middle_slice
        )

    def slice_to_read(self, name: Path | str, count: int) -> int:
        if count > 1 and not self.middle_slice:
            raise InputError(f"{name} has {count} slices. Save one to a file, or train with `middle_slice`.")
        return count // 2


def has_own_scale(values: np.ndarray) -> bool:
    return values.dtype.kind == "u" and values.itemsize <= 2


def to_picture(
    name: str, values: np.ndarray, window: tuple[float, ...], float_white: int | None = None
) -> np.ndarray:
    """8-bit values stay as they are. Deeper ones are spread over `window`; without one, uint16 values stay
    too, and signed and fractional ones are spread from 0 to `float_white`, or else over their own range."""
    values = values.reshape(*values.shape[:2], -1)
    if values.dtype.kind == "u" and (values.itemsize == 1 or (values.itemsize == 2 and not window)):
        return values.astype(f"u{values.itemsize}", copy=False)
    if not np.isfinite(values).all():
        raise DamagedFile(name, "has NaN or infinite pixels")
    if window or not float_white:
        return spread(values, *(window or (float(values.min()), float(values.max()))))
    if float_white < WHITE:
        # An 8-bit image that was only divided by 255 becomes that image again.
        levels = np.clip(values.astype(np.float32) * (255 / float_white), 0, 255)
        if np.abs(levels - np.rint(levels)).max() < (0.07 if values.dtype == np.float16 else 1e-3):
            return np.rint(levels).astype(np.uint8)
    return spread(values, 0, float_white)


def on_black(picture: np.ndarray) -> np.ndarray:
    """A picture whose last channel is its opacity, as it looks on black."""
    opacity = picture[..., -1:] / np.iinfo(picture.dtype).max
    return np.rint(picture[..., :-1] * opacity).astype(picture.dtype)


def spread(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """uint16 values that run from `black` to `white`."""
    share = (values.astype(np.float32) - black) / ((white - black) or 1)
    return np.rint(np.clip(share, 0, 1) * WHITE).astype(np.uint16)


def fit_picture(picture: np.ndarray, recipe: PixelRules) -> np.ndarray:
    """The picture at the recipe's size. One whose three channels are equal has only one afterwards."""
    if picture.shape[2] == 3 and (picture[..., 1:] == picture[..., :1]).all():
        picture = picture[..., :1]
    elif picture.shape[2] == 3 and recipe.grey:
        picture = np.rint((picture * _LUMA).sum(-1, keepdims=True)).astype(picture.dtype)
    if picture.shape[:2] == (recipe.height, recipe.width):
        return picture
    return np.stack([_fit_plane(plane, recipe) for plane in np.moveaxis(picture, 2, 0)], -1)


def _fit_plane(plane: np.ndarray, recipe: PixelRules) -> np.ndarray:
    target, size = np.array([recipe.width, recipe.height]), np.array(plane.shape[::-1])
    drawn, seen = target, size.astype(float)
    if recipe.fit == "pad":
        drawn = np.maximum(1, np.rint(size * (target / size).min()).astype(int))
    elif recipe.fit == "crop":
        seen = np.minimum(size, target / (target / size).max())
    (left, top), (right, bottom) = (size - seen) / 2, (size + seen) / 2
    image = Image.fromarray(plane.astype(np.float32))
    resized = np.asarray(image.resize(drawn.tolist(), Image.Resampling.BILINEAR, (left, top, right, bottom)))
    margins = [(spare // 2, spare - spare // 2) for spare in (target - drawn)[::-1]]
    return np.pad(np.rint(resized).astype(plane.dtype), margins)
