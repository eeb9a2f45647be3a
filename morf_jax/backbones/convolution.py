"""Convolution with PyTorch's padding, written for each backend as it runs fastest.

Maps are `(height, width, batch, channels)`, so that moving pixels moves long runs of memory.
"""

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.backbones import winograd
from morf_jax.backbones.window import Window


def convolve(maps: jax.Array, kernel: jax.Array, rows: Window, columns: Window) -> jax.Array:
    """Convolves `(height, width, batch, channels)` with a kernel, whole or cut to its live taps."""
    if kernel.shape[:2] == (rows.size, columns.size):
        kernel = kernel[rows.live, columns.live]
    if jax.default_backend() != "cpu":
        return by_lax(maps, kernel, rows, columns)
    if winograd.is_faster(kernel, rows, columns):
        return winograd.by_winograd(maps, kernel, rows, columns)
    return by_patches(maps, kernel, rows, columns)


def by_lax(maps: jax.Array, kernel: jax.Array, rows: Window, columns: Window) -> jax.Array:
    strides, padding = (rows.stride, columns.stride), (rows.padding, columns.padding)
    return jax.lax.conv_general_dilated(
        maps, kernel, strides, padding, dimension_numbers=("HWNC", "HWIO", "HWNC")
    )


def by_patches(maps: jax.Array, kernel: jax.Array, rows: Window, columns: Window) -> jax.Array:
    """XLA's CPU convolutions reach half the speed of its matrix products, and a quarter in the gradient."""
    if kernel.shape[:2] == (1, 1):
        patches = maps[:: rows.stride, :: columns.stride]
    elif rows.stride == 2 and min(rows.outputs, columns.outputs) >= 8 and maps.shape[-1] >= 16:
        patches = _sliced(maps, kernel.shape[:2], rows, columns)
    else:
        r = rows.stride * np.arange(rows.outputs)[:, None, None, None] + np.arange(kernel.shape[0])[:, None]
        c = columns.stride * np.arange(columns.outputs)[:, None, None] + np.arange(kernel.shape[1])
        patches = jnp.moveaxis(_padded(maps, rows, columns).at[r, c].get(mode="promise_in_bounds"), 4, 2)
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], -1)


def _sliced(maps: jax.Array, taps: tuple[int, ...], rows: Window, columns: Window) -> jax.Array:
    """The patches of stride 2. On large maps, a slice for each tap beats one gather."""
    padded, height, width = _padded(maps, rows, columns), 2 * rows.outputs - 1, 2 * columns.outputs - 1
    slices = [
        jax.lax.slice(padded, (i, j, 0, 0), (i + height, j + width, *maps.shape[2:]), (2, 2, 1, 1))
        for i, j in np.ndindex(taps)
    ]
    return jnp.concatenate(slices, axis=-1)


def _padded(maps: jax.Array, rows: Window, columns: Window) -> jax.Array:
    """Pads by a scatter, which XLA less often fuses, with the layer before it, into every tap's gather."""
    shape = [window.length + window.padding[0] + max(window.padding[1], 0) for window in (rows, columns)]
    corner = np.array([rows.padding[0], columns.padding[0]], np.int32)
    numbers = jax.lax.ScatterDimensionNumbers((0, 1, 2, 3), (), (0, 1))
    zeros = jnp.zeros((*shape, *maps.shape[2:]), maps.dtype)
    return jax.lax.scatter_add(zeros, corner, maps, numbers, unique_indices=True, mode="promise_in_bounds")
