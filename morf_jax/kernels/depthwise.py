"""A depthwise convolution for the CPU, where XLA's own is several times slower, and its gradients more."""

from typing import Any

import jax
import jax.numpy as jnp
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


def _maps_cotangent(cotangent: jax.Array, _: Any, kernel: jax.Array, plan: int) -> jax.Array:
    return _shifted_sum_p.bind(cotangent, kernel[::-1, ::-1], plan=plan)


def _kernel_cotangent(cotangent: jax.Array, maps: jax.Array, _: Any, plan: int) -> jax.Array:
    """For each channel and row of taps, the products of all pairs of columns. A tap sums one diagonal."""
    (count, height, width, channels), half = maps.shape, plan // 2
    padded = jnp.pad(maps.transpose(3, 1, 0, 2), ((0, 0), (half, half), (0, 0), (0, 0)))
    rows = jnp.concatenate([padded[:, tap : tap + height] for tap in range(plan)], axis=-1)
    pairs = cotangent.transpose(3, 2, 1, 0).reshape(channels, width, -1) @ rows.reshape(
        channels, height * count, -1
    )
    diagonals = jnp.stack([jnp.eye(width, k=tap - half, dtype=maps.dtype) for tap in range(plan)])
    return jnp.einsum("coiw,jow->ijc", pairs.reshape(channels, width, plan, width), diagonals)[:, :, None]


def _under_vmap(arrays: tuple[jax.Array, ...], axes: tuple[Any, ...], plan: int) -> tuple[jax.Array, int]:
    """The mapped axis joins the channels."""
    stacks = stacked(arrays, axes)
    result = _shifted_sum_p.bind(
        *(jax.lax.collapse(jnp.moveaxis(stack, 0, 3), 3) for stack in stacks), plan=plan
    )
    return result.reshape(*result.shape[:3], len(stacks[0]), -1), 3


_shifted_sum_p = primitive_of(_shifted_sum)
ad.defbilinear(_shifted_sum_p, _maps_cotangent, _kernel_cotangent)
batching.primitive_batchers[_shifted_sum_p] = _under_vmap
