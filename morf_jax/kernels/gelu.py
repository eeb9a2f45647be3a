"""GELU. Its error function needs a division, so XLA stores it where it would compute a polynomial again."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.kernels.primitives import recomputed, widened

_EDGE, _TERMS = 4.0, 8


def gelu(x: jax.Array, dtype: Any = None) -> jax.Array:
    """The exact one or, for a product that rounds it to bfloat16, a polynomial within 0.0002 of that."""
    if jnp.dtype(dtype or x.dtype) == jnp.bfloat16:
        return recomputed(lambda x: _nearly_gelu(widened(x)).astype(x.dtype), x)
    return x * (1 + jax.lax.erf(x * 0.5**0.5)) / 2  # JAX's own takes `erfc`, which is a longer formula


@jax.custom_jvp
def _nearly_gelu(x: jax.Array) -> jax.Array:
    return jnp.maximum(x, -_EDGE) * _step(_normal_share, x)


_nearly_gelu.defjvps(lambda tangent, _, x: tangent * _step(_slope, x))


def _normal_share(x: float) -> float:
    return (1 + math.erf(x * 0.5**0.5)) / 2


def _slope(x: float) -> float:
    return _normal_share(x) + x * math.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)


def _step(function: Callable[[float], float], x: jax.Array) -> jax.Array:
    """A function that goes from 0 to 1, and is symmetric about its middle."""
    x = jnp.clip(x / _EDGE, -1, 1)
    return 0.5 + x * functools.reduce(lambda total, factor: total * x**2 + factor, _odd_factors(function))


@functools.cache
def _odd_factors(function: Callable[[float], float]) -> list[Any]:
    """By least squares at Chebyshev's points, the highest power first. They sum to a half."""
    points = np.cos(np.linspace(0, np.pi / 2, 64))
    powers = points[:, None] ** np.arange(2 * _TERMS - 1, 1, -2) - points[:, None]
    factors = np.linalg.lstsq(powers, [function(_EDGE * x) - 0.5 - x / 2 for x in points], rcond=None)[0]
    return [*factors.tolist(), 0.5 - float(factors.sum())]
