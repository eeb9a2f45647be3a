"""XLA's own convolution on a CPU, for first layers, whose patches of few channels are slow to copy.

Its fast kernel takes one order of axes, and inside a loop or a branch XLA does not arrange that itself.
So the convolution and its transpose for the maps are written out in that order. The transpose for the
kernel needs the patches the other way round, a row for each tap, and those are quick to copy.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from morf_jax.kernels.primitives import primitive_of, unfused, varying_alike
from morf_jax.kernels.product import product
from morf_jax.kernels.window import Window

_BAND = 512
"""The kernel's gradient is summed over bands of about so many pixels, which stay in the cache."""


class _Plan(NamedTuple):
    """`result` is "maps", "kernel" or "outputs". The other two are the operands, in that order."""

    result: str
    rows: Window
    columns: Window
    dtype: Any


def directly(maps: jax.Array, kernel: jax.Array, windows: Sequence[Window], dtype: Any) -> jax.Array:
    """Only the kernel's gradient uses `dtype`, since XLA's convolution is no faster in bfloat16."""
    rows, columns = windows
    return _convolution_p.bind(*varying_alike(maps, kernel), plan=_Plan("outputs", rows, columns, dtype))


def _convolution(first: jax.Array, second: jax.Array, plan: _Plan) -> jax.Array:
    strides, padding = (plan.rows.stride, plan.columns.stride), [plan.rows.padding, plan.columns.padding]

    def convolve(x: jax.Array, kernel: jax.Array, strides: tuple[int, int], **dilation: Any) -> jax.Array:
        return jax.lax.conv_general_dilated(
            x, kernel, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"), **dilation
        )

    if plan.result == "outputs":
        return convolve(first, second, strides)
    if plan.result == "kernel":
        return _kernel_gradient(first, second, plan)
    padding = [(taps - 1 - a, taps - 1 - b) for taps, (a, b) in zip(first.shape[:2], padding, strict=True)]
    return convolve(second, first[::-1, ::-1].mT, (1, 1), lhs_dilation=strides)


def _kernel_gradient(maps: jax.Array, outputs: jax.Array, plan: _Plan) -> jax.Array:
    """The columns are sorted by their place in a stride, so that a tap meets one run in each row."""
    rows, columns, (batch, _, width, channels) = plan.rows, plan.columns, maps.shape
    left, right = columns.padding
    right = max(right, 0) + -(left + width + max(right, 0)) % columns.stride

    edges = [(0, 0, 0), (*rows.padding, 0), (left, right, 0), (0, 0, 0)]
    padded = jax.lax.pad(maps, maps.dtype.type(0), edges).astype(plan.dtype)
    padded = padded.reshape(*padded.shape[:2], -1, columns.stride, channels)
    runs = unfused(lambda x: x.transpose(4, 0, 1, 3, 2), padded)

    divisors = (count for count in range(1, rows.outputs) if not rows.outputs % count)
    tall = next((count for count in divisors if count * columns.outputs >= _BAND), rows.outputs)
    band, down, across, channel, row = jnp.indices(
        (rows.outputs // tall, rows.taps, columns.taps, channels, tall)
    )
    row += band * tall
    starts = [channel, down + rows.stride * row, across % columns.stride, across // columns.stride]
    numbers = jax.lax.GatherDimensionNumbers((0, 6), (0, 2, 3), (0, 2, 3, 4))
    sizes = 1, batch, 1, 1, columns.outputs
    patches = unfused(
        lambda x: jax.lax.gather(x, jnp.stack(starts, -1), numbers, sizes, mode="promise_in_bounds"), runs
    )
    outputs = outputs.reshape(-1, tall * columns.outputs, outputs.shape[-1])
    bands = product(
        patches.reshape(len(outputs), -1, outputs.shape[1]).astype(maps.dtype), outputs, plan.dtype
    )
    return bands.sum(0).reshape(*patches.shape[2:5], -1)


def _cotangent(place: int, cotangent: jax.Array, other: jax.Array, plan: _Plan) -> jax.Array:
    order = ("maps", "kernel", "outputs")
    operands = [name for name in order if name != plan.result]
    known = {plan.result: cotangent, operands[1 - place]: other}
    arrays = (known[name] for name in order if name in known)
    return _convolution_p.bind(*arrays, plan=plan._replace(result=operands[place]))


def _under_vmap(arrays: tuple[jax.Array, ...], axes: tuple[Any, ...], plan: _Plan) -> tuple[jax.Array, int]:
    return jax.vmap(lambda first, second: _convolution(first, second, plan), axes)(*arrays), 0


_convolution_p = primitive_of(_convolution)
ad.defbilinear(
    _convolution_p,
    lambda cotangent, _, second, plan: _cotangent(0, cotangent, second, plan),
    lambda cotangent, first, _, plan: _cotangent(1, cotangent, first, plan),
)
batching.primitive_batchers[_convolution_p] = _under_vmap
