"""The layers that the backbones are made of. They work on `(height, width, batch, channels)`.

The maps of volumes have their depth in front of that.
"""

from typing import Any, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from morf_jax.backbones.convolution import convolve
from morf_jax.backbones.convolution3d import convolve_3d
from morf_jax.backbones.window import Window
from ordinal_jax.training.devices import device_mean

_MOMENTUM, _EPSILON = 0.9, 1e-5

Stride = int | tuple[int, ...]
"""One for all axes, or one for each."""


class Unit(Protocol):
    """A convolution and its batch norm, under the two given names. A backbone is a function of one."""

    def __call__(
        self, conv: str, norm: str, x: jax.Array, features: int, size: int = 3, stride: Stride = 1
    ) -> jax.Array: ...


def windows_of(x: jax.Array, size: int, stride: Stride) -> list[Window]:
    strides = stride if isinstance(stride, tuple) else (stride,) * (x.ndim - 2)
    return [Window(length, size, step) for length, step in zip(x.shape[:-2], strides, strict=True)]


class Conv(nn.Module):
    """A convolution without bias. Initialising it also records its `Window`s, for trimming."""

    features: int
    size: int
    stride: Stride
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        windows = windows_of(x, self.size, self.stride)
        if self.is_initializing():
            shape = (*[self.size] * len(windows), x.shape[-1], self.features)
            self.param("kernel", nn.initializers.he_uniform(), shape, x.dtype)
            self.put_variable("windows", "kernel", windows)
        kernel: Any = self.get_variable("params", "kernel")  # `param` would refuse a trimmed one
        if len(windows) == 3:
            return convolve_3d(x, kernel, windows, self.dtype)
        return convolve(x, kernel, windows[0], windows[1], self.dtype)


class BatchNorm(nn.Module):
    """Flax's batch norm, with its variables, folded into one factor and one offset for each channel.

    The maps are then touched by one multiply-add, in the pass that a ReLU needs anyway.
    """

    train: bool
    axis_name: str | None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape, whole = x.shape[-1:], x.shape
        x = x.reshape(-1, *shape)  # XLA sums over one axis faster than over several
        scale = self.param("scale", nn.initializers.ones, shape, x.dtype)
        bias = self.param("bias", nn.initializers.zeros, shape, x.dtype)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, x.dtype)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape, x.dtype)
        mean, var = running_mean.value, running_var.value
        if self.train:
            mean, square = device_mean((x.mean(0), jnp.square(x).mean(0)), self.axis_name)
            var = jnp.maximum(square - mean**2, 0)
            if not self.is_initializing():
                running_mean.value = _MOMENTUM * running_mean.value + (1 - _MOMENTUM) * mean
                running_var.value = _MOMENTUM * running_var.value + (1 - _MOMENTUM) * var
        factor = scale * jax.lax.rsqrt(var + _EPSILON)
        return (x * factor + (bias - mean * factor)).reshape(whole)
