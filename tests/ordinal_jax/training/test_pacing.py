"""Paced training, against a clock that the tests move."""

import types

import numpy as np
import optax
import pytest

from ordinal_jax import Batch
from ordinal_jax.options import LoopOptions
from ordinal_jax.training import pacing
from ordinal_jax.training.batches import Batches
from ordinal_jax.training.loop import Learner, StepRecord, train

BATCHES = Batches(lambda rows: Batch(rows, rows), rows=11, batch_size=4, drop_last=True)


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pacing, "time", clock)
    return clock


def simulate(clock, pacer, paces, between=3):
    """The steps of each epoch, where a step of each takes so many seconds."""

    def time_steps(count):
        clock.now += count * paces[0] + 30 * (clock.now == 0)
        return count * paces[0]

    history = []
    for pace in paces:
        steps = pacer.next_steps(history, time_steps)
        history.append({"steps": steps, "train_seconds": steps * pace})
        clock.now += steps * pace + between
    return [row["steps"] for row in history]


@pytest.mark.parametrize("paces", [[0.5] * 8, [0.2] * 3 + [0.6] * 5, [1.0] + [0.1] * 7])
def test_training_ends_on_time_though_the_pace_changes(clock, paces):
    simulate(clock, pacing.Pacer(600, 8, 10**6), paces)
    assert clock.now == pytest.approx(600, abs=1)


@pytest.mark.parametrize(("deadline", "total"), [(-5, pacing.LEAST_STEPS), (10**6, 500)])
def test_the_steps_have_a_floor_and_a_ceiling(clock, deadline, total):
    assert sum(simulate(clock, pacing.Pacer(deadline, 4, 500), [0.5] * 4)) == total


def test_folds_share_the_time_and_a_resumed_command_has_only_the_shares_that_are_left():
    assert pacing.Clock(0, 20, 5, 5, 5).end_of_fit(600, closing=30) == 20 + 110
    assert pacing.Clock(0, 500, 5, 5, 1).end_of_fit(600, closing=30) == 570
    assert pacing.Clock(0, 10, 5, 2, 2).end_of_fit(600, closing=30) == 10 + 100


def test_epochs_of_any_length_visit_all_rows_equally_often():
    stretches = [pacing.stretch(BATCHES, 0, 1, first, steps) for first, steps in [(0, 1), (1, 7), (8, 3)]]
    rows = np.concatenate(stretches).ravel()
    assert np.bincount(rows).tolist() == [4] * 11


def test_the_rate_runs_its_whole_course_and_a_resumed_run_keeps_its_epochs_length(tmp_path):
    optimizer, rates = pacing.scale_by_place(optax.linear_schedule(0, 3, 3 * pacing.EPOCH)), []

    def step(state, batch, key):
        update, state = optimizer.update(np.float32(-1), state)
        return state, StepRecord({"loss": update}, update[None])

    def end_epoch(state, rows):
        rates.append(rows[::2].tolist())  # of the first of two devices
        return state

    learner, state = Learner(step, lambda state: state, end_epoch=end_epoch), optimizer.init(None)
    uneven = types.SimpleNamespace(next_steps=lambda history, time_steps: [2, 4][len(history)])
    train(learner, state, BATCHES, LoopOptions(epochs=2), tmp_path, uneven)
    train(learner, state, BATCHES, LoopOptions(epochs=3), tmp_path, pacing.Pacer(np.inf, 3, 100))
    np.testing.assert_allclose(np.concatenate(rates), [0, 0.5, *np.arange(1, 3, 0.25)], atol=1e-5)
