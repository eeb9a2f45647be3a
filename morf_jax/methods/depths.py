"""Features from several depths of one pass through a backbone, for a probe."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

DEPTHS, STATISTICS = 4, 3
_FLAT = 1e-6


def tapped(maps: Sequence[Any]) -> list[Any]:
    """Of the maps that a network sowed, the last of which is its result, those after each quarter."""
    return [*(maps[(quarter * (len(maps) - 1) - 1) // DEPTHS] for quarter in range(1, DEPTHS)), maps[-1]]


def pooled_depths(maps: Sequence[jax.Array]) -> jax.Array:
    """For each tapped map, every channel's mean, its deviation, and its mean in the middle half of each side.

    >>> spot = jnp.zeros((1, 4, 4, 1)).at[:, 1:3, 1:3].set(4)
    >>> [round(value, 2) for value in pooled_depths([spot])[0, :3].tolist()]
    [1.0, 1.73, 4.0]
    """
    found = []
    for one in tapped(maps):
        one = one.reshape(maps[-1].shape) if one.ndim == 3 else one  # a ViT's tokens
        one = one.astype(jnp.promote_types(one.dtype, jnp.float32))
        middle = one[:, *(slice(side // 4, side - side // 4) for side in one.shape[1:3])]
        mean = one.mean((1, 2))
        found += [
            mean,
            jnp.sqrt(((one - mean[:, None, None]) ** 2).mean((1, 2)) + _FLAT),
            middle.mean((1, 2)),
        ]
    return jnp.concatenate(found, axis=1)


def shrunk(images: jax.Array, size: tuple[int, int]) -> jax.Array:
    """Each new pixel is the mean over the area that it covers."""
    down, across = (
        _shares(old, new).astype(images.dtype) for old, new in zip(images.shape[1:3], size, strict=True)
    )
    return jnp.einsum("bj,najc->nabc", across, jnp.einsum("ai,nijc->najc", down, images))


def _shares(old: int, new: int) -> np.ndarray:
    """
    >>> (3 * _shares(3, 2)).round().tolist()
    [[2.0, 1.0, 0.0], [0.0, 1.0, 2.0]]
    """
    edges = np.linspace(0, old, new + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(old), 0, 1), axis=0) * new / old
