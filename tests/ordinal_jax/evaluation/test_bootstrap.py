import numpy as np
import pytest
import scipy.stats

from ordinal_jax.evaluation.bootstrap import MOST_UNITS, Bootstrap, Estimate


def test_whole_patients_are_drawn_with_their_weights_as_scipy_draws_them():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), random.integers(1, 9, 60))
    values = random.normal(size=60)[groups] + 0.3 * random.normal(size=len(groups))
    weights = random.uniform(0.5, 2, len(groups))
    expected = scipy.stats.bootstrap(
        (np.bincount(groups, weights * values), np.bincount(groups, weights)),
        lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    found = Estimate.of(Bootstrap(groups.astype(str), weights).mean(values))
    assert found == pytest.approx((np.average(values, weights=weights), *expected), abs=0.025)


def test_bundles_of_many_patients_vary_as_the_patients_do_in_whatever_order_they_come():
    patients = 8 * MOST_UNITS
    values = np.repeat(np.sort(np.random.default_rng(0).normal(size=patients)), 3)
    means = Bootstrap(np.arange(3 * patients) // 3, np.ones(3 * patients)).mean(values)
    assert means[1:].std() == pytest.approx(values.std() / np.sqrt(patients), rel=0.08)


def test_all_figures_share_each_resample():
    bootstrap, values = Bootstrap(np.arange(10), np.ones(10)), np.arange(10.0)
    assert bootstrap.mean(values).std() > 0.5
    np.testing.assert_allclose(bootstrap.mean(values + 1) - bootstrap.mean(values), 1)


def test_one_patient_of_any_weight_gives_no_confidence_interval():
    bootstrap, hits = Bootstrap(np.array([0, 0, 1]), np.array([1, 1, 0])), np.array([True, False, False])
    for found in (Estimate.of(bootstrap.mean(hits)), bootstrap.share(hits)):
        np.testing.assert_equal(tuple(found), (0.5, np.nan, np.nan))


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize(("hits", "patients"), [(0, 48), (48, 48), (7, 200), (120, 200)])
def test_a_share_gets_wilsons_interval_and_copies_of_a_patients_row_add_nothing(hits, patients, copies):
    groups = np.repeat(np.arange(patients), copies)
    found = Bootstrap(groups, np.ones(len(groups))).share(groups < hits)
    expected = scipy.stats.binomtest(hits, patients).proportion_ci(method="wilson")
    assert found == pytest.approx((hits / patients, *expected), abs=0.003)


def test_unequal_weights_widen_a_shares_interval_as_the_sandwich_variance_says():
    random = np.random.default_rng(0)
    weights, hits = random.lognormal(0, 0.8, 900), random.random(900) < 0.5
    share, low, high = Bootstrap(np.arange(900), weights).share(hits)
    error = np.linalg.norm(weights * (hits - share)) / weights.sum()
    assert (high - low) / 2 == pytest.approx(1.96 * error, rel=0.05)
    assert error > 1.25 * np.sqrt(0.25 / 900)
