"""From a dataset and one split to a model."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.evaluation import overlap
from ordinal_jax.evaluation.overlays import STAND_IN, member_arrays, unseeing
from ordinal_jax.evaluation.predictor import Predictor, apply_ensemble
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.options import FOLDS
from ordinal_jax.runs import catalogue
from ordinal_jax.runs.added_tasks import ADDED, apply_added
from ordinal_jax.runs.settings import Settings
from ordinal_jax.runs.stored_model import ModelSpec, StoredModel
from ordinal_jax.training import pacing
from ordinal_jax.uncertainty import referral
from ordinal_jax.uncertainty.decisions import DecisionRule
from ordinal_jax.uncertainty.fitting import choose_rule, fit_uncertainty
from ordinal_jax.uncertainty.held_out import CALIBRATION, VALIDATION, HeldOut
from ordinal_jax.uncertainty.stages import UncertaintySpec


def run_rule(settings: Settings, dataset: Dataset, splits: Sequence[Split]) -> DecisionRule:
    """It refuses, before any training, a decision rule or a cut-off for referral that cannot be fitted."""
    if settings.uncertainty.refer:
        rows = np.concatenate([splits[0].validation, splits[0].calibration])
        if len(splits) > 1:
            tested = np.concatenate([split.test for split in splits])
            rows = tested if settings.method_options.is_stable else ensemble_rows(settings, splits)
        referral.require_patients(len(np.unique(dataset.groups[rows][dataset.row_weights(rows) > 0])))
    rows = splits[0].validation
    if len(splits) > 1 and not len(rows := ensemble_rows(settings, splits)):
        rows = np.concatenate([split.test for split in splits])
    labels = dataset.labels[rows][dataset.row_weights(rows) > 0] if len(rows) else rows
    return choose_rule(dataset.classes, labels, settings.uncertainty, settings.split.protocol == "3-2")


def ensemble_rows(settings: Settings, splits: Sequence[Split]) -> np.ndarray:
    """The rows that calibrate the ensemble of these folds, or none if their test rows must do.

    The mean of fits that disagree is less sure than any of them, so their own calibration does not suit it.
    It needs the rows that every fold holds out, unless the folds share only a few of those by chance.
    """
    held = np.concatenate([rows for split in splits for rows in (split.validation, split.calibration)])
    unseen = np.setdiff1d(held, np.concatenate([split.train for split in splits]))
    return (
        unseen if not settings.method_options.is_stable and 2 * FOLDS * len(unseen) > len(held) else held[:0]
    )


def refits(settings: Settings, dataset: Dataset) -> bool:
    """Whether the splits only give the scores. Whoever names the rows to fit, or tunes, gets no refit."""
    split = settings.split
    holds_out = split.fold != "all" or settings.uncertainty.refer is not None
    plain = holds_out and split.score == "test" and split.protocol == "3-3" and not split.train_rows
    return settings.method_options.refits and plain and dataset.parts is None and settings.preset != "paper"


def fit_method(
    settings: Settings, dataset: Dataset, split: Split, workdir: Path | None
) -> tuple[Fitted, Diagnostics]:
    entry = catalogue.METHODS[settings.method]
    method, scores_only = entry.load(), len(split.train) < len(dataset) and refits(settings, dataset)
    if scores_only and hasattr(method, "fit_for_scores"):
        return method.fit_for_scores(dataset, split, settings.method_options), Diagnostics()
    fitted, found = method.fit(dataset, split, settings.method_options, workdir, **entry.arguments)
    return fitted, Diagnostics() if scores_only else found


def bare_model(settings: Settings, dataset: Dataset, split: Split, fitted: Fitted) -> StoredModel:
    """The model without calibration or grade intervals."""
    one_row = dataset.take(split.train[:1])
    spec = ModelSpec(
        method=settings.method,
        dataset=settings.dataset,
        classes=dataset.classes,
        task_names=dataset.task_names,
        source=dataset.source.trained_on(dataset, split.train),
        inputs=jax.tree.map(lambda array: {"shape": array.shape[1:], "dtype": array.dtype.name}, one_row),
        fit=fitted.spec,
        uncertainty=UncertaintySpec(DecisionRule("own")),
    )
    seen = overlap.remember(dataset, np.concatenate([split.train, split.validation, split.calibration]))
    arrays = dict(fitted.arrays)
    stand_in = {STAND_IN: arrays.pop(STAND_IN)} if STAND_IN in arrays else {}
    return StoredModel(spec, {"fit": arrays, "seen": seen, **stand_in})


def with_uncertainty(model: StoredModel, uncertainty: Fitted, rows: HeldOut) -> StoredModel:
    kept = {name: array for name, array in rows._asdict().items() if array is not None}
    arrays = model.arrays | {"uncertainty": uncertainty.arrays, "held_out": kept}
    return StoredModel(replace(model.spec, uncertainty=uncertainty.spec), arrays)


def fit_model(
    settings: Settings, dataset: Dataset, split: Split, workdir: Path | None
) -> tuple[StoredModel, Diagnostics]:
    with pacing.timed(settings.began):
        fitted, diagnostics = fit_method(settings, dataset, split, workdir)
    model = bare_model(settings, dataset, split, fitted)
    rows = np.concatenate([split.validation, split.calibration])
    folds: np.ndarray | None = np.repeat(
        [VALIDATION, CALIBRATION], [len(split.validation), len(split.calibration)]
    )
    if settings.split.calibration_rows == "validation" and not len(split.calibration):
        folds = None
    outputs = method_outputs(model._replace(arrays=unseeing(model.arrays)), dataset, rows)
    held = held_out(dataset, rows, outputs, folds)
    rule = run_rule(settings, dataset, [split])
    uncertainty, notes = fit_uncertainty(held, dataset.classes, rule, settings.uncertainty)
    diagnostics = Diagnostics(diagnostics.tables, (*diagnostics.notes, *notes))
    return with_uncertainty(model, uncertainty, held), diagnostics


def held_out(
    dataset: Dataset, rows: np.ndarray, outputs: Outputs, folds: np.ndarray | None = None
) -> HeldOut:
    """Without `folds`, the patients are dealt into some, and every row serves both ends."""
    groups = np.unique(dataset.groups[rows], return_inverse=True)[1]
    truth = dataset.labels[rows], dataset.row_weights(rows), groups % FOLDS if folds is None else folds
    return HeldOut(outputs.probabilities, outputs.prediction, *truth, outputs.distance, groups)


def method_outputs(model: StoredModel, dataset: Dataset, rows: np.ndarray) -> Outputs:
    """Before calibration, as NumPy arrays."""
    if not len(rows):
        return Outputs(np.empty((0, len(dataset.classes)), np.float32), np.empty(0, np.int32))
    return make_predictor(model).outputs(dataset, rows)


def make_predictor(model: StoredModel) -> Predictor:
    uncertainty = Fitted(model.spec.uncertainty, model.arrays.get("uncertainty", {}))
    return Predictor(*_method(model), uncertainty, functools.partial(_shortcut, model))


def members(model: StoredModel) -> list[Fitted]:
    """An ensemble's fits, or the only one."""
    arrays, specs = model.arrays.get("fit", {}), enumerate(model.spec.members or ())
    return [Fitted(spec, member_arrays(arrays, number)) for number, spec in specs] or [
        Fitted(model.spec.fit, arrays)
    ]


def _shortcut(model: StoredModel, dataset: Dataset, rows: np.ndarray) -> Dataset:
    """A method's `shortcut(members, dataset, rows)` may give inputs that its `apply` has less to do with."""
    method = catalogue.METHODS[model.spec.method].load()
    return method.shortcut(members(model), dataset, rows) if hasattr(method, "shortcut") else dataset


def _method(model: StoredModel) -> tuple[Callable[[Any, Any, Any], Outputs], Fitted]:
    method, arrays = catalogue.METHODS[model.spec.method].load(), model.arrays.get("fit", {})
    apply = functools.partial(apply_ensemble, method) if model.spec.members else method.apply
    if ADDED in arrays:
        apply = functools.partial(apply_added, apply)
    return apply, Fitted(model.spec.members or model.spec.fit, arrays)
