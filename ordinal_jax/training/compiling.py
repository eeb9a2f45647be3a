"""How hard the compiler works on a program. On a CPU, a short run would spend most of its time compiling."""

from typing import Any

import jax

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
