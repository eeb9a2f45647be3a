"""What a backbone is, and the layers that ours are made of."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from morf_jax.kernels.convolution import by_lax, convolve, multiply
from morf_jax.kernels.pooling import max_pool
from morf_jax.kernels.primitives import recomputed, widened
from morf_jax.kernels.window import Window
from ordinal_jax.errors import InputError
from ordinal_jax.training.devices import device_mean

_MOMENTUM, _EPSILON = 0.9, 1e-5
_MOST_DROPPED = 0.1

Item = TypeVar("Item")

Stride = int | tuple[int, ...]
"""One for all axes, or one for each."""


class Backbone(nn.Module):
    """A Flax module from `(batch, height, width, channels)` to maps `(batch, rows, columns, features)`.

    A subclass defines `__call__(images)` from any Flax layers. Volumes have a depth before their height.
    Stored models name its arrays, so give each layer a name, best the one that its pretrained weights have.

    It loops over `self.kept(its_blocks)`, so that it can be cut short and frozen block by block.

    It may `sow("intermediates", "maps", x)` as it goes. The fourth such map, or else its result, then tells
    whether a new image is like the training images.

    Attributes:
        train: whether this is a training step.
        axis_name: the `pmap` axis over which statistics of the batch are taken, if any.
        dtype: the type that the factors of products may be rounded to; by default the input's. On an
            accelerator the images come in this type, except to `init`, and our layers keep to it.
        blocks: how many of its blocks to keep; by default all.
    """

    train: bool = False
    axis_name: str | None = None
    dtype: Any = None
    blocks: int | None = None

    @nn.nowrap
    def kept(self, blocks: Iterable[Item]) -> Iterator[Item]:
        for block in itertools.islice(blocks, self.blocks):
            self.begin_block()
            yield block

    def begin_block(self) -> None:
        """`network.layers` counts these calls."""

    @nn.nowrap
    def sometimes(self, branch: jax.Array, depth: float) -> jax.Array:
        """Stochastic depth (Huang et al., 2016), given the random stream "depth". `depth` is from 0 to 1."""
        if not self.has_rng("depth"):
            return branch
        chance, rows, axis = 1 - _MOST_DROPPED * depth, len(branch), self.axis_name
        devices, own = (jax.lax.axis_size(axis), jax.lax.axis_index(axis)) if axis else (1, 0)
        stays = jax.random.bernoulli(self.make_rng("depth"), chance, (devices * rows,))  # as on one device
        stays = stays.reshape(devices, rows, *[1] * (branch.ndim - 1))[own]
        return (widened(branch) * stays / chance).astype(branch.dtype)

    @nn.nowrap
    def conv_norm(
        self,
        conv: str,
        norm: str,
        x: jax.Array,
        features: int,
        size: int = 3,
        stride: Stride = 1,
        pool: tuple[int, int] | None = None,
    ) -> jax.Array:
        """A convolution and its batch norm, under the two given names.

        `pool` is the size and padding of a `max_pool` after them. The norm then has fewer pixels to scale.
        """
        x = Conv(features, size, stride, self.dtype, name=conv)(x)
        factor, offset = BatchNorm(self.train, self.axis_name, name=norm)(x)
        self.sow("intermediates", "maps", maps := scaled(x, factor, offset))
        if not pool:
            return maps
        return recomputed(lambda x, a, b: (max_pool(x, *pool, a) + b).astype(x.dtype), x, factor, offset)


class Conv(nn.Module):
    """A convolution without bias, padded by `size // 2`. It records its first `Window`s, for trimming."""

    features: int
    size: int
    stride: Stride = 1
    dtype: Any = None

    @nn.nowrap
    def windows(self, x: jax.Array) -> list[Window]:
        strides = self.stride if isinstance(self.stride, tuple) else (self.stride,) * (x.ndim - 2)
        return [Window(side, self.size, step) for side, step in zip(x.shape[1:-1], strides, strict=True)]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        windows = self.windows(x)
        if not self.is_initializing():  # `param` would refuse a trimmed kernel
            return convolve(x, self.get_variable("params", "kernel"), windows, self.dtype)
        shape = (*[self.size] * len(windows), x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape, x.dtype)
        self.put_variable("windows", "kernel", windows)
        return by_lax(x, kernel[tuple(window.live for window in windows)], windows, x.dtype)  # quick to trace


class Dense(nn.Module):
    features: int
    dtype: Any = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[-1], self.features), x.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), x.dtype)
        return (multiply(x, kernel, self.dtype) + bias).astype(x.dtype)


class Patches(nn.Module):
    """A convolution whose stride is its size, as one product. As in PyTorch, only whole patches count."""

    features: int
    size: int
    dtype: Any = None

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if x.ndim != 4:
            raise InputError("ConvNeXt and ViT take images. For volumes, choose `backbone=resnet18`.")
        size, (count, height, width, channels) = self.size, x.shape
        if not (rows := height // size) * (columns := width // size):
            raise InputError("The images are too small for this network. Raise `image_size`.")
        x = x[:, : rows * size, : columns * size].reshape(count, rows, size, columns, size, channels)
        shape = size, size, channels, self.features
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape, x.dtype)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), x.dtype)
        y = multiply(jax.lax.collapse(x.swapaxes(2, 3), 3), kernel.reshape(-1, self.features), self.dtype)
        return (y + bias).astype(x.dtype)


def layer_norm(x: jax.Array, name: str, epsilon: float = 1e-6) -> jax.Array:
    is_narrow = x.dtype.itemsize < 4  # as in `recomputed`
    norm = nn.remat(nn.LayerNorm, prevent_cse=False) if is_narrow else nn.LayerNorm
    return norm(epsilon, x.dtype, x.dtype, use_fast_variance=False, name=name)(x)


def scaled(x: jax.Array, factor: jax.Array, offset: Any = 0) -> jax.Array:
    return recomputed(lambda x, factor, offset: (x * factor + offset).astype(x.dtype), x, factor, offset)


def _moments(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    x = widened(x).reshape(-1, x.shape[-1])  # XLA sums over one axis faster than over several
    return x.mean(0), (x * x).mean(0)  # the gradient of `square` would keep another map, 2x


class BatchNorm(nn.Module):
    """Flax's batch norm, with its variables. It returns one factor and one offset for each channel.

    The maps are then touched by one multiply-add, in the pass that a ReLU needs anyway.
    """

    train: bool
    axis_name: str | None

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape, x.dtype)
        bias = self.param("bias", nn.initializers.zeros, shape, x.dtype)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, x.dtype)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape, x.dtype)
        mean, var = running_mean.value, running_var.value
        if self.train:
            mean, square = device_mean(recomputed(_moments, x), self.axis_name)
            var = jnp.maximum(square - mean**2, 0)
            if not self.is_initializing():
                running_mean.value = _MOMENTUM * running_mean.value + (1 - _MOMENTUM) * mean
                running_var.value = _MOMENTUM * running_var.value + (1 - _MOMENTUM) * var
        factor = scale * jax.lax.rsqrt(var + _EPSILON)
        return factor, bias - mean * factor
