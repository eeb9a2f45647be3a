"""Several fits of one method that answer together."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ordinal_jax.method import Outputs


def apply_ensemble(
    method: Callable[[Any, Any, Any], Outputs], specs: Sequence[Any], arrays: dict[str, Any], inputs: Any
) -> Outputs:
    """The mean of the members' outputs, the median of their own grades, and all their votes.

    `arrays` holds each member's under its number.
    """
    members = [method(spec, arrays.get(str(number), {}), inputs) for number, spec in enumerate(specs)]
    stacked = jax.tree.map(lambda *outputs: jnp.stack(outputs, axis=1), *members)
    return jax.tree.map(lambda outputs: outputs.mean(1), stacked)._replace(
        prediction=jnp.sort(stacked.prediction, axis=1)[:, (len(members) - 1) // 2],
        votes=None if stacked.votes is None else jax.lax.collapse(stacked.votes, 1, 3),
    )
