"""What an exported model takes: `inputs.pixels.fit_picture` in JAX, for images of any size and channels."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.inputs.pixels import LUMA, WHITE, PixelRules
from morf_jax.inputs.sources import PLACES, PictureSource, ScanSource
from morf_jax.inputs.tiles import how_to_cut
from ordinal_jax.export.front_end import FrontEnd, prepared

_MOST_CHANNELS = 4


def for_pictures(source: PictureSource, dtype: str, bits: int | None) -> FrontEnd:
    """Planes that are no colours are taken as they are."""
    if source.shape[2] not in (1, 3):
        return prepared(source, dtype)
    is_deep = dtype == "uint16"
    given, top = ("uint16", source.range[1]) if is_deep and bits != 8 else ("uint8", 255)

    def save(path: Path, pixels: np.ndarray) -> Path:
        import imagecodecs

        values = np.rint(pixels * (WHITE / top)).astype(np.uint16) if is_deep else pixels
        (path := path.with_suffix(".png")).write_bytes(imagecodecs.png_encode(values))
        return path

    return FrontEnd(
        shape=("height", "width", "channels"),
        dtype=given,
        range=(0, top),
        steps=list(_picture_steps(source, top)),
        apply=functools.partial(fit_pictures, source, top),
        most={"channels": _MOST_CHANNELS},
        save=save,
        options={"window": (0, WHITE)} if is_deep else {},
    )


def for_scans(source: ScanSource, dtype: str, bits: int | None) -> FrontEnd:
    own = "from its 0.5th percentile to three times as far above that as the mean of what lies above its mean"
    spans = [
        ("from {:g} to {:g}".format(*scale.window) + " SUV" * scale.suv + " HU" * scale.ct)
        if scale.window
        else own
        for scale in source.scales
    ]
    spacing = "×".join(f"{step:.6g}" for step in source.spacing)
    return prepared(
        source,
        dtype,
        "Cut off each volume's values at black and white, which run"
        + ", channel by channel," * (len(spans) > 1)
        + f" {'; '.join(spans)}.",
        f"Resample it to voxels of {spacing} mm around {PLACES[source.around]}, by linear interpolation "
        "that is widened as it shrinks, with black outside the scan. The axes run from feet to head, from "
        "front to back, and from the patient's right to the left.",
    )


def _picture_steps(source: PictureSource, top: int) -> Iterator[str]:
    recipe = source.recipe
    yield (
        f"Decode each image, upright and with square pixels, to values from 0 for black to {top} for white. "
        "Its channels come last, and are grey or RGB, with or without opacity. Do not resize it."
    )
    if recipe.window:
        black, white = recipe.window
        yield f"Of values that have over 8 bits, {black:g} is black and {white:g} is white."
    elif recipe.float_white:
        yield f"Of signed or fractional values, 0 is black and {recipe.float_white} is white."
    elif source.stretched:
        yield "Of signed or fractional values, each image's least is black and its greatest is white."
    elif source.dtype == "uint16":
        yield f"In a 16-bit PNG or TIFF file, 0 is black and {source.range[1]} is white."
    if source.dtype == "uint16":
        window = "that window" if recipe.window else "the file's window, or else the range of its stored bits"
        yield f"For DICOM, apply the rescale slope and intercept, and then {window}. Invert MONOCHROME1."
    if recipe.middle_slice:
        yield "Of a file with several slices, take the middle one."
    if source.tiles:
        yield how_to_cut(source.tiles)


def fit_pictures(source: PictureSource, top: int, images: jax.Array, *size: Any) -> jax.Array:
    """What `take` gives for a batch whose white is `top`. With a `size`, only so much of each is read."""
    recipe, (*_, channels) = source.recipe, images.shape
    height, width = size or (jnp.int32(side) for side in images.shape[1:3])
    values = images.astype(np.float32)
    opacity = jnp.where(jnp.int32(channels) % 2 == 0, values[..., -1:], top)
    values = jnp.rint(values * (opacity * (source.range[1] / top**2)))
    mixing = jnp.asarray(_mixings(source.shape[2]))[jnp.int32(channels) - 1][:channels]
    planes = jnp.einsum("nhwc,cp->nphw", values, mixing, precision="highest")
    planes = jnp.rint(planes) if source.shape[2] == 1 else planes
    down, across = _scales(recipe, height, width)
    weights, sums = _weights(images.shape[2], width, recipe.width, *across)
    planes = jnp.matmul(planes, weights, precision="highest") / sums
    weights, sums = _weights(images.shape[1], height, recipe.height, *down)
    fitted = jnp.einsum("nphw,hr->nrwp", planes, weights, precision="highest") / sums[:, None, None]
    return jnp.rint(fitted).astype(source.dtype)


def _mixings(planes: int) -> np.ndarray:
    """For images of one to four channels, each channel's share in each plane."""
    mixings = np.zeros((_MOST_CHANNELS, _MOST_CHANNELS, planes), np.float32)
    mixings[:2, 0], mixings[2:, :3] = 1, np.eye(3) if planes == 3 else LUMA[:, None]
    return mixings


def _scales(recipe: PixelRules, height: Any, width: Any) -> list[tuple[Any, Any, Any]]:
    """For each axis: so many old pixels make so many new ones, of which so many are drawn."""
    sides = (height, recipe.height), (width, recipe.width)
    if recipe.fit == "stretch":
        return [(old, new, new) for old, new in sides]
    if recipe.fit == "crop":
        by_height = height * recipe.width < width * recipe.height
        old, new = (jnp.where(by_height, *pair) for pair in zip(*sides, strict=True))
        return [(old, new, drawn) for _, drawn in sides]
    with jax.enable_x64():  # a side that falls midway between two sizes goes the way that float64 rounds it
        olds = [old.astype(np.float64) for old, _ in sides]
        factor = jnp.minimum(recipe.height / olds[0], recipe.width / olds[1])
        drawn = [jnp.maximum(jnp.rint(old * factor).astype(np.float32), 1).astype(np.int32) for old in olds]
    return [(old, new, new) for (old, _), new in zip(sides, drawn, strict=True)]


def _weights(held: Any, length: Any, target: int, old: Any, new: Any, drawn: Any) -> tuple[Any, Any]:
    """Pillow's triangle filter, `(held, target)`, and its sums. As whole numbers, they are exact."""
    pixels, places = jnp.arange(held, dtype=np.int32)[:, None], jnp.arange(target, dtype=np.int32)
    places -= (target - drawn) // 2
    apart = abs((2 * pixels + 1 - length) * new - (2 * places + 1 - drawn) * old)
    inside = (pixels < length) & (places >= 0) & (places < drawn)
    weights = jnp.where(inside, jnp.maximum(2 * jnp.maximum(old, new) - apart, 0), 0).astype(np.float32)
    return weights, jnp.maximum(weights.sum(0), 1)
