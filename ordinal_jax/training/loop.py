"""The epoch loop. It joins the steps, validation, the history and its journal, and stops in time."""

import functools
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import jax
import pandas as pd

from ordinal_jax import notes
from ordinal_jax.notes import Note
from ordinal_jax.options import LoopOptions
from ordinal_jax.progress import progress_bar
from ordinal_jax.training import pacing
from ordinal_jax.training.batches import Batches
from ordinal_jax.training.checkpoints import Progress, require_finite, resume
from ordinal_jax.training.hosts import from_first_host
from ordinal_jax.training.journal import Journal
from ordinal_jax.training.stepping import Step, Stepper, StepRecord


class Learner(NamedTuple):
    """The functions that make up a method. Its state is any pytree of numeric arrays.

    Attributes:
        step: pure. It runs on each device, under the axis `devices.AXIS`, with the same state and key,
            and must return the same state on all of them.
        arrays: picks the model's arrays out of a state, whose leaves lie on the host or on one device.
        validate: scores those arrays; the best epoch has the least "rps". None without validation rows.
        end_epoch: maps a state and the epoch's `StepRecord.rows` to a state.
        warm_up: compiles what will later run on such arrays. Another thread calls it while the step compiles.
    """

    step: Step
    arrays: Callable[[Any], Any]
    validate: Callable[[Any], dict[str, float]] | None = None
    end_epoch: Callable[[Any, Any], Any] | None = None
    warm_up: Callable[[Any], None] = lambda arrays: None


class Trained(NamedTuple):
    """The kept arrays, their epoch (counted from 1), and a row for each epoch."""

    arrays: Any
    epoch: int
    history: pd.DataFrame

    @property
    def note(self) -> Note:
        template = "The model is that of epoch {epoch} of {epochs}."
        return notes.info("kept_epoch", template, epoch=self.epoch, epochs=len(self.history))


class _StepBar:
    """It appears once the first steps have run, so that its estimate of the time leaves compilation out."""

    def __init__(self, done: int) -> None:
        self._done, self._total = done, done
        self._bar: Any = None

    def update(self, steps: int) -> None:
        if self._bar is None:
            self._bar = progress_bar(initial=self._done + steps, total=self._total, unit="step")
        else:
            self._bar.update(steps)

    def expect(self, total: int) -> None:
        self._total = total
        if self._bar is not None:
            self._bar.total = total

    def show(self, figures: dict[str, float]) -> None:
        self._bar.set_postfix(figures, refresh=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def train(
    learner: Learner,
    state: Any,
    batches: Batches,
    options: LoopOptions,
    workdir: Path | None = None,
    pacer: pacing.Pacer | None = None,
) -> Trained:
    """Trains from `state`. With a `workdir`, it keeps a `Journal` there, and resumes from it.

    An epoch is one pass over the rows or, with a `pacer`, as many steps as that gives it.

    On several hosts, all call this with the same arguments, but only the first gives a `workdir`.
    """
    state = jax.device_get(state)
    progress = resume(workdir, Progress(state, learner.arrays(state), 0, []))
    stepper, seed = Stepper(learner.step, batches, options.seed), options.seed
    by_validation = learner.validate is not None and options.keep == "best"
    warming: Future[None] | None = None

    def time_steps(steps: int) -> float:
        trial = pacing.stretch(batches, seed, 1, 0, steps)
        return stepper.run(pacing.placed(state, 1, pacing.EPOCH), trial, 0, lambda _: None)[2]

    def watch(record: StepRecord) -> None:
        require_finite(record.metrics["loss"], epoch)
        bar.update(len(record.metrics["loss"]))

    with closing(_StepBar(_steps_made(progress))) as bar, closing(Journal(workdir)) as journal:
        for epoch in range(len(progress.history) + 1, options.epochs + 1):
            if by_validation and 0 < options.patience < epoch - progress.kept_epoch:
                break
            if warming is None:
                planned = pacing.most_steps(batches) if pacer else options.epochs * batches.steps
                warming = stepper.compile(state, planned, functools.partial(learner.warm_up, progress.kept))
            now, done = progress.state, _steps_made(progress)
            if pacer:
                steps = pacer.next_steps(progress.history, time_steps)
                now = pacing.placed(now, epoch, steps)
                order = pacing.stretch(batches, seed, epoch, done, steps)
            else:
                order = batches.shuffled(seed, epoch)
            bar.expect(done + len(order) * (options.epochs - epoch + 1))
            now, records, seconds = stepper.run(now, order, done, watch)
            if learner.end_epoch:
                rows = jax.tree.map(lambda array: array.reshape(-1, *array.shape[3:]), records.rows)
                now = learner.end_epoch(now, rows)
            row = {"epoch": epoch, "steps": len(order), "train_seconds": seconds}
            row |= {name: float(values.mean()) for name, values in records.metrics.items()}
            arrays = learner.arrays(now)
            if learner.validate:
                row |= {f"validation_{name}": value for name, value in learner.validate(arrays).items()}
            row = from_first_host(row)  # so that all stop at the same epoch
            require_finite(row, epoch)

            progress = progress._replace(state=now, history=[*progress.history, row])
            if not by_validation or _is_best(progress.history):
                progress = progress._replace(kept=arrays, kept_epoch=epoch)
            journal.add(progress)
            bar.show({name: row[name] for name in ("epoch", "loss", "validation_accuracy") if name in row})
    if warming:
        warming.result()
    require_finite(kept := jax.device_get(progress.kept), progress.kept_epoch)
    return Trained(kept, progress.kept_epoch, pd.DataFrame(progress.history))


def _steps_made(progress: Progress) -> int:
    return sum(int(row["steps"]) for row in progress.history)


def _is_best(history: list[dict[str, float]]) -> bool:
    return all(history[-1]["validation_rps"] < row["validation_rps"] for row in history[:-1])
