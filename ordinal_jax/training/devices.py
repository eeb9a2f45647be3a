"""The devices that share a batch."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ordinal_jax.errors import InputError

AXIS = "devices"
"""The `pmap` axis that a step averages its gradients over."""
_CPU_BYTES = 2**30
"""A CPU tells no limit, and gains little from keeping the rows."""


def check_batch_size(batch_size: int) -> None:
    count = jax.device_count()
    if batch_size % count:
        raise InputError(
            f"{count} devices cannot share `batch_size={batch_size}`. Use a multiple of {count}, "
            f"such as {batch_size + -batch_size % count}."
        )


def spare_bytes() -> int:
    """How much of a device's memory the training rows may take."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", _CPU_BYTES) // 4


def replicate(tree: Any, copy: bool = False) -> Any:
    """`tree` on this host's devices, as `pmap` returns it. Only a `copy` may be donated."""
    everywhere = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec())
    tree = jax.device_put(tree, everywhere)
    return jax.device_put(tree, everywhere, may_alias=False) if copy else tree


def one_replica(tree: Any) -> Any:
    """The first device's part of a replicated `tree`. Nothing is copied."""
    return jax.tree.map(lambda array: array.addressable_data(0), tree)


def device_mean(tree: Any, axis_name: str | None) -> Any:
    """The mean of `tree` over a `pmap` axis, if any. A CPU would copy it even for a single device."""
    return tree if axis_name is None or jax.lax.axis_size(axis_name) == 1 else jax.lax.pmean(tree, axis_name)
