"""The functions by which a backbone convolves, multiplies and attends, on any platform.

A CPU gets our own kernels, and any other platform those of `lax`. So does an export, which is known by its
symbolic batch: it has to run on processors and versions of XLA that our kernels were not tuned for.

`dtype` is the type that the factors of products are rounded to, by default that of the first argument.
The result always has the type of the first argument.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from morf_jax.kernels.cpu import convolve_planes, convolve_volumes
from morf_jax.kernels.depthwise import convolve_each
from morf_jax.kernels.primitives import recomputed, widened
from morf_jax.kernels.product import product
from morf_jax.kernels.window import Window


def as_maps(images: jax.Array, dtype: Any) -> jax.Array:
    """In the type that maps have between layers. A CPU reads and writes float32 faster than bfloat16."""
    return images if dtype is None or jax.default_backend() == "cpu" else images.astype(dtype)


def convolve(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any = None) -> jax.Array:
    """Convolves images or volumes, with PyTorch's padding.

    Args:
        maps: `(batch, height, width, channels)`, or with a depth before the height.
        kernel: `(*taps, channels, features)`, whole or cut to its live taps.
        windows: one for each of the two or three axes.
        dtype: of the factors.
    """
    if kernel.shape[:-2] == tuple(window.size for window in windows):
        kernel = kernel[tuple(window.live for window in windows)]
    on_cpu = convolve_volumes if len(windows) == 3 else convolve_planes
    return _run(on_cpu, by_lax, (maps, kernel), tuple(windows), np.dtype(dtype or maps.dtype))


def by_lax(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    strides, padding = [window.stride for window in windows], [window.padding for window in windows]
    axes = "DHW"[-len(windows) :]
    numbers = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    return jax.lax.conv_general_dilated(
        maps.astype(dtype), kernel.astype(dtype), strides, padding, dimension_numbers=numbers
    ).astype(maps.dtype)


def multiply(x: jax.Array, kernel: jax.Array, dtype: Any = None) -> jax.Array:
    """`x @ kernel`."""
    result = _run(product, _matmul, (x.reshape(-1, x.shape[-1]), kernel), np.dtype(dtype or x.dtype))
    return result.reshape(*x.shape[:-1], kernel.shape[1])


def _matmul(rows: jax.Array, kernel: jax.Array, dtype: Any) -> jax.Array:
    return rows.astype(dtype) @ kernel.astype(dtype)


def depthwise(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves each channel of images with its own odd `kernel`, `(taps, taps, 1, channels)`."""
    return _run(convolve_each, depthwise_by_lax, (maps, kernel))


def depthwise_by_lax(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    numbers, channels, kernel = ("NHWC", "HWIO", "NHWC"), maps.shape[-1], kernel.astype(maps.dtype)
    return jax.lax.conv_general_dilated(maps, kernel, (1, 1), "SAME", None, None, numbers, channels)


def attend(tokens: jax.Array, dtype: Any = None) -> jax.Array:
    """From queries, keys and values, `(batch, count, 3, heads, width)`, to `(batch, count, heads, width)`."""
    elsewhere = _attend_by_products if tokens.dtype == np.float64 else _attend_by_jax
    return _run(_attend_by_products, elsewhere, (tokens,), np.dtype(dtype or tokens.dtype))


def _attend_by_jax(tokens: jax.Array, dtype: Any) -> jax.Array:
    """Its softmax is never in more than float32. cuDNN's own kernel lacks the meta step's derivatives."""
    query, key, value = (tokens[:, :, part].astype(dtype) for part in range(3))
    return recomputed(jax.nn.dot_product_attention, query, key, value)


def _attend_by_products(tokens: jax.Array, dtype: Any) -> jax.Array:
    query, key, value = jax.numpy.unstack(tokens.transpose(2, 0, 3, 1, 4))
    weights = jax.nn.softmax(product(query * query.shape[-1] ** -0.5, key, dtype, transposed=True))
    return product(weights, value, dtype).swapaxes(1, 2)


def _run(on_cpu: Callable, elsewhere: Callable, arrays: tuple[jax.Array, ...], *settings: Any) -> jax.Array:
    if jax.export.is_symbolic_dim(arrays[0].shape[0]):
        return elsewhere(*arrays, *settings).astype(arrays[0].dtype)
    return _by_platform(on_cpu, elsewhere, arrays, settings)


@functools.partial(jax.jit, static_argnums=(0, 1, 3))  # so that equal layers are traced only once
def _by_platform(
    on_cpu: Callable, elsewhere: Callable, arrays: tuple[jax.Array, ...], settings: tuple[Any, ...]
) -> jax.Array:
    dtype, wide = arrays[0].dtype, widened(arrays[0]).dtype
    return jax.lax.platform_dependent(
        *arrays,
        cpu=lambda *given: on_cpu(*(array.astype(wide) for array in given), *settings).astype(dtype),
        default=lambda *given: elsewhere(*given, *settings).astype(dtype),
    )
