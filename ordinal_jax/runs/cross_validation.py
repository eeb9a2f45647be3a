"""`fold=cv`: a model for each fold, their pooled predictions for the test rows, and their ensemble."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from flax.traverse_util import flatten_dict, unflatten_dict

from ordinal_jax import notes
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.evaluation import overlap
from ordinal_jax.evaluation.overlays import SHARED, STAND_IN, overlaid, unseeing
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.notes import Note
from ordinal_jax.progress import log
from ordinal_jax.runs import catalogue, fitting, results, run_folder, storage
from ordinal_jax.runs.settings import Settings
from ordinal_jax.runs.stored_model import StoredModel
from ordinal_jax.training import hosts, pacing
from ordinal_jax.training.checkpoints import CHECKPOINT
from ordinal_jax.training.scores import summary_metrics
from ordinal_jax.uncertainty import calibration
from ordinal_jax.uncertainty.fitting import answered, fit_uncertainty


class CrossValidation(NamedTuple):
    """`diagnostics` holds the members' tables, joined, with a column `fold`, and the `fold_scores`."""

    ensemble: StoredModel
    predictions: Predictions
    diagnostics: Diagnostics


def cross_validate(
    settings: Settings, dataset: Dataset, splits: Sequence[Split], workdir: Path | None
) -> CrossValidation:
    members, fits = [], len(splits)
    here = sum(not is_trained(workdir, fold) for fold in range(fits))
    for fold, split in enumerate(splits):
        with pacing.timed(settings.began, fits=fits, fits_here=here, fits_left=fits - fold):
            members.append(_member(settings, dataset, split, fold, workdir))
    models = [model for model, _ in members]
    tested = [fold for fold, split in enumerate(splits) if len(split.test)]
    rows = np.concatenate([splits[fold].test for fold in tested])
    folds = np.concatenate([np.full(len(splits[fold].test), fold) for fold in tested])
    order = np.argsort(rows)
    rows, folds = rows[order], folds[order]
    unseen, parts, on_unseen = fitting.ensemble_rows(settings, splits), [], []
    for model, split in zip(models, splits, strict=True):
        parts += [fitting.method_outputs(model, dataset, split.test)] if len(split.test) else []
        on_unseen.append(_held_out_outputs(model, dataset, unseen).probabilities)
    outputs = jax.tree.map(lambda *pieces: np.concatenate(pieces)[order], *parts)

    held = fitting.held_out(dataset, rows, outputs, folds)
    rule = fitting.run_rule(settings, dataset, splits)
    answers = []
    for fold in tested:  # a row is scored with what the other folds fit
        others, _ = fit_uncertainty(held.without(folds == fold), dataset.classes, rule, settings.uncertainty)
        answers.append(answered(others, outputs))
    places = np.searchsorted(tested, folds), np.arange(len(rows))
    predictions = Predictions(dataset, rows, jax.tree.map(lambda *each: np.stack(each)[places], *answers))

    ensemble = _ensemble(models, dataset, splits)
    origin, scaling = f"the out-of-fold predictions for {len(rows):,} rows", None
    if len(unseen):
        own = fitting.held_out(dataset, unseen, _held_out_outputs(ensemble, dataset, unseen))
        if settings.uncertainty.calibration == "auto":
            scaling = calibration.fit_ensemble(own, np.stack(on_unseen), held)
        held, origin = own, f"{len(unseen):,} rows that no fold trained on"
    (spec, arrays), found = fit_uncertainty(held, dataset.classes, rule, settings.uncertainty, scaling)
    spec = replace(spec, fitted_on=origin)
    found = [note for note in found if not scaling or note.kind != "calibration_declined"]
    tables, fold_notes = _joined([diagnostics for _, diagnostics in members])
    about = notes.info(
        "ensemble",
        "Each row was tested once, by the one of {models} models that never saw it. The stored model is "
        "their ensemble, for which these figures are an estimate.",
        models=len(splits),
    )
    diagnostics = Diagnostics(
        tables | {"fold_scores": _fold_scores(predictions, folds)}, (about, *fold_notes, *found)
    )
    ensemble = fitting.with_uncertainty(ensemble, Fitted(spec, arrays), held)
    return CrossValidation(ensemble, predictions, diagnostics)


def assist(settings: Settings, dataset: Dataset, splits: Sequence[Split]) -> None:
    """What a host other than the first does: it trains the folds that the first one trains."""
    for split in splits:
        if not hosts.from_first_host(None):
            fitting.fit_method(settings, dataset, split, None)


def is_trained(workdir: Path | None, fold: int) -> bool:
    return bool(
        workdir and (workdir / run_folder.FOLDS / str(fold) / run_folder.MODEL / storage.SPEC).exists()
    )


def _member(
    settings: Settings, dataset: Dataset, split: Split, fold: int, workdir: Path | None
) -> tuple[StoredModel, Diagnostics]:
    folder = workdir / run_folder.FOLDS / str(fold) if workdir else None
    if hosts.from_first_host(is_trained(workdir, fold)) and folder:
        log.info(f"Fold {fold} is already trained.")
        return storage.load_model(folder / run_folder.MODEL), results.read_diagnostics(folder)
    log.info(f"Fold {fold}: {len(split.train):,} rows train, and {len(split.test):,} test.")
    fitted, diagnostics = fitting.fit_method(settings, dataset, split, folder)
    model = fitting.bare_model(settings, dataset, split, fitted)
    if folder:
        results.write_diagnostics(folder, diagnostics)
        storage.save_model(folder / run_folder.MODEL, model)
        (folder / CHECKPOINT).unlink(missing_ok=True)
    return model, diagnostics


def _held_out_outputs(model: StoredModel, dataset: Dataset, rows: np.ndarray) -> Outputs:
    return fitting.method_outputs(model._replace(arrays=unseeing(model.arrays)), dataset, rows)


def _ensemble(models: Sequence[StoredModel], dataset: Dataset, splits: Sequence[Split]) -> StoredModel:
    trained = np.unique(np.concatenate([split.train for split in splits]))
    used = np.unique(np.concatenate([rows for split in splits for rows in split]))
    spec = replace(
        models[0].spec,
        source=dataset.source.trained_on(dataset, trained),
        fit=None,
        members=tuple(model.spec.fit for model in models),
    )
    stand_ins = {str(fold): one.arrays[STAND_IN] for fold, one in enumerate(models) if STAND_IN in one.arrays}
    arrays = {"fit": _member_fits(models), "seen": overlap.remember(dataset, used)}
    return StoredModel(spec, arrays | ({STAND_IN: stand_ins} if stand_ins else {}))


def _member_fits(models: Sequence[StoredModel]) -> dict[str, Any]:
    """Each member's arrays under its number, but for those that the method says are `shared`."""
    fits = {str(fold): model.arrays.get("fit", {}) for fold, model in enumerate(models)}
    if not hasattr(method := catalogue.METHODS[models[0].spec.method].load(), "shared"):
        return fits
    shared = functools.reduce(overlaid, (method.shared(*fitting.members(model)) for model in models))
    common = flatten_dict(shared)
    for fold, arrays in fits.items():
        fits[fold] = unflatten_dict(
            {path: a for path, a in flatten_dict(arrays).items() if path not in common}
        )
    return fits | ({SHARED: unflatten_dict(common)} if common else {})


def _joined(found: Sequence[Diagnostics]) -> tuple[dict[str, pd.DataFrame], list[Note]]:
    tables = {}
    for name in dict.fromkeys(name for one in found for name in one.tables):
        each = {fold: one.tables[name] for fold, one in enumerate(found) if name in one.tables}
        tables[name] = pd.concat(each, names=["fold"]).reset_index("fold").reset_index(drop=True)
    joined = []
    for note in dict.fromkeys(note for one in found for note in one.notes):
        folds = [str(fold) for fold, one in enumerate(found) if note in one.notes]
        everywhere = len(folds) == len(found)
        joined.append(note if everywhere else note.followed_by("(Fold {folds}.)", folds=" and ".join(folds)))
    return tables, joined


def _fold_scores(predictions: Predictions, folds: np.ndarray) -> pd.DataFrame:
    scores = []
    for fold in np.unique(folds[predictions.weights > 0]):
        part = predictions.where(folds == fold)
        figures = summary_metrics(
            part.labels, part.answer.prediction, part.answer.probabilities, part.weights
        )
        scores.append({"fold": fold, "n": len(part.rows), **figures})
    return pd.DataFrame(scores)
