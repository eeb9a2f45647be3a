"""XLA's own convolution on a CPU, for first layers, whose patches of few channels are slow to copy.

Its fast kernel takes one order of axes, and inside a loop or a branch XLA does not arrange that itself.
So the convolution and both of its transposes are written out in that order.
"""

from typing import Any, NamedTuple

import jax
from jax.interpreters import ad, batching

from morf_jax.backbones.primitives import primitive_of, varying_alike
from morf_jax.backbones.window import Window


class _Plan(NamedTuple):
    """`result` is "maps", "kernel" or "outputs". The other two are the operands, in that order."""

    result: str
    rows: Window
    columns: Window


def directly(maps: jax.Array, kernel: jax.Array, rows: Window, columns: Window, dtype: Any) -> jax.Array:
    """It has no use for `dtype`, since that kernel is no faster in bfloat16."""
    return _convolution_p.bind(*varying_alike(maps, kernel), plan=_Plan("outputs", rows, columns))


def _convolution(first: jax.Array, second: jax.Array, plan: _Plan) -> jax.Array:
    strides, padding = (plan.rows.stride, plan.columns.stride), [plan.rows.padding, plan.columns.padding]

    def convolve(x: jax.Array, kernel: jax.Array, strides: tuple[int, int], **dilation: Any) -> jax.Array:
        return jax.lax.conv_general_dilated(
            x, kernel, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"), **dilation
        ).transpose(1, 2, 0, 3)

    if plan.result == "outputs":
        return convolve(first.transpose(2, 0, 1, 3), second, strides)
    if plan.result == "kernel":
        return convolve(first.transpose(3, 0, 1, 2), second, (1, 1), rhs_dilation=strides)
    padding = [(taps - 1 - a, taps - 1 - b) for taps, (a, b) in zip(first.shape[:2], padding, strict=True)]
    return convolve(second.transpose(2, 0, 1, 3), first[::-1, ::-1].mT, (1, 1), lhs_dilation=strides)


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
