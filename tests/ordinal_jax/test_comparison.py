import itertools

import numpy as np
import pytest
import scipy.stats

from ordinal_jax.evaluation.comparison import bootstrap_means, percentile_interval, wilcoxon_p


def test_the_bootstrap_draws_whole_groups_as_scipy_does():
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
    found = percentile_interval(bootstrap_means(values[:, None], groups.astype(str), weights, 9999))
    assert found == pytest.approx(expected, abs=0.02)


def test_all_columns_share_each_resample():
    values = np.arange(10.0)[:, None] + [0, 1]
    means = bootstrap_means(values, np.arange(10), np.ones(10))
    assert means.std() > 0.5
    np.testing.assert_allclose(np.diff(means), 1)


def test_one_group_gives_no_interval():
    assert np.isnan(bootstrap_means(np.ones((3, 1)), np.array([0, 0, 1]), np.array([1, 1, 0]))).all()


def test_wilcoxons_p_is_the_share_of_signs_as_extreme():
    differences = np.array([1, 2, -3, 4, 5, 6, 7])
    signs = np.array(list(itertools.product((-1, 1), repeat=7)))
    expected = np.mean(np.abs(signs @ np.abs(differences)) >= differences.sum())
    assert wilcoxon_p(np.append(differences, 0), np.zeros(8)) == pytest.approx(expected)
    assert wilcoxon_p(differences, differences) == 1
