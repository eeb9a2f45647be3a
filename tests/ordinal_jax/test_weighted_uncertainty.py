"""Calibration, cut-offs and conformal thresholds on a few rows of unequal weight."""

import numpy as np
import pytest
from scipy.optimize import minimize

from ordinal_jax.uncertainty import calibration, conformal, decisions


def test_calibration_is_the_weighted_likelihoods_maximum_under_its_prior():
    random = np.random.default_rng(0)
    probabilities, weights = random.dirichlet(np.ones(3), 12), random.uniform(0, 2, 12)
    labels = probabilities.argmax(1)  # without the prior, the slope would have no bound

    def minus_log_posterior(x):
        odds = probabilities ** x[0] * np.exp(x[1:])
        return -weights @ np.log(odds[np.arange(12), labels] / odds.sum(1)) + 2 * np.sum(
            (x - [1, 0, 0, 0]) ** 2
        )

    fitted = calibration.fit_calibration(probabilities, labels, weights)
    expected = minimize(minus_log_posterior, np.ones(4)).x
    np.testing.assert_allclose(np.append(fitted["slope"], fitted["biases"]), expected, atol=1e-3)


@pytest.mark.parametrize(("coverage", "expected"), [(0.45, 0.9), (0.55, 0.7), (0.7, 0.3), (0.85, 0)])
def test_a_conformal_threshold_counts_rows_by_weight_and_the_new_row_as_an_average_one(coverage, expected):
    # In average rows the weights are 2.5, 0.5, 0.25 and 0.75. With the new row, the sums are 50, 60, 65, 80%.
    values, weights = np.array([0.3, 0.9, 0.8, 0.5, 0.7]), np.array([3, 10, 0, 1, 2])
    assert conformal.fit_threshold(values, weights, coverage) == expected


@pytest.mark.parametrize(("recall", "expected"), [(0.65, 0.9), (0.75, 0.6), (0.85, 0.2)])
def test_a_cut_off_finds_the_wanted_share_of_the_weight(recall, expected):
    scores, labels, weights = np.array([0.2, 0.9, 0.6, 0.7]), np.array([1, 1, 1, 0]), np.array([2, 7, 1, 50])
    cut_off = decisions.fit_cut_off(np.c_[1 - scores, scores], labels, weights, 1, recall)
    assert cut_off == pytest.approx(expected, rel=1e-4)
