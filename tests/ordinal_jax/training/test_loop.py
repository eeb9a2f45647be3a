import platform
import resource
import threading
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from ordinal_jax import Batch
from ordinal_jax.errors import InputError, TrainingError
from ordinal_jax.options import LoopOptions
from ordinal_jax.progress import showing_progress
from ordinal_jax.training import journal, stepping
from ordinal_jax.training.batches import Batches
from ordinal_jax.training.checkpoints import CHECKPOINT, Progress, resume, save_checkpoint
from ordinal_jax.training.devices import AXIS
from ordinal_jax.training.journal import Journal
from ordinal_jax.training.loop import Learner, StepRecord, train
from ordinal_jax.training.stepping import Stepper

START = {"visits": np.zeros(11, "f"), "noise": np.float32(0)}


def batches(**options):
    return Batches(lambda rows: Batch(rows, rows), rows=11, batch_size=4, **options)


def count_visits(state, batch, key):
    visits = jax.lax.psum(jnp.zeros(11).at[batch.labels].add(batch.weights), AXIS)
    state = {"visits": state["visits"] + visits, "noise": state["noise"] / 2 + jax.random.normal(key)}
    return state, StepRecord({"loss": state["visits"].sum()}, batch.labels)


COUNTER = Learner(count_visits, lambda state: state)


def scored(*scores):
    return COUNTER._replace(validate=lambda arrays: {"rps": scores[int(arrays["visits"][0]) - 1]})


def test_every_row_counts_once_an_epoch_and_the_step_is_traced_once():
    chex.clear_trace_counter()
    learner = COUNTER._replace(step=chex.assert_max_traces(count_visits, 1))
    scanned = train(learner, START, batches(), LoopOptions(epochs=3))
    assert scanned.arrays["visits"].tolist() == [3] * 11


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is asked for its free pages.")
def test_memory_that_earlier_work_has_freed_goes_back_to_the_system():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    train(COUNTER, START, batches(), LoopOptions(epochs=1))
    kept = [b"x" * size for size in [2**16] * 4096][::16]  # they pin the heap around the others
    before = resident()
    train(COUNTER, START, batches(), LoopOptions(epochs=1))
    assert before - resident() > 8 * sum(map(len, kept))


@pytest.fixture
def streamed(monkeypatch):
    """Call it, and no rows fit on a device."""
    return lambda: monkeypatch.setattr("ordinal_jax.training.batches.spare_bytes", lambda: 0)


def test_neither_the_place_of_the_rows_nor_the_steps_in_a_call_change_the_result(monkeypatch, streamed):
    def run():
        weighted = Batches(lambda rows: Batch(rows, rows, rows / 4), rows=11, batch_size=4)
        trained = train(COUNTER, START, weighted, LoopOptions(epochs=3))
        return trained.arrays, trained.history.loss.tolist()

    expected = run()
    assert expected[0]["visits"].tolist() == (3 * np.arange(11) / 4).tolist()
    streamed()
    chex.assert_trees_all_equal(run(), expected)
    for most in (1, 2):
        monkeypatch.setattr("ordinal_jax.training.batches._STEPS_A_CALL", most)
        chex.assert_trees_all_equal(run(), expected)


def test_an_epoch_is_one_call_that_moves_neither_pixels_nor_state_to_or_from_the_host(monkeypatch, tmp_path):
    calls, taken, fetched, ends = [], [], [], []
    call, fetch = Stepper._call, jax.device_get

    def counted(self, state, dealt, first, count):
        assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves((state, self._table)))
        result = call(self, state, dealt, first, count)
        assert state["large"].is_deleted()
        calls.append(sum(leaf.nbytes for leaf in jax.tree.leaves(dealt)))
        return result

    def take(rows):
        taken.append(len(rows))
        return Batch(np.ones((len(rows), 10**4), "u1"), rows)

    def step(state, batch, key):
        large = state["large"] + jax.lax.pmean(batch.inputs.mean(), AXIS)
        return {"large": large}, StepRecord({"loss": large[0]})

    def validate(arrays):
        assert isinstance(arrays["large"], jax.Array)
        ends.append([len(calls), sum(calls), sum(taken), len(fetched), sum(fetched)])
        return {"rps": -len(ends)}

    def counted_fetch(tree):
        fetched.append(sum(leaf.nbytes for leaf in jax.tree.leaves(tree)))
        return fetch(tree)

    monkeypatch.setattr(Stepper, "_call", counted)
    monkeypatch.setattr(jax, "device_get", counted_fetch)
    monkeypatch.setattr(stepping, "_USUAL_SECONDS", 1e6)
    learner, start = Learner(step, lambda state: state, validate), {"large": np.zeros(10**5, "f")}
    trained = train(learner, start, Batches(take, 80, 4), LoopOptions(epochs=3), tmp_path)
    assert (trained.arrays["large"] == 60).all()
    for dispatches, bytes_sent, rows_read, fetches, bytes_fetched in np.diff(ends, axis=0):
        assert (dispatches, rows_read, fetches) == (1, 0, 1)
        assert bytes_sent + bytes_fetched < 4 * 10**4  # less than the pixels of one step


def test_rows_that_are_drawn_afresh_differ_from_step_to_step_and_resume_alike(tmp_path):
    def redraw(rows, random):
        return Batch(rows, rows, np.full(len(rows), random.random()))

    whole = train(COUNTER, START, batches(redraw=redraw), LoopOptions(epochs=2))
    assert len(set(whole.arrays["visits"].tolist())) > 3
    for epochs in (1, 2):
        resumed = train(COUNTER, START, batches(redraw=redraw), LoopOptions(epochs=epochs), tmp_path)
    chex.assert_trees_all_equal(resumed.arrays, whole.arrays)


@pytest.mark.parametrize(("seconds", "expected"), [(1e6, [1, 5]), (0, [1, 2, 3, 4, 5])])
def test_checkpoints_follow_the_clock_in_another_thread(monkeypatch, tmp_path, seconds, expected):
    saved, add = [], Journal.add

    def save(workdir, progress):
        assert threading.current_thread() is not threading.main_thread()
        saved.append(len(progress.history))

    monkeypatch.setattr(journal, "_CHECKPOINT_SECONDS", seconds)
    monkeypatch.setattr(journal, "save_checkpoint", save)
    monkeypatch.setattr(Journal, "add", lambda self, progress: add(self, progress) or self._writing.result())
    train(COUNTER, START, batches(), LoopOptions(epochs=5), tmp_path)
    assert saved == expected


def test_training_goes_on_while_a_checkpoint_is_written_and_that_one_is_of_its_own_epoch(
    monkeypatch, tmp_path
):
    last_epoch, saved = threading.Event(), []

    def save(workdir, progress):
        assert last_epoch.wait(60)
        saved.append(int(progress.state["visits"][0]))

    def validate(arrays):
        if arrays["visits"][0] == 3:
            last_epoch.set()
        return {"rps": 1.0}

    monkeypatch.setattr(journal, "save_checkpoint", save)
    train(COUNTER._replace(validate=validate), START, batches(), LoopOptions(epochs=3), tmp_path)
    assert saved == [1, 3] and len(pd.read_csv(tmp_path / "history.csv")) == 3


@pytest.mark.parametrize("failing", [1, 3])
def test_a_checkpoint_that_cannot_be_written_is_an_error(monkeypatch, tmp_path, failing):
    def save(workdir, progress):
        if len(progress.history) == failing:
            raise OSError("No space left on device")

    monkeypatch.setattr(journal, "save_checkpoint", save)
    with pytest.raises(OSError, match="No space"):
        train(COUNTER, START, batches(), LoopOptions(epochs=3), tmp_path)


def test_an_interrupted_run_loses_no_whole_epoch(tmp_path):
    def validate(arrays):
        if arrays["visits"][0] == 4:
            raise KeyboardInterrupt
        return {"rps": 1.0}

    with pytest.raises(KeyboardInterrupt):
        train(COUNTER._replace(validate=validate), START, batches(), LoopOptions(epochs=5), tmp_path)
    assert resume(tmp_path, Progress(START, START, 0, [])).state["visits"].tolist() == [3] * 11


def test_a_short_last_batch_is_dropped_and_each_epoch_is_shuffled_anew():
    seen = []
    learner = COUNTER._replace(end_epoch=lambda state, rows: seen.append(rows.tolist()) or state)
    train(learner, START, batches(drop_last=True), LoopOptions(epochs=2))
    assert [len(set(rows)) for rows in seen] == [8, 8] and seen[0] != seen[1]


def test_the_best_epoch_is_kept_and_patience_ends_training():
    learner = scored(5, 3, 4, 3, 1)
    best = train(learner, START, batches(), LoopOptions(epochs=5, patience=2))
    assert (best.epoch, best.arrays["visits"][0], len(best.history)) == (2, 2, 4)
    assert train(learner, START, batches(), LoopOptions(epochs=4, keep="last")).epoch == 4


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    def diverge(state, batch, key):
        state, record = count_visits(state, batch, key)
        return state, record._replace(metrics={"loss": jnp.log(25 - state["visits"].sum())})

    options = LoopOptions(epochs=4)
    with pytest.raises(TrainingError, match="NaN or infinite in epoch 3"):
        train(COUNTER._replace(step=diverge), START, batches(), options, tmp_path)
    resumed = train(COUNTER, START, batches(), options, tmp_path)
    assert resumed.history.loss[1] < 3 < resumed.history.loss[2]  # two epochs come from the checkpoint
    chex.assert_trees_all_equal(resumed.arrays, train(COUNTER, START, batches(), options).arrays)


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / CHECKPOINT).write_bytes(b"half a file")
    with pytest.raises(InputError, match=r"Cannot resume from .*checkpoint"):
        train(COUNTER, START, batches(), LoopOptions(epochs=1), tmp_path)


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        ({"visits": np.zeros(12, "f")}, r"needs \(12,\), and it has the shape \(11,\)"),
        ({"new": 0.0}, "nothing"),
    ],
)
def test_a_checkpoint_whose_shapes_do_not_fit_is_refused_and_kept(tmp_path, other, reason):
    save_checkpoint(tmp_path, Progress(START, START, 1, [{"steps": 3}]))
    with pytest.raises(InputError, match=f"another model's.*{reason}"):
        train(COUNTER, START | other, batches(), LoopOptions(epochs=2), tmp_path)
    assert (tmp_path / CHECKPOINT).exists()


def test_the_bar_starts_its_clock_after_the_step_is_compiled(capsys):
    def step(*arguments):
        assert not capsys.readouterr().err
        return count_visits(*arguments)

    with showing_progress():
        train(COUNTER._replace(step=step), START, batches(), LoopOptions(epochs=2))
    drawn = capsys.readouterr().err
    assert "1/6 [00:00<?" in drawn and "0/6" not in drawn and "6/6" in drawn
