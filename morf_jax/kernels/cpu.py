"""Convolution of images and volumes on a CPU, by the way that suits each layer.

XLA's own is very slow on volumes. Their depth is worked off first and joins the batch, which leaves planes.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from morf_jax.kernels import winograd
from morf_jax.kernels.direct import directly
from morf_jax.kernels.parts import CACHED, in_parts
from morf_jax.kernels.product import product
from morf_jax.kernels.sparse import SparseMap
from morf_jax.kernels.window import Window

_FEW_CHANNELS = 8
_DEPTH_TILE = 4
_FEWEST_PARTS, _MAPS_TO_KERNEL = 5, 6
"""Each part transforms the kernel again, so it must be much larger than that."""


def convolve_planes(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    """`kernel` has the live taps alone."""
    rows, columns = windows
    if not winograd.is_faster(kernel, rows, columns):
        return (directly if maps.shape[-1] < _FEW_CHANNELS else by_patches)(maps, kernel, windows, dtype)
    way = functools.partial(winograd.by_winograd, kernel=kernel, windows=windows, dtype=dtype)
    if maps.size < max(_FEWEST_PARTS * CACHED, 2 * _MAPS_TO_KERNEL * kernel.size):
        return way(maps)
    part = max(CACHED, _MAPS_TO_KERNEL * kernel.size) / math.prod(maps.shape[1:])
    return in_parts(jax.checkpoint(way), maps, part)  # tiles are made again faster than they are fetched


def by_patches(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    """One matrix product, with a row for each output pixel. XLA's own gradients are far slower on a CPU."""
    rows, columns = windows
    if kernel.shape[:2] != (1, 1) or max(rows.stride, columns.stride) > 1:
        maps = _taps_along(columns, 2, 4)(_taps_along(rows, 1, 3)(maps))
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return product(maps.reshape(-1, len(matrix)), matrix, dtype).reshape(*maps.shape[:3], -1)


@functools.cache
def _taps_along(window: Window, axis: int, place: int) -> SparseMap:
    """Turns an axis of pixels into one of outputs, and puts the pixels under its taps on the axis `place`."""
    return SparseMap(window.under_taps, (axis,), (axis, place))


def convolve_volumes(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    """`kernel` has the live taps alone."""
    exact = dtype == maps.dtype  # a third transform would treble bfloat16's error
    way = _by_winograd if exact and _suits_winograd(kernel, windows) else _by_taps
    return way(maps, kernel, windows, dtype)


def _suits_winograd(kernel: jax.Array, windows: Sequence[Window]) -> bool:
    """On few voxels, a third transform would swell the kernel more than it saves."""
    if any(window.stride > 1 or window.length < _DEPTH_TILE for window in windows):
        return False
    voxels = math.prod(window.length for window in windows)
    return winograd.is_faster(kernel[0], *windows[1:]) and voxels >= kernel.shape[-1] // 2


def _by_taps(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    """The voxels under the depth's taps become channels."""
    slices, rows, columns = windows
    if len(kernel) > 1 or slices.stride > 1:
        maps = _taps_along(slices, 1, 4)(maps)
    kernel = jnp.moveaxis(kernel, 0, 2).reshape(rows.taps, columns.taps, -1, kernel.shape[-1])
    # XLA's own convolution only pays for a first layer with many taps.
    way = by_patches if max(rows.stride, columns.stride) > 1 and rows.size == 3 else convolve_planes
    planes = way(maps.reshape(-1, *maps.shape[2:4], kernel.shape[2]), kernel, (rows, columns), dtype)
    return planes.reshape(-1, slices.outputs, *planes.shape[1:])


def _by_winograd(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    """Minimal filtering along the depth leaves one convolution for each of its points."""
    slices = windows[0]
    data, taps, back = winograd.along_axis(
        0, slices.length, slices.taps, slices.padding[0], slices.outputs, _DEPTH_TILE
    )
    tiles = data(maps)  # (points, batch, tiles, height, width, channels)
    filters = jnp.tensordot(taps.astype(kernel.dtype), kernel, 1)
    planes = jax.vmap(lambda planes, kernel: convolve_planes(planes, kernel, windows[1:], dtype))(
        tiles.reshape(len(tiles), -1, *tiles.shape[3:]), filters
    )
    return back(planes.reshape(*tiles.shape[:-1], kernel.shape[-1]))
