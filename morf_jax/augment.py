"""Changes to a batch of images, on the device: random ones in training, and every view at prediction."""

from collections.abc import Callable, Collection

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jax.typing import ArrayLike

SHIFT = 1 / 16
"""The largest shift, as a share of the side."""
NOISE = 0.02
"""The noise's standard deviation, where black is 0 and white is 1."""
WARP = {"angle": 0.2, "zoom": 0.2, "stretch": 0.08, "down": 0.05, "right": 0.05}
"""The largest turn in radians, logarithms of two scales, and moves as shares of the sides."""
CONTRAST = {"gamma": 0.3, "gain": 0.15}
"""The largest logarithms of an exponent and of a factor on the pixels."""


def augment(
    key: jax.Array, images: jax.Array, kinds: Collection[str], axis_name: str | None = None
) -> jax.Array:
    """Applies `options.AUGMENTATIONS` named in `kinds` to `(batch, height, width, channels)`.

    A sample's draw depends on `key` and its place in the whole batch, so not on the number of devices.
    """
    first = 0 if axis_name is None else jax.lax.axis_index(axis_name) * len(images)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(len(images)))
    return jax.vmap(lambda key, image: _augment_one(key, image, kinds))(keys, images)


def mean_over_views(
    function: Callable[[jax.Array], jax.Array], images: jax.Array, kinds: Collection[str]
) -> jax.Array:
    """The mean of `function` over every view that the mirrors and turns in `kinds` can give of a batch."""
    rotate, mirror, flip = (kind in kinds for kind in ("rotate", "mirror", "flip"))
    # Among the turns, a flip is a mirror and a half turn.
    varied = (mirror, flip and not (rotate and mirror), rotate, rotate)
    if not any(varied):
        return function(images)

    def of_view(coins: jax.Array) -> jax.Array:
        return function(images[:, *_turned(images.shape[1:3], kinds, *coins)])

    views = np.array(list(np.ndindex(*(1 + varies for varies in varied))), bool)
    return jax.lax.map(of_view, views).mean(0)


def _augment_one(key: jax.Array, image: jax.Array, kinds: Collection[str]) -> jax.Array:
    draw_key, noise_key, warp_key, contrast_key = jax.random.split(key, 4)
    draws = jax.random.uniform(draw_key, (7,))
    height, width, _ = image.shape
    rows, columns = _turned((height, width), kinds, *draws[:4] < 0.5)
    if "shift" in kinds:
        rows, columns = _shifted(rows, height, draws[4]), _shifted(columns, width, draws[5])
    image = image[rows, columns]
    if "reverse" in kinds:
        image = jnp.where(draws[6] < 0.5, image[..., ::-1], image)
    if "warp" in kinds:
        image = _warped(image, **_within(warp_key, WARP))
    if "contrast" in kinds:
        drawn = _within(contrast_key, CONTRAST)
        image = image ** jnp.exp(drawn["gamma"]) * jnp.exp(drawn["gain"])
    if "noise" in kinds:
        image += NOISE * jax.random.normal(noise_key, image.shape, image.dtype)
    return image


def _turned(shape: tuple[int, ...], kinds: Collection[str], *coins: ArrayLike) -> tuple[jax.Array, jax.Array]:
    """The row and the column that each pixel comes from."""
    height, width = shape
    mirror, flip, quarter_turn, half_turn = coins
    rows, columns = jnp.indices((height, width))
    if "rotate" in kinds:
        rows, columns = (
            jnp.where(quarter_turn, columns, rows),
            jnp.where(quarter_turn, width - 1 - rows, columns),
        )
        rows, columns = (
            jnp.where(half_turn, height - 1 - rows, rows),
            jnp.where(half_turn, width - 1 - columns, columns),
        )
    if "mirror" in kinds:
        columns = jnp.where(mirror, width - 1 - columns, columns)
    if "flip" in kinds:
        rows = jnp.where(flip, height - 1 - rows, rows)
    return rows, columns


def _shifted(indices: jax.Array, length: int, draw: jax.Array) -> jax.Array:
    most = max(1, int(SHIFT * length))
    return jnp.clip(indices + (draw * (2 * most + 1)).astype(int) - most, 0, length - 1)


def _within(key: jax.Array, limits: dict[str, float]) -> dict[str, jax.Array]:
    draws = jax.random.uniform(key, (len(limits),), minval=-1, maxval=1)
    return {name: limit * draw for (name, limit), draw in zip(limits.items(), draws, strict=True)}


def _warped(
    image: jax.Array, angle: jax.Array, zoom: jax.Array, stretch: jax.Array, down: jax.Array, right: jax.Array
) -> jax.Array:
    """A bilinear affine map about the centre. Beyond the image, its edge goes on."""
    height, width, _ = image.shape
    rows, columns = jnp.indices((height, width))
    y = (rows - (height - 1) / 2) * jnp.exp(zoom + stretch)
    x = (columns - (width - 1) / 2) * jnp.exp(zoom - stretch)
    sources = [
        jnp.cos(angle) * y - jnp.sin(angle) * x + (height - 1) / 2 + down * height,
        jnp.sin(angle) * y + jnp.cos(angle) * x + (width - 1) / 2 + right * width,
    ]
    return jax.vmap(lambda plane: map_coordinates(plane, sources, order=1, mode="nearest"), 2, 2)(image)
