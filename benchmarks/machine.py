"""Timing in turns, and the machine's measured peak."""

import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np


def median_seconds(runs: dict[str, Callable[[], Any]], rounds: int = 5, repeats: int = 4) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            run()  # the other library's threads spin for a while after their turn
            for _ in range(repeats):
                start = time.perf_counter()
                run()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def processor() -> str:
    """It needs Linux."""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name, family, model = (facts.get(name, "unknown") for name in ("model name", "cpu family", "model"))
    return f"{len(os.sched_getaffinity(0))} cores of {name} (family {family}, model {model})"


def peak_flops() -> float:
    """The faster of JAX and NumPy on one large matrix product in float32."""
    matrix, product = np.ones((2048, 2048), np.float32), jax.jit(lambda a: a @ a)
    on_device = jax.device_put(matrix)
    runs = {"jax": lambda: product(on_device).block_until_ready(), "numpy": lambda: matrix @ matrix}
    peak = 2 * 2048**3 / min(median_seconds(runs, rounds=2).values())
    print(f"{processor()}; jax {jax.__version__} on {jax.default_backend()}; peak {peak / 1e9:.0f} GFLOP/s")
    return peak
