"""Brings an image's values, channels and size to what a model takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from morf_jax.inputs.limits import DamagedFile
from morf_jax.inputs.options import DEFAULT_SIZE, PixelOptions
from ordinal_jax.errors import InputError

WHITE = 2**16 - 1

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Tiles(NamedTuple):
    """Of a large image: its size, and the top and left of the tiles that are kept."""

    height: int
    width: int
    corners: list
    brightest: int
    digest: str


class Picture(NamedTuple):
    """A decoded image.

    Attributes:
        pixels: `(height, width, channels)`, uint8 or uint16. 0 is black, and the type's largest value white.
            A volume has its depth first, and its source's white.
        scale: "unstated" for 16-bit values that may be meant to use fewer bits, and "stretched" for values
            that were spread over their own range.
        aspect: a pixel's height over its width.
        remark: what is doubtful about it.
        patient: DICOM's patient id.
        series: the UID of the DICOM series of which it is a slice.
        tiles: if the pixels are only the overview of an image that is cut into tiles, those.
    """

    pixels: np.ndarray
    scale: str = ""
    aspect: float = 1.0
    remark: str = ""
    patient: str = ""
    series: str = ""
    tiles: Tiles | None = None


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
        size = options.image_size or (getattr(options, "tiles", None) or DEFAULT_SIZE,)
        return cls(
            size[0], size[-1], options.image_fit, options.channels == 1, options.window, options.middle_slice
        )

    def slice_to_read(self, name: Path | str, count: int) -> int:
        if count > 1 and not self.middle_slice:
            raise InputError(
                f"{name} has {count} slices. Train on whole volumes with `dataset=volumes` or on one slice "
                "with `middle_slice`, or save one slice to a file."
            )
        return count // 2


def has_own_scale(values: np.ndarray) -> bool:
    return values.dtype.kind == "u" and values.itemsize <= 2


def to_picture(
    name: str, values: np.ndarray, window: tuple[float, ...] = (), float_white: int | None = None
) -> Picture:
    """8-bit values stay as they are. Deeper ones are spread over `window`; without one, uint16 values stay
    too, and signed and fractional ones are spread from 0 to `float_white`, or else over their own range."""
    values = values.reshape(*values.shape[:2], -1)
    if has_own_scale(values) and (values.itemsize == 1 or not window):
        return _as_stored(values.astype(f"u{values.itemsize}", copy=False))
    if not (finite := np.isfinite(values)).any():
        raise DamagedFile(name, "has only NaN or infinite pixels")
    if not finite.all():
        picture = to_picture(name, np.where(finite, values, values[finite].min()), window, float_white)
        remark = (
            f"{(~finite).sum():,} of its {finite.size:,} values are NaN or infinite, and are read as black"
        )
        return picture._replace(pixels=picture.pixels * finite, remark=remark)
    if window:
        return Picture(spread(values, *window))
    if not float_white:
        return Picture(spread(values, float(values.min()), float(values.max())), "stretched")
    picture, low, high = _up_to(values, float_white), float(values.min()), float(values.max())
    if low < -float_white / 10 or high > 1.1 * float_white:
        remark = f"its values run from {low:.4g} to {high:.4g}, and are cut off at 0 and {float_white}"
    elif 0 < high <= 1 < float_white:
        remark = f"its values are at most 1, where white is {float_white}"
    else:
        return picture
    return picture._replace(remark=remark)


def _up_to(values: np.ndarray, white: int) -> Picture:
    if white == WHITE:
        return _as_stored(spread(values, 0, WHITE))
    # An 8-bit image that was only divided by 255 becomes that image again.
    levels = np.clip(values.astype(np.float32) * (255 / white), 0, 255)
    if np.abs(levels - np.rint(levels)).max() < (0.07 if values.dtype == np.float16 else 1e-3):
        return Picture(np.rint(levels).astype(np.uint8))
    return Picture(spread(values, 0, white))


def _as_stored(pixels: np.ndarray) -> Picture:
    """Multiples of 257 are 8-bit values that were widened to the whole range."""
    return Picture(pixels, "unstated" if pixels.itemsize == 2 and (pixels % 257).any() else "")


def pixel_aspect(height: float | None, width: float | None) -> float:
    """Sides that differ by under 1% count as equal, and so do those that cannot be meant."""
    aspect = float(height or 0) / float(width or "nan")
    return aspect if 0.01 < aspect < 100 and abs(aspect - 1) > 0.01 else 1.0


def on_black(picture: np.ndarray) -> np.ndarray:
    """A picture whose last channel is its opacity, as it looks on black."""
    opacity = picture[..., -1:] / np.iinfo(picture.dtype).max
    return np.rint(picture[..., :-1] * opacity).astype(picture.dtype)


def spread(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """uint16 values that run from `black` to `white`."""
    share = (values.astype(np.float32) - black) / ((white - black) or 1)
    return np.rint(np.clip(share, 0, 1) * WHITE).astype(np.uint16)


def widened(values: np.ndarray, dtype: str, white: int) -> np.ndarray:
    """Values of another type than `dtype` are scaled, so that their largest becomes `white`."""
    return values if values.dtype == dtype else np.rint(values * (white / np.iinfo(values.dtype).max))


def fit_picture(picture: np.ndarray, recipe: PixelRules, aspect: float = 1.0) -> np.ndarray:
    """The picture at the recipe's size. One whose three channels are equal has only one afterwards."""
    if picture.shape[2] == 3 and (picture[..., 1:] == picture[..., :1]).all():
        picture = picture[..., :1]
    elif picture.shape[2] == 3 and recipe.grey:
        picture = np.rint((picture * LUMA).sum(-1, keepdims=True)).astype(picture.dtype)
    if picture.shape[:2] == (recipe.height, recipe.width) and aspect == 1:
        return picture
    return np.stack([_fit_plane(plane, recipe, aspect) for plane in np.moveaxis(picture, 2, 0)], -1)


def _fit_plane(plane: np.ndarray, recipe: PixelRules, aspect: float) -> np.ndarray:
    target, size = np.array([recipe.width, recipe.height]), np.array(plane.shape[::-1])
    drawn, seen = target, size.astype(float)
    shown = size * (1, aspect)
    if recipe.fit == "pad":
        drawn = np.maximum(1, np.rint(shown * (target / shown).min()).astype(int))
    elif recipe.fit == "crop":
        seen = np.minimum(size, target / (target / shown).max() / (1, aspect))
    (left, top), (right, bottom) = (size - seen) / 2, (size + seen) / 2
    image = Image.fromarray(plane.astype(np.float32))
    resized = np.asarray(image.resize(drawn.tolist(), Image.Resampling.BILINEAR, (left, top, right, bottom)))
    margins = [(spare // 2, spare - spare // 2) for spare in (target - drawn)[::-1]]
    return np.pad(np.rint(resized).astype(plane.dtype), margins)
