"""Convolution by minimal filtering (Lavin and Gray, 2016), with as few as a quarter of the multiplications.

A tile of pixels and the kernel are both evaluated as polynomials at a few points, multiplied there,
and interpolated back. Every stage is a matrix product, so its gradients are too.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.backbones.window import Window

_POINTS = (0, 1, -1, 0.5, -2, 2)  # small and of both signs, which keeps float32's error near 1e-6
_FEWEST_CHANNELS = 16
_LONGEST_SIDE = 64  # the transforms are dense, so their cost for each pixel grows with the side
_JOINT_PIXELS = 64  # up to here, one product transforms both axes
_SHARED_ABOVE = 6_250_000  # multiplications an image; an exported model does not know its batch size


class _Axis(NamedTuple):
    """The transforms along one axis.

    Attributes:
        data: `(points, tiles, inputs)`.
        taps: `(points, taps)`.
        back: `(outputs, points, tiles)`.
    """

    data: np.ndarray
    taps: np.ndarray
    back: np.ndarray


def is_faster(kernel: jax.Array, rows: Window, columns: Window) -> bool:
    """Whether the saving outweighs transforming the kernel, and the type can bear the rounding."""
    if kernel.dtype.itemsize < 4 or kernel.shape[2] < _FEWEST_CHANNELS:
        return False
    if max(rows.outputs, columns.outputs) > _LONGEST_SIDE:
        return False
    pixels = rows.outputs * columns.outputs
    if rows.stride == 2:
        return rows.size == 7 and pixels >= 64
    return rows.size == 3 and pixels >= 16


def by_winograd(maps: jax.Array, kernel: jax.Array, rows: Window, columns: Window) -> jax.Array:
    before = rows.padding[0], columns.padding[0]
    if rows.stride == 2:
        maps, kernel = _phases(maps, kernel, before)
        before = (before[0] + 1) // 2, (before[1] + 1) // 2
    pixels, (channels, features) = rows.outputs * columns.outputs, kernel.shape[2:]
    tile = 4 if pixels >= features // 8 else 2  # a large tile would swell the kernel more than it saves
    down, across = (
        _axis(maps.shape[axis], kernel.shape[axis], before[axis], window.outputs, tile)
        for axis, window in enumerate((rows, columns))
    )
    convolve = _jointly if pixels <= _JOINT_PIXELS else _axis_by_axis

    def share(points: np.ndarray) -> jax.Array:
        part = _Axis(down.data[points], down.taps[points], down.back[:, points])
        filters = _times(np.kron(part.taps, across.taps), kernel.reshape(-1, channels * features))
        return convolve(maps, filters.reshape(-1, channels, features), part, across)

    # XLA gains little from a second core on a stack of small products, but it runs two stacks side by side.
    work = down.back[0].size * across.back[0].size * channels * features
    shares = np.array_split(np.arange(len(down.taps)), len(down.taps) // 2 if work > _SHARED_ABOVE else 1)
    outputs = functools.reduce(jnp.add, map(share, shares))
    return outputs.reshape(rows.outputs, columns.outputs, -1, features)


def _jointly(maps: jax.Array, filters: jax.Array, down: _Axis, across: _Axis) -> jax.Array:
    pixels, outputs = maps.shape[0] * maps.shape[1], len(down.back) * len(across.back)
    data = np.einsum("ath,buw->abtuhw", down.data, across.data).reshape(-1, pixels)
    back = np.einsum("hat,wbu->hwabtu", down.back, across.back).reshape(outputs, -1)
    tiles = _times(data, maps.reshape(pixels, -1))
    products = tiles.reshape(len(filters), -1, maps.shape[-1]) @ filters
    return _times(back, products.reshape(len(data), -1))


def _axis_by_axis(maps: jax.Array, filters: jax.Array, down: _Axis, across: _Axis) -> jax.Array:
    height, width, _, channels = maps.shape
    points, tiles, _ = down.data.shape
    x = _times(down.data.reshape(-1, height), maps.reshape(height, -1))
    x = _times(across.data.reshape(-1, width), x.reshape(len(x), width, -1))
    x = x.reshape(points, tiles, len(across.data), -1).swapaxes(1, 2)
    y = x.reshape(len(filters), -1, channels) @ filters
    y = y.reshape(points, len(across.data), tiles, -1).swapaxes(1, 2)
    y = _times(across.back.reshape(len(across.back), -1), y.reshape(points * tiles, across.back[0].size, -1))
    return _times(down.back.reshape(len(down.back), -1), y.reshape(len(y), -1))


def _times(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """`matrix @ x`, batched so that XLA need not transpose `x`."""
    return jnp.broadcast_to(matrix.astype(x.dtype), (*x.shape[:-2], *matrix.shape)) @ x


def _phases(maps: jax.Array, kernel: jax.Array, before: tuple[int, int]) -> tuple[jax.Array, jax.Array]:
    """Moves each 2×2 block of pixels, and of taps, into the channels, which turns stride 2 into stride 1."""

    def fold(array: jax.Array, leading: tuple[int, int]) -> jax.Array:
        edges = [(lead, (lead + size) % 2) for lead, size in zip(leading, array.shape, strict=False)]
        array = jnp.pad(array, [*edges, (0, 0), (0, 0)])
        return array.reshape(array.shape[0] // 2, 2, array.shape[1] // 2, 2, *array.shape[2:])

    maps = fold(maps, (0, 0)).transpose(0, 2, 4, 1, 3, 5)
    kernel = fold(kernel, (before[0] % 2, before[1] % 2)).transpose(0, 2, 1, 3, 4, 5)
    return maps.reshape(*maps.shape[:3], -1), kernel.reshape(*kernel.shape[:2], -1, kernel.shape[-1])


@functools.cache
def _axis(length: int, taps: int, before: int, outputs: int, tile: int) -> _Axis:
    count = tile + taps - 1

    def powers(terms: int) -> np.ndarray:
        """Evaluates a polynomial of so many terms at the points, the last of which is infinity."""
        finite = np.vander(np.array(_POINTS[: count - 1], float), terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    starts = range(0, outputs, tile)
    interpolate = np.linalg.inv(powers(count)).T
    data = np.stack([interpolate @ np.eye(count, length, start - before) for start in starts], axis=1)
    back = np.stack([np.eye(outputs, tile, -start) @ powers(tile).T for start in starts], axis=2)
    return _Axis(data, powers(taps), back)
