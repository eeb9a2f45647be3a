"""Convolution by minimal filtering (Lavin and Gray, 2016), with as few as a quarter of the multiplications.

A tile of pixels and the kernel are both evaluated as polynomials at a few points, multiplied there,
and interpolated back. Each transform is two sparse maps, one down the rows and one across the columns.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.kernels.product import product
from morf_jax.kernels.sparse import SparseMap
from morf_jax.kernels.window import Window

# By their number, without infinity. Pairs of opposite sign make the transforms sparse.
_POINTS = {
    2: (0,),
    3: (0, 1),
    4: (0, 1, -1),
    5: (0, 1, -1, 0.5),
    6: (0, 0.625, -0.625, 1.5, -1.5),
    7: (0, 1, -1, 0.5, -2, 2),
}
_FEWEST_CHANNELS = 16
_TRANSFORM, _KERNEL_ROWS = 128, 64
"""The transforms take as long as a product with so many more features, and so many more rows."""


class _Axis(NamedTuple):
    """The transforms along one axis: of the pixels, of the kernel, and back to the outputs."""

    data: SparseMap
    taps: np.ndarray
    back: SparseMap


def is_faster(kernel: jax.Array, rows: Window, columns: Window) -> bool:
    """Whether the saving outweighs the transforms."""
    if kernel.shape[2] < _FEWEST_CHANNELS or min(rows.outputs, columns.outputs) < 4:
        return False
    if rows.stride == 2:
        return rows.size == 7 and rows.outputs * columns.outputs >= 64
    return rows.size == 3


def by_winograd(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    rows, columns = windows
    before = rows.padding[0], columns.padding[0]
    if rows.stride == 2:
        maps, kernel = _phases(maps, kernel, before)
        before = (before[0] + 1) // 2, (before[1] + 1) // 2
        dtype = maps.dtype  # with seven points, bfloat16 would err by 4%
    channels, features = kernel.shape[2:]

    def cost(tile: int) -> float:
        tiles = len(maps) * math.ceil(rows.outputs / tile) * math.ceil(columns.outputs / tile)
        return (tile + len(kernel) - 1) ** 2 * (tiles * (1 + _TRANSFORM / features) + _KERNEL_ROWS)

    tile = min(2, 3, 4, key=cost)
    down, across = (
        along_axis(axis, maps.shape[1 + axis], kernel.shape[axis], before[axis], window.outputs, tile)
        for axis, window in enumerate(windows)
    )
    filters = np.kron(down.taps, across.taps).astype(kernel.dtype) @ kernel.reshape(-1, channels * features)
    tiles = across.data(down.data(maps))  # (points, points, batch, tiles, tiles, channels)
    stacks = tiles.reshape(len(filters), -1, channels), filters.reshape(-1, channels, features)
    return down.back(across.back(product(*stacks, dtype).reshape(*tiles.shape[:-1], features)))


def _phases(maps: jax.Array, kernel: jax.Array, before: tuple[int, int]) -> tuple[jax.Array, jax.Array]:
    """Moves each 2×2 block of pixels, and of taps, into the channels, which turns stride 2 into stride 1."""

    def fold(array: jax.Array, leading: tuple[int, int]) -> jax.Array:
        edges = [(lead, (lead + size) % 2) for lead, size in zip(leading, array.shape[1:3], strict=True)]
        array = jnp.pad(array, [(0, 0), *edges, (0, 0)])
        count, height, width, rest = array.shape
        return array.reshape(count, height // 2, 2, width // 2, 2, rest).transpose(0, 1, 3, 2, 4, 5)

    maps = fold(maps, (0, 0))
    taps = fold(kernel.reshape(1, *kernel.shape[:2], -1), (before[0] % 2, before[1] % 2))[0]
    return maps.reshape(*maps.shape[:3], -1), taps.reshape(*taps.shape[:2], -1, kernel.shape[-1])


@functools.cache
def along_axis(axis: int, length: int, taps: int, before: int, outputs: int, tile: int) -> _Axis:
    count = tile + taps - 1

    def powers(terms: int) -> np.ndarray:
        """Evaluates a polynomial of so many terms at the points, the last of which is infinity."""
        finite = np.vander(np.array(_POINTS[count], float), terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    starts = range(0, outputs, tile)
    interpolate = np.linalg.inv(powers(count)).T
    data = np.stack([interpolate @ np.eye(count, length, start - before) for start in starts], axis=1)
    back = np.stack([np.eye(outputs, tile, -start) @ powers(tile).T for start in starts], axis=2)
    pixels, tiles = ((3,), (1, 4)) if axis else ((1,), (0, 2))
    fuses = axis == 1  # with the rounding of a factor
    return _Axis(SparseMap(data, pixels, tiles, fuses), powers(taps), SparseMap(back, tiles, pixels, fuses))
