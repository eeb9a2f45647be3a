"""Plain figures of an image that a backbone may have learned to ignore, and that give away noise."""

import jax
import jax.numpy as jnp

_SCALES = 4
_FLAT = 1e-3


def texture(images: jax.Array) -> jax.Array:
    """Each channel's mean, and the logarithm of the contrast down and across, at sizes that halve.

    `images` is `(batch, height, width, channels)`, where black is 0 and white is 1.

    >>> stripes = jnp.tile(jnp.array([0.0, 1.0]), (1, 4, 2))[..., None]
    >>> [round(value) for value in texture(stripes)[0, 1:].tolist()]
    [-7, 0, -7, -7]
    """
    figures = list(images.mean((1, 2)).T)
    for _ in range(_SCALES):
        count, height, width, channels = images.shape
        if min(height, width) < 2:
            break
        figures += [jnp.log(jnp.abs(jnp.diff(images, axis=axis)).mean((1, 2, 3)) + _FLAT) for axis in (1, 2)]
        even = images[:, : height - height % 2, : width - width % 2]
        images = even.reshape(count, height // 2, 2, width // 2, 2, channels).mean((2, 4))
    return jnp.stack(figures, axis=1)
