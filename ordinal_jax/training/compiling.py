"""Ways to compile less, and to wait less for it. A short run on a CPU would do little else."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Result = TypeVar("Result")

_TRIFLING, _BRIEF = 2**16, 2**28


def effort(values: int) -> dict[str, Any]:
    """The `compiler_options` of a program that gets so many input values in all its calls together.

    Without LLVM's optimisation it compiles in a fifth of the time, and runs ten times as long. With the
    cheap part of it, it compiles in two thirds of the time, and runs up to a tenth longer.
    """
    if values > _BRIEF or jax.default_backend() != "cpu":
        return {}
    options = {"xla_backend_optimization_level": int(values > _TRIFLING)}
    if jax.__version_info__[:2] == (0, 10):  # XLA refuses a name that it does not know, and these may go
        options |= {"xla_cpu_use_fusion_emitters": False, "xla_llvm_disable_expensive_passes": True}
    return options


def scan_first(count: Any, body: Callable[[Any, Any], tuple[Any, Any]], carried: Any, items: Any) -> Any:
    """`lax.scan` over the first `count` items. That is data, so one program serves any number of them.

    A CPU maps a program's scratch memory afresh for each call, which can take half as long as one item.

    >>> total, doubled = scan_first(2, lambda total, item: (total + item, 2 * item), 0, jnp.array([3, 4, 5]))
    >>> int(total), doubled.tolist()
    (7, [6, 8, 0])
    """
    body = jax.jit(body)  # so that it is traced once

    def at(place: Any, carried: Any) -> tuple[Any, Any]:
        return body(carried, jax.tree.map(lambda array: array[place], items))

    def turn(place: Any, both: tuple[Any, Any]) -> tuple[Any, Any]:
        carried, result = at(place, both[0])
        return carried, jax.tree.map(lambda whole, one: whole.at[place].set(one), both[1], result)

    length, shapes = len(jax.tree.leaves(items)[0]), jax.eval_shape(at, 0, carried)[1]
    results = jax.tree.map(lambda one: jnp.zeros((length, *one.shape), one.dtype), shapes)
    return jax.lax.fori_loop(0, count, turn, (carried, results))


def meanwhile(work: Callable[[], Result]) -> Future[Result]:
    """Starts `work` in another thread, in this one's precision. The compiler needs no interpreter lock."""
    in_this_precision, thread = jax.enable_x64(jax.enable_x64.value)(work), ThreadPoolExecutor(1)
    future = thread.submit(in_this_precision)
    thread.shutdown(wait=False)
    return future
