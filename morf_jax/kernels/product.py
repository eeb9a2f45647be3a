"""Stacks of matrix products whose factors, in the gradients too, may be rounded to bfloat16."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from morf_jax.kernels.primitives import apart, primitive_of, stacked, unfused, varying_alike

_SMALL_RESULT, _PART = 64 * 128, 256


class _Plan(NamedTuple):
    """The last two axes of both factors and of the result, as `einsum` names them, and the factors' type."""

    left: str
    right: str
    result: str
    dtype: Any


def product(left: jax.Array, right: jax.Array, dtype: Any, transposed: bool = False) -> jax.Array:
    """`left @ right`, or `left @ right.mT`, in their own type, from factors rounded to `dtype`.

    Their leading axes are equal.
    """
    plan = _Plan("mk", "nk" if transposed else "kn", "mn", dtype)
    return _rounded_product_p.bind(*varying_alike(left, right), plan=plan)


def _rounded_product(left: jax.Array, right: jax.Array, plan: _Plan) -> jax.Array:
    """XLA's fast kernel needs a wide result, and a left factor whose last axis is the one summed over.

    It is called apart, since XLA loses it when it folds a transpose into it, or pulls it into a later sum.
    """
    if plan.dtype == left.dtype:  # the slower kernel then costs no more than a transpose
        return apart(functools.partial(jnp.einsum, "...{},...{}->...{}".format(*plan)), left, right)
    a, b, (of_a, of_b) = left.astype(plan.dtype), right.astype(plan.dtype), plan[:2]
    if of_a[1] in plan.result and (of_b[1] not in plan.result or a.shape[-1] > 2 * b.shape[-1]):
        a, b, of_a, of_b = b, a, of_b, of_a  # so that none, or the smaller, has to be transposed
    if of_a[1] in plan.result:
        result, of_a = _over_rows(a, b, left.dtype), of_a[::-1]
    else:
        result = apart(lambda a, b: _dot(a, b, of_b.index(of_a[1]), left.dtype), a, b)
    return result if of_a[0] == plan.result[0] else unfused(jnp.matrix_transpose, result)


def _over_rows(a: jax.Array, b: jax.Array, dtype: Any) -> jax.Array:
    """`a.mT @ b`. A long sum with a small result is faster in parts that stay in the cache."""
    rows = a.shape[-2]
    size = next((size for size in range(_PART, _PART // 4, -1) if not rows % size), rows)
    if size == rows or a.shape[-1] * b.shape[-1] > _SMALL_RESULT:
        return apart(lambda a, b: _dot(a, b, 0, dtype), unfused(jnp.matrix_transpose, a), b)

    def parts(x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:-2], -1, size, x.shape[-1])

    a = unfused(lambda a: parts(a).mT, a)
    return apart(lambda a, b: _dot(a, parts(b), 0, dtype), a, b).sum(-3)


def _dot(a: jax.Array, b: jax.Array, summed: int, dtype: Any) -> jax.Array:
    stack = tuple(range(a.ndim - 2))
    axes = ([a.ndim - 1], [b.ndim - 2 + summed]), (stack, stack)
    return jax.lax.dot_general(a, b, axes, preferred_element_type=dtype)


def _left_cotangent(cotangent: jax.Array, _: Any, right: jax.Array, plan: _Plan) -> jax.Array:
    return _rounded_product_p.bind(cotangent, right, plan=plan._replace(left=plan.result, result=plan.left))


def _right_cotangent(cotangent: jax.Array, left: jax.Array, _: Any, plan: _Plan) -> jax.Array:
    return _rounded_product_p.bind(left, cotangent, plan=plan._replace(right=plan.result, result=plan.right))


def _under_vmap(arrays: tuple[jax.Array, ...], axes: tuple[Any, ...], plan: _Plan) -> tuple[jax.Array, int]:
    return _rounded_product_p.bind(*stacked(arrays, axes), plan=plan), 0


_rounded_product_p = primitive_of(_rounded_product)
ad.defbilinear(_rounded_product_p, _left_cotangent, _right_cotangent)
batching.primitive_batchers[_rounded_product_p] = _under_vmap
