import numpy as np
from sklearn.linear_model import LogisticRegression

from ordinal_jax.training.regression import DEPARTURE, fit_effects


def test_with_two_grades_it_is_scikit_learns_ridge_logistic_regression():
    random = np.random.default_rng(0)
    design, weights = random.normal(size=(40, 3)), random.uniform(0.5, 2, 40)
    labels = (design @ [2, -1, 0] + random.logistic(size=40) > 0).astype(int)
    found = fit_effects(design, np.full(3, 0.7), np.zeros((40, 2)), labels, weights)
    # The two logits differ by the shift and by two departures.
    peer = LogisticRegression(C=0.7**2 * (1 + 2 * DEPARTURE**2), fit_intercept=False, tol=1e-9)
    np.testing.assert_allclose(np.diff(found).T, peer.fit(design, labels, weights).coef_, atol=1e-3)


def test_many_rows_set_each_threshold_and_few_stay_near_the_offsets():
    common, own = np.array([0.4, 0.3, 0.2, 0.1]), np.array([0.1, 0.5, 0.1, 0.3])

    def fitted(rows):
        found = fit_effects(np.ones((4, 1)), np.ones(1), np.log([common] * 4), np.arange(4), rows * own)[0]
        return common * np.exp(found) / (common @ np.exp(found))

    np.testing.assert_allclose(fitted(10_000), own, atol=2e-3)
    assert np.abs(fitted(0.1) - common).max() < 0.03
