"""A function as JAX's list of primitive operations, and the one way to walk through that list."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr

Step = Callable[[JaxprEqn, list[Any]], Sequence[Any]]
"""Gives an operation's results from its operands, which are the walker's own values or NumPy arrays."""

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}


def trace(function: Callable[..., Any], *arguments: Any) -> tuple[ClosedJaxpr, Any]:
    """The program without its dead code, and the shapes of its results. Sizes may be symbolic."""
    program, results = jax.make_jaxpr(function, return_shape=True)(*arguments)
    live, _ = dce_jaxpr(program.jaxpr, [True] * len(program.out_avals), instantiate=True)
    return ClosedJaxpr(live, program.consts), results


def walk(program: Any, arguments: Sequence[Any], step: Step) -> list[Any]:
    """The program's results. It enters calls, and takes the branch for any platform where there are some."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", [])
    values = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> Any:
        kind: Any = atom.aval
        return np.asarray(atom.val, kind.dtype) if isinstance(atom, Literal) else values[atom]

    for operation in jaxpr.eqns:
        operands, params = list(map(read, operation.invars)), operation.params
        if operation.primitive.name in _CALLS:
            results: Any = walk(params.get("jaxpr", params.get("call_jaxpr")), operands, step)
        elif params.get("branches_platforms"):
            results = walk(params["branches"][-1], operands[1:], step)
        else:
            results = step(operation, operands)
        values.update(zip(operation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def run(operation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    """The step that JAX itself takes."""
    results = operation.primitive.bind(*operands, **operation.params)
    return results if operation.primitive.multiple_results else [results]
