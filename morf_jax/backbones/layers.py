"""The layers that the backbones are made of. They work on `(height, width, batch, channels)`."""

import functools
from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from morf_jax.backbones.convolution import convolve
from morf_jax.backbones.window import Window


class Unit(Protocol):
    """A convolution and its batch norm, under the two given names. A backbone is a function of one."""

    def __call__(
        self, conv: str, norm: str, x: jax.Array, features: int, size: int = 3, stride: int = 1
    ) -> jax.Array: ...


class Conv(nn.Module):
    """A convolution without bias. Initialising it also records its `Window`s, for trimming."""

    features: int
    size: int
    stride: int
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        windows = [Window(length, self.size, self.stride) for length in x.shape[:2]]
        if self.is_initializing():
            shape = (self.size, self.size, x.shape[-1], self.features)
            self.param("kernel", nn.initializers.he_uniform(), shape, x.dtype)
            self.put_variable("windows", "kernel", windows)
        kernel: Any = self.get_variable("params", "kernel")  # `param` would refuse a trimmed one
        return convolve(x.astype(self.dtype), kernel.astype(self.dtype), *windows).astype(x.dtype)


def max_pool(x: jax.Array, size: int, padding: int) -> jax.Array:
    """Pools with stride 2, by slices, which is several times faster on a CPU than `reduce_window`.

    As in PyTorch, the first of equal values gets the gradient. An axis of one pixel stays.
    """
    for axis in (0, 1):
        if x.shape[axis] == 1:
            continue
        edges = [(padding, padding, 0) if i == axis else (0, 0, 0) for i in range(x.ndim)]
        padded = jax.lax.pad(x, x.dtype.type(-jnp.inf), edges)
        starts = padded.shape[axis] - size + 1
        shifted = [jax.lax.slice_in_dim(padded, i, i + starts, 2, axis) for i in range(size)]
        x = functools.reduce(lambda a, b: jnp.where(a >= b, a, b), shifted)
    return x
