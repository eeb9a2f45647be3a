"""Convolution with PyTorch's padding, written for each backend as it runs fastest.

On the small maps of a CT crop, many taps of a kernel only ever meet padding. They are left out.
"""

from dataclasses import dataclass

import jax
import numpy as np


@jax.tree_util.register_static
@dataclass(frozen=True)
class Window:
    """How a kernel of `size` taps moves along one axis of `length` pixels, padded by `size // 2`."""

    length: int
    size: int
    stride: int

    @property
    def outputs(self) -> int:
        return (self.length - 1) // self.stride + 1

    @property
    def live(self) -> slice:
        """The taps that meet a pixel."""
        centre = self.size // 2
        return slice(max(0, centre - (self.outputs - 1) * self.stride), min(self.size, centre + self.length))

    @property
    def padding(self) -> tuple[int, int]:
        """The zeros that the live taps need; negative where they never reach the last pixels."""
        before = self.size // 2 - self.live.start
        reach = (self.outputs - 1) * self.stride + self.live.stop - self.live.start
        return before, reach - before - self.length


def convolve(images: jax.Array, kernel: jax.Array, rows: Window, columns: Window) -> jax.Array:
    """Convolves `(batch, height, width, channels)` with a kernel, whole or cut to its live taps."""
    if kernel.shape[:2] == (rows.size, columns.size):
        kernel = kernel[rows.live, columns.live]
    if jax.default_backend() == "cpu":
        return _by_patches(images, kernel, rows, columns)
    strides, padding = (rows.stride, columns.stride), (rows.padding, columns.padding)
    return jax.lax.conv_general_dilated(
        images, kernel, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _by_patches(images: jax.Array, kernel: jax.Array, rows: Window, columns: Window) -> jax.Array:
    """XLA's CPU convolutions reach half the speed of its matrix products, and a quarter in the gradient."""
    edges = [(0, 0, 0), (*rows.padding, 0), (*columns.padding, 0), (0, 0, 0)]
    padded = jax.lax.pad(images, images.dtype.type(0), edges)
    r = rows.stride * np.arange(rows.outputs)[:, None, None, None] + np.arange(kernel.shape[0])[:, None]
    c = columns.stride * np.arange(columns.outputs)[:, None, None] + np.arange(kernel.shape[1])
    patches = padded.at[:, r, c].get(mode="promise_in_bounds")
    matrix = kernel.reshape(-1, kernel.shape[-1])
    return (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], -1)
