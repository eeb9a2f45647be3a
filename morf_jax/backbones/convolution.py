"""Convolution with PyTorch's padding, written for each backend as it runs fastest.

Maps are `(height, width, batch, channels)`, so that moving pixels moves long runs of memory.
"""

import functools
from typing import Any

import jax
import numpy as np

from morf_jax.backbones import winograd
from morf_jax.backbones.direct import directly
from morf_jax.backbones.product import product
from morf_jax.backbones.sparse import SparseMap
from morf_jax.backbones.window import Window

_FEW_CHANNELS = 8


def convolve(
    maps: jax.Array, kernel: jax.Array, rows: Window, columns: Window, dtype: Any = None
) -> jax.Array:
    """Convolves `(height, width, batch, channels)` with a kernel, whole or cut to its live taps.

    The factors of its products are rounded to `dtype`, if one is given. The result has the type of `maps`.
    """
    if kernel.shape[:2] == (rows.size, columns.size):
        kernel = kernel[rows.live, columns.live]
    if jax.default_backend() != "cpu":
        way = by_lax
    elif winograd.is_faster(kernel, rows, columns):
        way = winograd.by_winograd
    else:
        way = directly if maps.shape[-1] < _FEW_CHANNELS else by_patches
    return way(maps, kernel.astype(maps.dtype), rows, columns, np.dtype(dtype or maps.dtype))


def by_lax(maps: jax.Array, kernel: jax.Array, rows: Window, columns: Window, dtype: Any) -> jax.Array:
    strides, padding = (rows.stride, columns.stride), (rows.padding, columns.padding)
    return jax.lax.conv_general_dilated(
        maps.astype(dtype), kernel.astype(dtype), strides, padding, dimension_numbers=("HWNC", "HWIO", "HWNC")
    ).astype(maps.dtype)


def by_patches(maps: jax.Array, kernel: jax.Array, rows: Window, columns: Window, dtype: Any) -> jax.Array:
    """One matrix product, with a row for each output pixel. XLA's own gradients are far slower on a CPU."""
    if kernel.shape[:2] != (1, 1) or rows.stride > 1:
        maps = _taps(columns, 1)(_taps(rows, 0)(maps))
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return product(maps.reshape(-1, len(matrix)), matrix, dtype).reshape(*maps.shape[:3], -1)


@functools.cache
def _taps(window: Window, axis: int) -> SparseMap:
    """Turns an axis of pixels into one of outputs, and puts the pixels under its taps before the channels."""
    return SparseMap(window.under_taps, (axis,), (axis, 3 + axis))
