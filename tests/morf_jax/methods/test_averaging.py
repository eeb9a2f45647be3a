"""The moving average of the weights, against its closed form and against runs that stop at each step."""

import jax
import numpy as np
import pytest

import ordinal_jax as oj
from morf_jax.methods.averaging import with_average
from ordinal_jax.training.loop import Learner, StepRecord


@pytest.mark.parametrize(("lag", "steps"), [(0.5, 7), (0.25, 40), (0.1, 91)])
def test_the_average_lags_by_its_share_of_the_steps_and_leaves_the_leaves_alone(lag, steps):
    def arrays(count):
        return {"params": count, "batch_stats": 2 * count, "head": -count, "forest": count}

    counting = Learner(
        lambda count, *_: (count + 1, StepRecord({})), arrays, end_epoch=lambda n, more: n + more
    )
    learner, state = with_average(counting, np.float32(0), lag)
    step = jax.jit(learner.step)
    for _ in range(steps):
        state, _ = step(state, None, None)
    expected = arrays(steps - lag * (steps - 1)) | {"forest": steps + 100}
    assert jax.device_get(learner.arrays(learner.end_epoch(state, 100))) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_with_a_lag_of_a_half_a_fit_stores_the_plain_mean_of_its_steps():
    random = np.random.default_rng(0)
    data = random.integers(256, size=(12, 8, 8), dtype=np.uint8), np.arange(12) % 3
    given = {"fold": "all", "holdout": False, "batch_size": 12, "schedule": "constant", "learning_rate": 0.05}

    def stored(**options):
        arrays = oj.fit(data, "ce", **given, **options).model._predictor.arrays
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(_weights(arrays))])

    first, second = stored(epochs=1), stored(epochs=2)
    assert abs(first - second).max() > 0.01
    np.testing.assert_allclose(stored(epochs=2, weight_lag=0.5), (first + second) / 2, atol=1e-4)


def _weights(arrays):
    found = jax.tree.leaves_with_path(arrays)
    return [
        leaf
        for path, leaf in found
        if {"params", "batch_stats"} & {getattr(one, "key", None) for one in path}
    ]
