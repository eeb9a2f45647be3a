"""Plain figures of an image that a backbone may have learned to ignore, and that give away noise."""

import jax
import jax.numpy as jnp

_SCALES = 4
_FLAT = 1e-3


def texture(images: jax.Array) -> jax.Array:
    """Each channel's mean, and the logarithm of the contrast along each axis, at sizes that halve.

    `images` is `(batch, height, width, channels)`, or volumes, where black is 0 and white is 1.

    >>> stripes = jnp.tile(jnp.array([0.0, 1.0]), (1, 4, 2))[..., None]
    >>> [round(value) for value in texture(stripes)[0, 1:].tolist()]
    [-7, 0, -7, -7]
    """
    axes = tuple(range(1, images.ndim - 1))
    figures = list(images.mean(axes).T)
    for _ in range(_SCALES):
        count, *sides, channels = images.shape
        if min(sides) < 2:
            break
        figures += [jnp.log(jnp.abs(jnp.diff(images, axis=axis)).mean((*axes, -1)) + _FLAT) for axis in axes]
        even = images[:, *(slice(side - side % 2) for side in sides)]
        pairs = even.reshape(count, *(length for side in sides for length in (side // 2, 2)), channels)
        images = pairs.mean(tuple(2 * axis for axis in axes))
    return jnp.stack(figures, axis=1)
