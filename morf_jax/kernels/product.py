"""Stacks of matrix products whose factors, in the gradients too, may be rounded to bfloat16."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from morf_jax.kernels.primitives import apart, primitive_of, stacked, unfused, varying_alike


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
        a, of_a = unfused(jnp.matrix_transpose, a), of_a[::-1]
    stack, summed = tuple(range(a.ndim - 2)), ([a.ndim - 1], [b.ndim - 2 + of_b.index(of_a[1])])
    axes = summed, (stack, stack)
    result = apart(lambda a, b: jax.lax.dot_general(a, b, axes, preferred_element_type=left.dtype), a, b)
    return result if of_a[0] == plan.result[0] else unfused(jnp.matrix_transpose, result)


def _left_cotangent(cotangent: jax.Array, _: Any, right: jax.Array, plan: _Plan) -> jax.Array:
    return _rounded_product_p.bind(cotangent, right, plan=plan._replace(left=plan.result, result=plan.left))


def _right_cotangent(cotangent: jax.Array, left: jax.Array, _: Any, plan: _Plan) -> jax.Array:
    return _rounded_product_p.bind(left, cotangent, plan=plan._replace(right=plan.result, result=plan.right))


def _under_vmap(arrays: tuple[jax.Array, ...], axes: tuple[Any, ...], plan: _Plan) -> tuple[jax.Array, int]:
    return _rounded_product_p.bind(*stacked(arrays, axes), plan=plan), 0


_rounded_product_p = primitive_of(_rounded_product)
ad.defbilinear(_rounded_product_p, _left_cotangent, _right_cotangent)
batching.primitive_batchers[_rounded_product_p] = _under_vmap
