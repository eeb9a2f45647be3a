"""A depthwise convolution for the CPU, where XLA's own is several times slower, and its gradients more."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching

from morf_jax.kernels.primitives import primitive_of, stacked, unfused, varying_alike
from morf_jax.kernels.window import Window


def convolve_each(maps: jax.Array, kernel: jax.Array) -> jax.Array:
    """`(batch, height, width, channels)` under an odd `(taps, taps, 1, channels)`, keeping its size."""
    return _shifted_sum_p.bind(*varying_alike(maps, kernel), plan=len(kernel))


def _shifted_sum(maps: jax.Array, kernel: jax.Array, plan: int) -> jax.Array:
    """One loop over the result. `plan` is the kernel's side."""
    down, across = (Window(side, plan, 1) for side in maps.shape[1:3])
    padded = unfused(lambda x: jnp.pad(x, ((0, 0), down.padding, across.padding, (0, 0))), maps)
    live, taps = (
        kernel[down.live, across.live, 0],
        [(i, j) for i in range(down.taps) for j in range(across.taps)],
    )

    def summed(x: jax.Array) -> Any:
        return sum(x[:, i : i + down.length, j : j + across.length] * live[i, j] for i, j in taps)

    return unfused(summed, padded)


def _tap_sums(outputs: jax.Array, maps: jax.Array, plan: int) -> jax.Array:
    """The kernel's gradient. One loop sums along each row for every tap, and XLA's own sum adds the rows."""
    count, height, width, channels = maps.shape
    padded = unfused(lambda x: jnp.pad(x, ((0, 0), *[(plan // 2, plan // 2)] * 2, (0, 0))), maps)
    rows = np.add.outer(range(height), range(plan))[..., None].astype(np.int32)
    numbers, sizes = jax.lax.GatherDimensionNumbers((0, 3, 4), (1,), (1,)), (count, 1, plan, channels)

    def along_rows(outputs: jax.Array, padded: jax.Array) -> Any:
        return sum(
            jax.lax.gather(padded[:, :, x : x + plan], rows, numbers, sizes, mode="promise_in_bounds")
            * outputs[:, :, x, None, None]
            for x in range(width)
        )

    return unfused(along_rows, outputs, padded).reshape(-1, plan, plan, 1, channels).sum(0)


def _backwards(outputs: jax.Array, kernel: jax.Array, plan: int) -> jax.Array:
    return _shifted_sum_p.bind(outputs, kernel[::-1, ::-1], plan=plan)


def _under_vmap(
    primitive: Primitive, arrays: tuple[jax.Array, ...], axes: tuple[Any, ...], plan: int
) -> tuple[jax.Array, int]:
    """The mapped axis joins the channels."""
    stacks = stacked(arrays, axes)
    result = primitive.bind(*(jax.lax.collapse(jnp.moveaxis(stack, 0, 3), 3) for stack in stacks), plan=plan)
    return result.reshape(*result.shape[:3], len(stacks[0]), -1), 3


_shifted_sum_p, _tap_sums_p = primitive_of(_shifted_sum), primitive_of(_tap_sums)
ad.defbilinear(
    _shifted_sum_p,
    lambda outputs, _, kernel, plan: _backwards(outputs, kernel, plan),
    lambda outputs, maps, _, plan: _tap_sums_p.bind(outputs, maps, plan=plan),
)
ad.defbilinear(
    _tap_sums_p,
    lambda kernel, _, maps, plan: _shifted_sum_p.bind(maps, kernel, plan=plan),
    lambda kernel, outputs, _, plan: _backwards(outputs, kernel, plan),
)
for _primitive in _shifted_sum_p, _tap_sums_p:
    batching.primitive_batchers[_primitive] = functools.partial(_under_vmap, _primitive)
