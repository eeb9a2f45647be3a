"""Works through a batch in parts, whose arrays stay in a CPU's cache from one loop to the next."""

import math
import os
from collections.abc import Callable
from typing import Any

import jax

CACHED = 2**17 * max(os.cpu_count() or 1, 2)
"""The values in a part's maps, or the pixels in its images. More cores need longer loops to share."""


def in_parts(function: Callable[[jax.Array], Any], batch: jax.Array, rows: float) -> Any:
    """`function(batch)`, from equal parts of about so many `rows`. Each row must stand alone."""
    sizes = [size for size in range(1, len(batch) + 1) if not len(batch) % size]
    size = min(sizes, key=lambda size: abs(math.log(size / rows)))
    if size == len(batch):
        return function(batch)
    results = jax.lax.map(function, batch.reshape(-1, size, *batch.shape[1:]))
    return jax.tree.map(lambda result: jax.lax.collapse(result, 0, 2), results)
