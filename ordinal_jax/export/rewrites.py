"""JAX's primitives that ONNX lacks, each written in JAX from simpler ones.

A runtime's own sigmoid is only near in absolute terms. Calibration takes logarithms, so these formulas keep
the digits of small values.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import lax
from jax.extend.core import Primitive

_ONNX = Primitive("onnx")
"""Stands for the operator `kind`, whose result has this `shape` and the type of its first operand."""
_ONNX.def_abstract_eval(lambda first, *_, kind, shape: jax.core.ShapedArray(shape, first.dtype))


def _dot(left: Any, right: Any, dimension_numbers: Any, **_: Any) -> Any:
    """One product of matrices, or of stacks of them."""
    (left_sum, right_sum), (left_stack, right_stack) = dimension_numbers
    left_own, right_own = _others(left, *left_sum, *left_stack), _others(right, *right_sum, *right_stack)
    stack, rows, summed = ([left.shape[axis] for axis in axes] for axes in (left_stack, left_own, left_sum))
    columns, terms = [right.shape[axis] for axis in right_own], math.prod(summed)
    if terms == 0:
        return jnp.zeros(stack + rows + columns, left.dtype)
    lines = rows if rows and not stack else [math.prod(rows)]  # without a stack, the rows may keep their axes
    left = left.transpose([*left_stack, *left_own, *left_sum]).reshape(*stack, *lines, terms)
    right = right.transpose([*right_stack, *right_sum, *right_own]).reshape(*stack, terms, math.prod(columns))
    product = _ONNX.bind(left, right, kind="MatMul", shape=(*left.shape[:-1], right.shape[-1]))
    return product.reshape(stack + rows + columns)


def _gather(
    x: Any, starts: Any, dimension_numbers: Any, slice_sizes: Any, mode: Any, fill_value: Any, **_: Any
) -> Any:
    """The axes that are not taken whole become one, and each element's place along it is worked out."""
    numbers, sizes = dimension_numbers, slice_sizes
    paired = dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True))
    kept = _others(x, *numbers.collapsed_slice_dims, *paired)
    whole = [axis for axis in kept if sizes[axis] == x.shape[axis] and axis not in numbers.start_index_map]
    picked, windows = _others(x, *whole), [axis for axis in kept if axis not in whole]
    outer = starts.shape[:-1]
    shape = (*outer, *(sizes[axis] for axis in windows))
    starts = starts.astype(np.int32).reshape(*outer, *[1] * len(windows), starts.shape[-1])
    places, inside = jnp.zeros(shape, np.int32), jnp.ones(shape, bool)
    for axis in picked:
        places *= x.shape[axis]
        if axis in numbers.start_index_map:
            start = starts[..., numbers.start_index_map.index(axis)]
            within = start.clip(0, x.shape[axis] - sizes[axis])
            places, inside = places + within, inside & (start == within)
        if axis in paired or axis in windows:
            along = paired[axis] if axis in paired else len(outer) + windows.index(axis)
            places += lax.broadcasted_iota(np.int32, shape, along)
    rest, count = [x.shape[axis] for axis in whole], math.prod(x.shape[axis] for axis in picked)
    rows = x.transpose(picked + whole).reshape(count, *rest)
    found = _ONNX.bind(rows, places, kind="Gather", shape=(*shape, *rest))
    if mode == lax.GatherScatterMode.FILL_OR_DROP:
        found = jnp.where(inside.reshape(*shape, *[1] * len(rest)), found, x.dtype.type(fill_value))
    targets = [numbers.offset_dims[kept.index(axis)] for axis in windows + whole]
    return jnp.moveaxis(found, range(len(outer), found.ndim), targets)


def _dynamic_slice(x: Any, *starts: Any, slice_sizes: Sequence[Any]) -> Any:
    for axis, (start, size) in enumerate(zip(starts, slice_sizes, strict=True)):
        if size != x.shape[axis]:
            x = jnp.take(x, start.clip(0, x.shape[axis] - size) + jnp.arange(size), axis, mode="clip")
    return x


def _others(x: Any, *axes: int) -> list[int]:
    return [axis for axis in range(x.ndim) if axis not in axes]


def _running(combine: Callable[[Any, Any], Any], x: Any, axis: int, reverse: bool) -> Any:
    """After each turn, every element has met twice as many of those before it."""
    x, reach = jnp.flip(x, axis) if reverse else x, 1
    while reach < x.shape[axis]:
        done, rest = jnp.split(x, [reach], axis)
        x = jnp.concatenate([done, combine(rest, lax.slice_in_dim(x, 0, -reach, axis=axis))], axis)
        reach *= 2
    return jnp.flip(x, axis) if reverse else x


def _split(x: Any, sizes: Sequence[Any], axis: int) -> list[Any]:
    return [lax.slice_in_dim(x, sum(sizes[:at]), sum(sizes[: at + 1]), axis=axis) for at in range(len(sizes))]


def _integer_power(x: Any, y: int) -> Any:
    power = functools.reduce(jnp.multiply, [x] * abs(y)) if y else jnp.ones_like(x)
    return 1 / power if y < 0 else power


def _log1p(x: Any, **_: Any) -> Any:
    """The factor undoes the rounding of `1 + x`."""
    rounded = 1 + x
    return jnp.where(rounded == 1, x, jnp.log(rounded) * jnp.where(abs(x) < 1, x / (rounded - 1), 1))


def _erfc(x: Any) -> Any:
    """`t exp(g(t) - x²)` with `t = 2 / (2 + |x|)`, since that `g` is smooth enough for a polynomial."""
    nodes = (np.polynomial.chebyshev.chebpts1(13) + 1) / 2
    smooth = np.polyfit(2 * nodes - 1, np.log(scipy.special.erfcx(2 / nodes - 2) / nodes), len(nodes) - 1)
    t = 2 / (2 + abs(x))
    tail = t * jnp.exp(
        functools.reduce(lambda total, term: total * (2 * t - 1) + term, smooth.tolist()) - x * x
    )
    return jnp.where(x < 0, 2 - tail, tail)


def _atan2(y: Any, x: Any) -> Any:
    return jnp.where(y == 0, 0, jnp.arctan(y / x)) + jnp.where(x < 0, jnp.where(y < 0, -np.pi, np.pi), 0)


REWRITES: dict[str, Callable[..., Any]] = {
    "dot_general": _dot,
    "gather": _gather,
    "dynamic_slice": _dynamic_slice,
    "split": _split,
    "stack": lambda *parts, axis: jnp.concatenate([jnp.expand_dims(part, axis) for part in parts], axis),
    "unstack": lambda x, axis: [lax.index_in_dim(x, at, axis, False) for at in range(x.shape[axis])],
    "cummax": functools.partial(_running, jnp.maximum),
    "cummin": functools.partial(_running, jnp.minimum),
    "cumprod": functools.partial(_running, jnp.multiply),
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "is_finite": lambda x: abs(x) < np.inf,
    "integer_pow": _integer_power,
    "square": lambda x: x * x,
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "logistic": lambda x, **_: 1 / (1 + jnp.exp(-x)),
    "log1p": _log1p,
    "expm1": lambda x, **_: jnp.where(abs(x) < 1, jnp.tanh(x / 2) * (jnp.exp(x) + 1), jnp.exp(x) - 1),
    "erfc": _erfc,
    "atan2": _atan2,
}
