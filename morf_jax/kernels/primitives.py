"""What our JAX primitives share.

They are ordinary JAX functions whose automatic transposes would run slowly on a CPU. As primitives they name
their own, and still work under `jvp`, `vmap`, `export` and gradients of any order.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir


def primitive_of(function: Callable[..., jax.Array]) -> Primitive:
    """A primitive that computes `function(*arrays, plan)`, where `plan` is hashable."""
    jitted, primitive = jax.jit(function, static_argnames="plan", inline=True), Primitive(function.__name__)

    def result_type(*types: Any, plan: Any) -> Any:
        return jitted.trace(*types, plan=plan).jaxpr.out_avals[0]

    primitive.def_impl(jitted)
    primitive.def_abstract_eval(result_type)
    mlir.register_lowering(primitive, mlir.lower_fun(jitted, multiple_results=False))
    return primitive


def stacked(arrays: tuple[jax.Array, ...], axes: tuple[Any, ...]) -> list[jax.Array]:
    """A batching rule's arguments, each with the mapped axis first."""
    size = next(array.shape[axis] for array, axis in zip(arrays, axes, strict=True) if axis is not None)
    return [batching.bdim_at_front(array, axis, size) for array, axis in zip(arrays, axes, strict=True)]


def widened(x: jax.Array) -> jax.Array:
    """In float32 or more, as sums and statistics need."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def recomputed(function: Callable[..., Any], x: jax.Array, *others: jax.Array) -> Any:
    """`function(x, *others)`. If `x` is narrow, its gradient keeps these, and no wide map from within."""
    is_narrow = x.dtype.itemsize < 4
    return (jax.checkpoint(function, prevent_cse=False) if is_narrow else function)(x, *others)


def varying_alike(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The same values. Under `shard_map` both then vary over the same devices, as transposes need."""
    return a * jnp.ones_like(b, shape=()), b * jnp.ones_like(a, shape=())


def unfused(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """`function(*arrays)` as a loop of its own, with a result in row-major order.

    XLA would otherwise compute an input again wherever it is read. On a CPU it fuses across
    `optimization_barrier`, but not across a call.
    """
    function = jax.jit(function)
    shape = jax.eval_shape(function, *arrays).shape
    other = (-1, shape[-1]) if len(shape) > 2 else (-1, 1, shape[-1])
    return apart(lambda *given: function(*given).reshape(other), *arrays).reshape(shape)  # it fixes the order


def apart(function: Callable[..., jax.Array], *arrays: jax.Array) -> jax.Array:
    """`function(*arrays)` as a call that XLA does not merge with its neighbours."""
    return set_xla_metadata(jax.jit(function)(*arrays), inlineable="false")
