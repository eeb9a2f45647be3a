import jax
import numpy as np
import pytest
from sklearn.isotonic import isotonic_regression

from mtor_jax import l21_prox, project_ordered


@pytest.mark.parametrize("spread", [0, 1, 4])
def test_the_l21_prox_meets_its_optimality_conditions(float64, spread):
    random = np.random.default_rng(spread)
    amounts = 10 ** random.uniform(-spread, spread, (500, 6)) if spread else np.array(1.0)
    weights = random.normal(size=(500, 6)) * amounts * random.uniform(0, 1, (500, 1))
    result = np.asarray(l21_prox(weights, amounts))
    pull, kept = (weights - result) / amounts, result.any(1)
    assert 50 < kept.sum() < 450
    assert np.linalg.norm(pull[~kept], axis=1).max() <= 1
    directions = result[kept] / np.linalg.norm(result[kept], axis=1, keepdims=True)
    np.testing.assert_allclose(pull[kept], directions, atol=1e-6)


@pytest.mark.parametrize("amount", [0.0, np.zeros((2, 2))])
def test_no_penalty_changes_nothing(amount):
    weights = np.array([[0.0, 0.0], [1.0, -2.0]])
    np.testing.assert_array_equal(l21_prox(weights, amount), weights)


def test_a_row_of_zeros_has_a_finite_gradient():
    np.testing.assert_array_equal(jax.grad(lambda w: l21_prox(w, 1.0).sum())(np.zeros((1, 2))), 0)


def test_the_projection_is_isotonic_regression_and_not_sorting():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(50, 6)), random.uniform(0.01, 10, (50, 6))
    result = np.asarray(jax.jit(project_ordered)(values, weights))
    expected = [isotonic_regression(v, sample_weight=w) for v, w in zip(values, weights, strict=True)]
    np.testing.assert_allclose(result, expected, atol=1e-5)
    assert np.diff(result).min() == 0


def test_ordered_thresholds_are_left_exactly_as_they_are():
    ordered = np.sort(np.random.default_rng(0).normal(size=(50, 6))).astype(np.float32)
    np.testing.assert_array_equal(jax.jit(project_ordered)(ordered), ordered)
