"""Max pooling as a choice among shifted maps.

On a CPU that is several times faster than `reduce_window`, whose higher derivatives a GPU takes in float32.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching

from morf_jax.kernels.primitives import primitive_of, stacked, unfused


class _Plan(NamedTuple):
    """`sides` are those of the maps before pooling. They come just before the channels."""

    sides: tuple[int, ...]
    size: int
    padding: int


def max_pool(x: jax.Array, size: int, padding: int, factor: jax.Array | None = None) -> jax.Array:
    """Pools the maps of images or volumes with stride 2. With a `factor`, the result is that of `x * factor`.

    As in PyTorch, the first of equal values gets the gradient. An axis of one pixel stays.
    """
    if jax.export.is_symbolic_dim(x.shape[0]):
        axes = [(size, 2, (padding, padding)) if side > 1 else (1, 1, (0, 0)) for side in x.shape[1:-1]]
        sizes, strides, edges = zip((1, 1, (0, 0)), *axes, (1, 1, (0, 0)), strict=True)
        scaled = x if factor is None else x * factor
        return jax.lax.reduce_window(scaled, -np.inf, jax.lax.max, sizes, strides, edges)
    plan = _Plan(x.shape[1:-1], size, padding)
    if factor is None:
        return _extreme(x, jnp.ones_like(x, shape=()), plan)
    return _extreme(x, jnp.where(factor < 0, -1, 1).astype(x.dtype), plan) * factor


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _extreme(x: jax.Array, sign: jax.Array, plan: _Plan) -> jax.Array:
    """Each window's largest value, or its least where `sign` is -1."""

    def extreme(x: jax.Array, sign: jax.Array) -> jax.Array:
        return sign * functools.reduce(jnp.maximum, (sign * _at(x, pixels) for pixels in _places(plan)))

    return _one_loop(extreme, x, sign)


@_extreme.defjvp
def _extreme_jvp(
    plan: _Plan, primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    def first_equal(x: jax.Array, extreme: jax.Array) -> jax.Array:
        winners = jnp.zeros_like(extreme, jnp.int8)
        for place, pixels in reversed(list(enumerate(_places(plan)))):
            winners = jnp.where(_at(x, pixels) == extreme, place, winners)
        return winners

    extreme = _extreme(*primals, plan)
    winners = _one_loop(first_equal, *jax.lax.stop_gradient((primals[0], extreme)))
    return extreme, _pick_p.bind(tangents[0], winners, plan=plan)


def _one_loop(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """Only a CPU needs to be kept from fusing it."""
    function = jax.jit(function)
    return jax.lax.platform_dependent(*arrays, cpu=functools.partial(unfused, function), default=function)


def _under(plan: _Plan, side: int) -> np.ndarray:
    """The pixels in the windows of one axis, `(size, outputs)`. An edge's pixel stands in for padding."""
    if side == 1:
        return np.zeros((1, 1), int)
    starts = np.arange(-plan.padding, side + plan.padding - plan.size + 1, 2)
    return (np.arange(plan.size)[:, None] + starts).clip(0, side - 1)


def _places(plan: _Plan) -> list[tuple[np.ndarray, ...]]:
    return list(itertools.product(*(_under(plan, side) for side in plan.sides)))


def _at(x: jax.Array, pixels: tuple[np.ndarray, ...]) -> jax.Array:
    """`x[..., *np.ix_(*pixels), :]` as one gather, with no transpose after it."""
    axes = tuple(range(x.ndim - 1 - len(pixels), x.ndim - 1))
    numbers = jax.lax.GatherDimensionNumbers((*range(axes[0]), x.ndim - 1), axes, axes)
    indices = np.stack(np.meshgrid(*pixels, indexing="ij"), -1).astype(np.int32)
    sizes = [1 if axis in axes else side for axis, side in enumerate(x.shape)]
    return jax.lax.gather(x, indices, numbers, sizes, mode="promise_in_bounds")


def _pick(x: jax.Array, winners: jax.Array, plan: _Plan) -> jax.Array:
    picked, *others = (_at(x, pixels) for pixels in _places(plan))
    for place, values in enumerate(others, 1):
        picked = jnp.where(winners == place, values, picked)
    return picked


def _spread(pooled: jax.Array, winners: jax.Array, plan: _Plan) -> jax.Array:
    """The transpose of `_pick`: each pixel gathers from the few windows that hold it."""
    unders = [_under(plan, side) for side in plan.sides]

    def spread(pooled: jax.Array, winners: jax.Array) -> jax.Array:
        terms = []
        for holders in itertools.product(*map(_holders, unders, plan.sides)):
            windows, places = zip(*holders, strict=True)
            grid = np.array(np.meshgrid(*places, indexing="ij"))
            place = np.ravel_multi_index(tuple(grid), [len(under) for under in unders], mode="clip")
            place = np.where((grid < 0).any(0), -1, place).astype(winners.dtype)[..., None]
            terms.append(jnp.where(_at(winners, windows) == place, _at(pooled, windows), 0))
        return sum(terms[1:], terms[0])

    return _one_loop(spread, pooled, winners)


def _holders(under: np.ndarray, side: int) -> np.ndarray:
    """For each pixel, the windows that hold it and its first place in each, or -1: `(most, 2, side)`."""
    meets = under == np.arange(side)[:, None, None]
    holds = meets.any(1)
    windows = np.argsort(~holds, kind="stable")[:, : holds.sum(1).max()]
    places = np.take_along_axis(np.where(holds, meets.argmax(1), -1), windows, 1)
    return np.stack([windows.T, places.T], 1)


def _linear_pair(primitive: Any, transposed: Any) -> None:
    def under_vmap(arrays: tuple[jax.Array, ...], axes: tuple[Any, ...], plan: _Plan) -> tuple[Any, int]:
        return primitive.bind(*stacked(arrays, axes), plan=plan), 0

    ad.defjvp(primitive, lambda tangent, _, winners, plan: primitive.bind(tangent, winners, plan=plan), None)
    ad.primitive_transposes[primitive] = lambda cotangent, _, winners, plan: [
        transposed.bind(ad.instantiate_zeros(cotangent), winners, plan=plan),
        None,
    ]
    batching.primitive_batchers[primitive] = under_vmap


_pick_p, _spread_p = primitive_of(_pick), primitive_of(_spread)
_linear_pair(_pick_p, _spread_p)
_linear_pair(_spread_p, _pick_p)
