"""Fits a model's calibration, decision rule, grade intervals and referral anew, and keeps the rest."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordinal_jax import notes
from ordinal_jax.data.dataset import UNLABELLED, Dataset
from ordinal_jax.data.splits import assign_folds
from ordinal_jax.errors import InputError
from ordinal_jax.evaluation import overlap
from ordinal_jax.method import Fitted
from ordinal_jax.notes import Note
from ordinal_jax.options import FOLDS, UncertaintyOptions
from ordinal_jax.runs import added_tasks, arguments, fitting
from ordinal_jax.runs.external import labelled_rows
from ordinal_jax.runs.stored_model import StoredModel
from ordinal_jax.uncertainty import referral
from ordinal_jax.uncertainty.fitting import choose_rule, fit_uncertainty
from ordinal_jax.uncertainty.held_out import CALIBRATION, HeldOut

_FEW_OF_A_GRADE = 10
_MANY_UNFAMILIAR = 0.1


def on_new_rows(
    model: StoredModel, dataset: Dataset, path: Path | None, given: Mapping[str, Any]
) -> tuple[StoredModel, list[Note], pd.DataFrame | None]:
    """The new model, which remembers the rows as seen, what is doubtful, and what was left out.

    `path` is where the rows came from, unless that was memory.
    """
    options = _options(model, given, new_rows=True)
    dataset = _without_seen(model, dataset)
    rows = labelled_rows(dataset, path)
    if (count := len(np.unique(dataset.groups[rows]))) < FOLDS:
        raise InputError(f"Recalibration needs {FOLDS} patients or more, and `data` has {count}.")
    if len(np.unique(dataset.labels[rows])) < 2:
        raise InputError("Recalibration needs rows of two grades or more, drawn as the site's patients come.")
    folds = assign_folds(dataset.labels[rows], dataset.groups[rows], FOLDS, 0)
    held = fitting.held_out(dataset, rows, fitting.method_outputs(model, dataset, rows), folds)
    origin = f"{len(rows):,} rows of new data"
    new, pooled, added = model, held, list[Note]()
    if added_tasks.new_tasks(dataset, rows):
        new, pooled, added = added_tasks.add_tasks(model, dataset, rows, held)
        origin += " and the model's earlier held-out rows" * (len(pooled.labels) > len(rows))
    new, found = _refitted(new, pooled, options, origin, new_rows=True)
    seen = overlap.remember(dataset, rows)
    seen = overlap.merge(model.arrays["seen"], seen) if "seen" in model.arrays else seen
    found = [*dataset.notes, *_doubts(dataset, rows), *_unfamiliar(model, held), *added, *found]
    return new._replace(arrays=new.arrays | {"seen": seen}), found, dataset.listings.get("left_out")


def on_own_rows(model: StoredModel, given: Mapping[str, Any]) -> tuple[StoredModel, list[Note]]:
    """Changes options, with the held-out rows' outputs that the model keeps."""
    if not given:
        raise InputError("Give labelled `data`, or an option to change, such as `coverage` or `decision`.")
    if "held_out" not in model.arrays:
        raise InputError(
            "Without `data`, recalibration needs the model's held-out rows, which never leave its run's "
            "folder. Give that folder as `model`, or give labelled rows as `data`."
        )
    held, spec = HeldOut(**model.arrays["held_out"]), model.spec.uncertainty
    options = _options(model, given, new_rows=False)
    return _refitted(model, held, options, spec.fitted_on, new_rows=False)


def _without_seen(model: StoredModel, dataset: Dataset) -> Dataset:
    """Rows whose very inputs the model knows lose their labels, and are listed. They would make it too sure.

    An equal id alone only earns a warning, since two sites may number their patients alike.
    """
    if "seen" not in model.arrays:
        template = "A model that was passed on cannot tell whether it was trained on any of these rows."
        return dataset.noting(notes.info("overlap_unknown", template))
    reasons, found = overlap.recognise(model.arrays["seen"], dataset)
    labelled = dataset.labels != UNLABELLED
    if (seen := labelled & (reasons == "same inputs")).any():
        if seen[labelled].all():
            raise InputError(
                "The model has been fitted on every row of `data`. Give new rows or, to change only an "
                "option, no `data`."
            )
        template = "The model has seen {seen:,} of these {rows:,} rows, which are left out and listed."
        note = notes.info("seen_left_out", template, seen=seen.sum(), rows=labelled.sum())
        listing = pd.DataFrame({"id": dataset.ids[seen], "reason": "the model has seen it"})
        dataset = replace(dataset, labels=np.where(seen, UNLABELLED, dataset.labels))
        dataset = dataset.noting(note, left_out=listing)
    if known := np.count_nonzero(labelled & (reasons == "same group")):
        template = (
            "The model knows the ids of {seen:,} of these {rows:,} rows. If they are the same patients, the "
            "new probabilities are too sure and the grade intervals too narrow."
        )
        found.append(notes.warning("seen_in_training", template, seen=known, rows=np.sum(labelled & ~seen)))
    return dataset.noting(*found)


def _options(model: StoredModel, given: Mapping[str, Any], new_rows: bool) -> UncertaintyOptions:
    """What is not given stays as the model has it. New rows also fit the stages that it lacks."""
    spec, rule = model.spec.uncertainty, model.spec.uncertainty.rule
    kept: dict[str, Any] = {"refer": spec.refer}
    if spec.intervals:
        kept |= {"intervals": spec.intervals, "coverage": spec.coverage}
    elif not new_rows and "coverage" not in given:
        kept["intervals"] = "none"
    if spec.balanced:
        kept["calibration"] = "balanced"
    elif not new_rows and not spec.calibration_declined:
        kept["calibration"] = "scaling" if "calibration" in model.arrays.get("uncertainty", {}) else "none"
    if rule.grade is not None and given.get("decision", "recall") == "recall":
        if spec.recall is None and "recall" not in given:
            raise InputError(
                "The model does not record the recall of its cut-off. Give `recall` or `decision`."
            )
        kept |= {"decision": "recall", "recall": spec.recall, "recall_class": model.spec.classes[rule.grade]}
    elif rule.name == "extremes":
        kept["decision"] = "own"
    elif rule.grade is None and "recall" not in given:
        # A method's own rule comes before the calibration, so new rows would change no grade under it.
        kept["decision"] = "median" if new_rows and rule.name == "own" else rule.name
    return arguments.build(UncertaintyOptions, given, kept)


def _refitted(
    model: StoredModel, held: HeldOut, options: UncertaintyOptions, origin: str | None, new_rows: bool
) -> tuple[StoredModel, list[Note]]:
    """The model's calibration may stay, if it was fitted on other rows than these."""
    classes, before = model.spec.classes, model.spec.uncertainty
    if options.refer:
        referral.require_patients(held.count())
    labels = held.labels[(held.folds != CALIBRATION) & (held.weights > 0)]
    rule = choose_rule(classes, labels, options, before.rule.name == "extremes")
    may_stay = (new_rows or before.calibration_declined) and not before.balanced
    earlier = model.arrays.get("uncertainty", {}).get("calibration") if may_stay else None
    (spec, arrays), found = fit_uncertainty(held, classes, rule, options, earlier, new_rows)
    return fitting.with_uncertainty(model, Fitted(replace(spec, fitted_on=origin), arrays), held), found


def _unfamiliar(model: StoredModel, held: HeldOut) -> list[Note]:
    cut_off = model.arrays.get("uncertainty", {}).get("familiar_distance", np.inf)
    if held.distance is None or (share := np.mean(held.distance > cut_off)) < _MANY_UNFAMILIAR:
        return []
    template = (
        "{share:.0%} of these rows are unlike the training data. The new model takes them as familiar, and "
        "so flags less than the old one."
    )
    return [notes.warning("many_unfamiliar", template, share=share)]


def _doubts(dataset: Dataset, rows: np.ndarray) -> list[Note]:
    found = []
    if dataset.remarks is not None and len(odd := dataset.remarks[rows][dataset.remarks[rows] != ""]):
        template = "{count:,} of these rows have a warning."
        found.append(notes.warning("doubtful_rows", template, count=len(odd), examples=odd[:1]))
    counts = np.bincount(dataset.labels[rows], minlength=len(dataset.classes))
    if few := [name for name, count in zip(dataset.classes, counts, strict=True) if count < _FEW_OF_A_GRADE]:
        template = "Some grades have few rows, under {least}, so their probabilities are rough: {grades}."
        found.append(notes.warning("few_of_a_grade", template, least=_FEW_OF_A_GRADE, grades=", ".join(few)))
    return found
