"""FISTA's step sizes and momentum. A fault in them still reaches the minimum, only much later."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mtor_jax import fista


@jax.jit
def descend(curvatures, step, max_iter):
    """Minimises `Σ c x² / 2` from ones."""
    settings = {"step": step, "max_iter": max_iter, "tol": 1e-9}
    return fista(lambda x: curvatures @ x**2 / 2, lambda v, _: v, jnp.ones(20), **settings)


@pytest.mark.parametrize(("curvature", "step"), [(0.9, 1), (1.1, 1 / 2), (7.9, 1 / 8), (8.1, 1 / 16)])
def test_the_step_is_halved_until_it_does_not_overshoot(curvature, step, float64):
    np.testing.assert_allclose(descend(np.full(20, curvature), 1.0, 1).x, 1 - step * curvature)


def test_the_first_iterates_have_beck_and_teboulles_momentum(float64):
    curvatures = np.linspace(0.6, 0.7, 20)  # a step of 1 is neither halved nor raised
    x = ahead = np.ones(20)
    t = (1 + np.sqrt(5)) / 2  # their second value, so the momentum starts one iteration sooner
    for iterations in (1, 2, 3):
        previous, x = x, ahead - curvatures * ahead
        earlier, t = t, (1 + np.sqrt(1 + 4 * t**2)) / 2
        ahead = x + (earlier - 1) / t * (x - previous)
        np.testing.assert_allclose(descend(curvatures, 1.0, iterations).x, x)


def test_restarts_give_the_rate_of_the_square_root_of_the_condition_number(float64):
    # Gradient descent needs about κ·log(1e5) iterations here, and the best momentum √κ·log(1e5).
    assert descend(np.geomspace(1e-4, 1, 20), 1.0, int(2 * 100 * np.log(1e5))).converged


def test_a_tiny_first_step_grows(float64):
    assert descend(np.ones(20), 1e-8, 300).converged
