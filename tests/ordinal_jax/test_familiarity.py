import numpy as np
import pytest
from sklearn.covariance import EmpiricalCovariance

from ordinal_jax.uncertainty import familiarity


def test_the_distance_is_scikit_learns_mahalanobis(monkeypatch):
    monkeypatch.setattr(familiarity, "_RIDGE", 0)
    random = np.random.default_rng(0)
    train, new = np.split(random.normal(size=(220, 6)) @ random.normal(size=(6, 6)) + 3, [200])
    found = np.asarray(familiarity.distance(familiarity.fit_features(train), new))
    np.testing.assert_allclose(6 * found**2, EmpiricalCovariance().fit(train).mahalanobis(new), rtol=1e-3)


def test_a_feature_that_never_varied_in_training_counts_most():
    train = np.random.default_rng(0).normal(size=(10, 20)) * (np.arange(20) > 0)
    distances = familiarity.distance(familiarity.fit_features(train), np.r_[train, 5 * np.eye(20)[:1]])
    assert np.isfinite(distances).all() and distances[-1] > 5 * distances[:-1].max()


@pytest.mark.parametrize("rows", [5, 30, 500])
@pytest.mark.parametrize("tail", [1000, 5])
def test_few_familiar_rows_pass_the_cut_off(rows, tail):
    random = np.random.default_rng(0)
    held, new = (np.exp(0.2 * random.standard_t(tail, shape)) for shape in [(300, rows), 5000])
    alarms = np.mean([np.mean(new > familiarity.fit_cut_off(distances)) for distances in held])
    assert 0.005 < alarms < 0.02
