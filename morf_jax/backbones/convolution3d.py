"""Convolution of volumes, whose maps are `(depth, height, width, batch, channels)`.

XLA's own is very slow on a CPU. There the last spatial axis is worked off first and joins the batch, which
leaves a convolution in two dimensions.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from morf_jax.backbones.convolution import convolve
from morf_jax.backbones.sparse import SparseMap
from morf_jax.backbones.window import Window


def convolve_3d(
    maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any = None
) -> jax.Array:
    """As `convolve`, with a window for each of the three axes."""
    if kernel.shape[:3] == tuple(window.size for window in windows):
        kernel = kernel[tuple(window.live for window in windows)]
    way = by_taps if jax.default_backend() == "cpu" else by_lax
    return way(maps, kernel.astype(maps.dtype), windows, np.dtype(dtype or maps.dtype))


def by_lax(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    strides, padding = [window.stride for window in windows], [window.padding for window in windows]
    axes = ("DHWNC", "DHWIO", "DHWNC")
    return jax.lax.conv_general_dilated(
        maps.astype(dtype), kernel.astype(dtype), strides, padding, dimension_numbers=axes
    ).astype(maps.dtype)


def by_taps(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    """The voxels under the last axis's taps become channels."""
    slices, rows, columns = windows
    if kernel.shape[2] > 1 or columns.stride > 1:
        maps = _taps(columns)(maps)
    kernel = kernel.reshape(*kernel.shape[:2], -1, kernel.shape[-1])
    planes = convolve(maps.reshape(*maps.shape[:2], -1, kernel.shape[2]), kernel, slices, rows, dtype)
    return planes.reshape(*planes.shape[:2], columns.outputs, -1, kernel.shape[-1])


@functools.cache
def _taps(window: Window) -> SparseMap:
    first = window.stride * np.arange(window.outputs) - window.padding[0]
    under = first[:, None] + np.arange(window.live.stop - window.live.start)
    return SparseMap(under[..., None] == np.arange(window.length), (2,), (2, 4))
