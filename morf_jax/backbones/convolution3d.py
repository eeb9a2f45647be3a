"""Convolution of volumes, whose maps are `(depth, height, width, batch, channels)`.

XLA's own is very slow on a CPU. There the last spatial axis is worked off first and joins the batch, which
leaves a convolution in two dimensions.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.backbones import winograd
from morf_jax.backbones.convolution import by_patches, convolve
from morf_jax.backbones.sparse import SparseMap
from morf_jax.backbones.window import Window

_TILE = 4


def convolve_3d(
    maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any = None
) -> jax.Array:
    """As `convolve`, with a window for each of the three axes."""
    if kernel.shape[:3] == tuple(window.size for window in windows):
        kernel = kernel[tuple(window.live for window in windows)]
    dtype = np.dtype(dtype or maps.dtype)
    if jax.default_backend() != "cpu":
        way = by_lax
    else:  # a third transform would treble bfloat16's error
        way = by_winograd if dtype == maps.dtype and _suits_winograd(kernel, windows) else by_taps
    return way(maps, kernel.astype(maps.dtype), windows, dtype)


def _suits_winograd(kernel: jax.Array, windows: Sequence[Window]) -> bool:
    """On few voxels, a third transform would swell the kernel more than it saves."""
    if any(window.stride > 1 or window.length < _TILE for window in windows):
        return False
    voxels = math.prod(window.length for window in windows)
    return winograd.is_faster(kernel[0], *windows[:2]) and voxels >= kernel.shape[-1] // 2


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
    # XLA's own convolution only pays for a first layer with many taps.
    way = by_patches if max(slices.stride, rows.stride) > 1 and slices.size == 3 else convolve
    planes = way(maps.reshape(*maps.shape[:2], -1, kernel.shape[2]), kernel, slices, rows, dtype)
    return planes.reshape(*planes.shape[:2], columns.outputs, -1, kernel.shape[-1])


def by_winograd(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    """Minimal filtering along the last axis leaves one convolution for each of its points."""
    slices, rows, columns = windows
    data, taps, back = _transforms(columns)
    tiles = data(maps)  # (points, depth, height, tiles, batch, channels)
    filters = jnp.einsum("pw,dhwcf->pdhcf", taps.astype(kernel.dtype), kernel)
    planes = jax.vmap(lambda planes, kernel: convolve(planes, kernel, slices, rows, dtype))(
        tiles.reshape(*tiles.shape[:3], -1, tiles.shape[-1]), filters
    )
    return back(planes.reshape(*tiles.shape[:-1], kernel.shape[-1]))


@functools.cache
def _taps(window: Window) -> SparseMap:
    return SparseMap(window.under_taps, (2,), (2, 4))


@functools.cache
def _transforms(window: Window) -> tuple[SparseMap, np.ndarray, SparseMap]:
    data, taps, back = winograd.along_axis(
        0, window.length, window.taps, window.padding[0], window.outputs, _TILE
    )
    return SparseMap(data.matrix, (2,), (0, 3)), taps, SparseMap(back.matrix, (0, 3), (2,))
