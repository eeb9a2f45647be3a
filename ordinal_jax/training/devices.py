"""The devices that share a batch."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ordinal_jax.errors import InputError

AXIS = "devices"
"""The `pmap` axis that a step averages its gradients over."""


def check_batch_size(batch_size: int) -> None:
    count = jax.device_count()
    if batch_size % count:
        raise InputError(
            f"{count} devices cannot share `batch_size={batch_size}`. Use a multiple of {count}, "
            f"such as {batch_size + -batch_size % count}."
        )


def replicate(tree: Any) -> Any:
    """Copies `tree` to this host's devices, as `pmap` returns it, so that the step compiles once."""
    everywhere = NamedSharding(Mesh(np.array(jax.local_devices()), (AXIS,)), PartitionSpec())
    return jax.device_put(jax.tree.map(np.array, tree), everywhere)


def device_mean(tree: Any, axis_name: str | None) -> Any:
    """The mean of `tree` over a `pmap` axis, or `tree` itself if there is none."""
    return tree if axis_name is None else jax.lax.pmean(tree, axis_name)
