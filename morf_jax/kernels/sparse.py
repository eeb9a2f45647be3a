"""Applies a small, sparse, constant matrix along some axes of an array. Its transpose is another such."""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching

from morf_jax.kernels.primitives import primitive_of, unfused


@dataclass(frozen=True, eq=False)
class SparseMap:
    """A `tensordot` with a constant. Make each one once, since compiled code is cached by its identity.

    Attributes:
        matrix: the axes that the result gains, and then those that the argument loses.
        source: where the lost axes lie in the argument, in ascending order.
        target: where the gained axes lie in the result, in ascending order.
        fuses: whether XLA may merge it with its neighbours. Two in a row must not both allow that.
    """

    matrix: np.ndarray
    source: tuple[int, ...]
    target: tuple[int, ...]
    fuses: bool = False

    def __call__(self, x: jax.Array) -> jax.Array:
        return _sparse_map_p.bind(x, plan=self)

    @functools.cached_property
    def transposed(self) -> "SparseMap":
        gained = range(len(self.target))
        matrix = np.moveaxis(self.matrix, gained, [axis - len(gained) for axis in gained])
        return SparseMap(matrix, self.target, self.source, self.fuses)

    @functools.cached_property
    def batched(self) -> "SparseMap":
        """The same map under one more leading axis."""
        source, target = (tuple(axis + 1 for axis in axes) for axes in (self.source, self.target))
        return SparseMap(self.matrix, source, target, self.fuses)


def _sparse_map(x: jax.Array, plan: SparseMap) -> jax.Array:
    apply = functools.partial(_weighted_slices, plan)
    if plan.fuses:
        return apply(x)
    # Whatever makes `x` then ends in a reshape. Else XLA writes it over an input, in a loop without vectors.
    return unfused(lambda rows: apply(rows.reshape(x.shape)), x.reshape(-1, x.shape[-1]))


def _weighted_slices(plan: SparseMap, x: jax.Array) -> jax.Array:
    """One gather for each entry of the matrix's fullest row. Shorter rows are filled with zero weights."""
    gained, lost = plan.matrix.shape[: len(plan.target)], plan.matrix.shape[len(plan.target) :]
    rows = plan.matrix.reshape(*gained, -1)
    is_zero = np.abs(rows) < 1e-12
    columns = np.argsort(is_zero, axis=-1, kind="stable")[..., : (~is_zero).sum(-1).max()]
    weights = np.take_along_axis(np.where(is_zero, 0, rows), columns, -1).astype(x.dtype)
    indices = np.stack(np.unravel_index(columns, lost), -1).astype(np.int32)

    kept = tuple(axis for axis in range(x.ndim - len(lost) + len(gained)) if axis not in plan.target)
    numbers = jax.lax.GatherDimensionNumbers(kept, plan.source, plan.source)
    sizes = [1 if axis in plan.source else size for axis, size in enumerate(x.shape)]
    terms = [
        np.expand_dims(weights[..., i], kept)
        * jax.lax.gather(x, indices[..., i, :], numbers, sizes, mode="promise_in_bounds")
        for i in range(columns.shape[-1])
    ]
    return sum(terms[1:], terms[0])


def _under_vmap(arrays: tuple[jax.Array], axes: tuple[int], plan: SparseMap) -> tuple[jax.Array, int]:
    return plan.batched(jnp.moveaxis(arrays[0], axes[0], 0)), 0


_sparse_map_p = primitive_of(_sparse_map)
ad.deflinear2(_sparse_map_p, lambda cotangent, _, plan: [plan.transposed(cotangent)])
batching.primitive_batchers[_sparse_map_p] = _under_vmap
