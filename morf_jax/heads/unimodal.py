"""Heads whose one output sets a distribution with one peak, sharpened by a learned temperature.

After Beckham and Pal, 2017.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from morf_jax.heads.head import Head, likelihood_head


def poisson(num_classes: int) -> Head:
    """`softmax((c log λ - λ - log c!) / τ)` over `c = 1..C`, with `λ = softplus(f)`."""

    def log_mass(f: jax.Array) -> jax.Array:
        # Far below zero softplus underflows, and its logarithm is f itself. The softmax cancels -λ.
        log_rate = jnp.where(f < -30, f, jnp.log(jax.nn.softplus(jnp.maximum(f, -30))))
        log_factorials = jnp.array([math.lgamma(c + 2) for c in range(num_classes)])
        return jnp.arange(1, num_classes + 1) * log_rate - log_factorials

    return _tempered(log_mass)


def binomial(num_classes: int) -> Head:
    """`softmax(log Binom(c; C - 1, σ(f)) / τ)` over `c = 0..C-1`."""

    def log_mass(f: jax.Array) -> jax.Array:
        # log σ(f) - log(1 - σ(f)) is f, and the softmax cancels the rest.
        log_choices = jnp.array([math.log(math.comb(num_classes - 1, c)) for c in range(num_classes)])
        return jnp.arange(num_classes) * f + log_choices

    return _tempered(log_mass)


def _tempered(log_mass: Callable[[jax.Array], jax.Array]) -> Head:
    params = {"log_temperature": jnp.zeros(())}
    return likelihood_head(1, params, lambda params, f: log_mass(f) / jnp.exp(params["log_temperature"]))
