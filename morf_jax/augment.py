"""Random changes to a batch of images, on the device."""

from collections.abc import Collection

import jax
import jax.numpy as jnp

SHIFT = 1 / 16
"""The largest shift, as a share of the side."""
NOISE = 0.02
"""The noise's standard deviation, where black is 0 and white is 1."""


def augment(
    key: jax.Array, images: jax.Array, kinds: Collection[str], axis_name: str | None = None
) -> jax.Array:
    """Applies `options.AUGMENTATIONS` named in `kinds` to `(batch, height, width, channels)`.

    A sample's draw depends on `key` and its place in the whole batch, so not on the number of devices.
    """
    first = 0 if axis_name is None else jax.lax.axis_index(axis_name) * len(images)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(len(images)))
    return jax.vmap(lambda key, image: _augment_one(key, image, kinds))(keys, images)


def _augment_one(key: jax.Array, image: jax.Array, kinds: Collection[str]) -> jax.Array:
    draw_key, noise_key = jax.random.split(key)
    draws = jax.random.uniform(draw_key, (7,))
    mirror, flip, reverse, quarter_turn, half_turn = draws[:5] < 0.5
    height, width, _ = image.shape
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
    if "shift" in kinds:
        rows, columns = _shifted(rows, height, draws[5]), _shifted(columns, width, draws[6])
    image = image[rows, columns]
    if "reverse" in kinds:
        image = jnp.where(reverse, image[..., ::-1], image)
    if "noise" in kinds:
        image += NOISE * jax.random.normal(noise_key, image.shape, image.dtype)
    return image


def _shifted(indices: jax.Array, length: int, draw: jax.Array) -> jax.Array:
    most = max(1, int(SHIFT * length))
    return jnp.clip(indices + (draw * (2 * most + 1)).astype(int) - most, 0, length - 1)
