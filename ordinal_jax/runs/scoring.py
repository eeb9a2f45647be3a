"""From a model and its rows to all that a run reports: predictions, figures, tables and doubts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.evaluation import joined, scores
from ordinal_jax.evaluation.characteristics import characteristics_table, summarise
from ordinal_jax.evaluation.doubts import doubts
from ordinal_jax.evaluation.flow import flow_table
from ordinal_jax.evaluation.overlays import unseeing
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.evaluation.referral import referral_curve
from ordinal_jax.evaluation.subgroups import subgroup_tables
from ordinal_jax.method import Diagnostics
from ordinal_jax.notes import Note, warning
from ordinal_jax.progress import log
from ordinal_jax.report.findings import TRAINING_DATA, Findings
from ordinal_jax.runs import catalogue, fitting, migrate, splitting
from ordinal_jax.runs.settings import Settings
from ordinal_jax.runs.stored_model import StoredModel

_QUOTE_THE_DATA = ("recode", "missing", "reference", "group_pattern")
"""Settings whose values may hold a rare level or part of an id."""


def parts_of(splits: Sequence[Split]) -> dict[str, np.ndarray]:
    """The rows of each part. Under `fold=cv` they are all test rows."""
    return splits[0]._asdict() if len(splits) == 1 else {"test": np.concatenate([s.test for s in splits])}


def with_summary(model: StoredModel, dataset: Dataset, splits: Sequence[Split]) -> StoredModel:
    """The model, with what an external report sets beside the new data."""
    rows = np.unique(np.concatenate([split.train for split in splits]))
    return model._replace(
        spec=replace(model.spec, training=summarise(dataset, rows, public=True, subgroups=False))
    )


def of_run(
    settings: Settings,
    dataset: Dataset,
    splits: Sequence[Split],
    model: StoredModel,
    diagnostics: Diagnostics,
    pooled: Predictions | None,
) -> Findings:
    """`pooled` holds the folds' predictions, under `fold=cv`."""
    predictor, parts = fitting.make_predictor(model), parts_of(splits)
    scored = {"test": pooled} if pooled else _predict(model, dataset, parts, settings)
    notes = (*dataset.notes, *splitting.split_notes(dataset, splits, settings))
    return _findings(
        model,
        predictor,
        dataset,
        parts,
        scored,
        title=title(settings),
        settings=_public(settings),
        tables={**({} if pooled else diagnostics.tables), "split": splitting.split_table(dataset, splits)},
        notes=(*notes, *diagnostics.notes),
        fit_notes=tuple(
            migrate.note(note)
            for note in diagnostics.notes
            if note not in (*notes, *predictor.uncertainty.caveats)
        ),
        fold_tables=diagnostics.tables if pooled else {},
    )


def of_new_data(
    model: StoredModel, predictor: Predictor, predictions: Predictions, found: Diagnostics
) -> Findings:
    return _findings(
        model,
        predictor,
        predictions.dataset,
        {"test": predictions.rows},
        {"test": predictions},
        title=f"{model.spec.method}, evaluated on new data",
        settings={},
        tables=found.tables,
        notes=found.notes,
        external=True,
    )


def title(settings: Settings) -> str:
    return f"{settings.method} on {settings.dataset}"


def _public(settings: Settings) -> dict[str, Any]:
    values = settings.as_json()
    paths = [name for name, value in values.items() if isinstance(value, str) and Path(value).is_absolute()]
    hidden = dict.fromkeys([*settings.files(), *paths], "from a file")
    return values | hidden | {name: "(see config.json)" for name in _QUOTE_THE_DATA if values.get(name)}


def _predict(
    model: StoredModel, dataset: Dataset, parts: Mapping[str, np.ndarray], settings: Settings
) -> dict[str, Predictions]:
    names = ["calibration", "validation", *["test"] * (settings.split.score == "test")]
    models = {
        name: model if name == "test" else model._replace(arrays=unseeing(model.arrays)) for name in names
    }
    return {
        name: fitting.make_predictor(one).predict(dataset, parts[name])
        for name, one in models.items()
        if dataset.row_weights(parts[name]).any()
    }


def _findings(
    model: StoredModel,
    predictor: Predictor,
    dataset: Dataset,
    parts: Mapping[str, np.ndarray],
    scored: Mapping[str, Predictions],
    *,
    settings: Mapping[str, Any],
    tables: Mapping[str, Any],
    notes: Sequence[Note],
    external: bool = False,
    **rest: Any,
) -> Findings:
    """It logs the doubts that the figures raise."""
    own = {name: rows for name, rows in parts.items() if len(rows)}
    exact, public = (
        {name: summarise(dataset, rows, public) for name, rows in own.items()} for public in (False, True)
    )
    shared = migrate.cleaned(model).spec
    if external and model.spec.training and shared.training:
        exact = {TRAINING_DATA: model.spec.training} | exact
        public = {TRAINING_DATA: shared.training} | public
    tables = {**tables, "flow": flow_table(dataset, parts), "characteristics": characteristics_table(exact)}
    if stage := predictor.arrays["uncertainty"].get("calibration"):
        tables["calibration"] = pd.DataFrame(
            {"grade": dataset.classes, "slope": float(stage["slope"]), "bias": stage["biases"]}
        )
    part = next((name for name in ("test", "validation") if name in scored), None)
    with threadpool_limits(1, "blas"):  # its threads would spin between many small products
        metrics = _metrics(scored, predictor)
        if part:
            tables["decision_curves"] = scores.decision_curves(scored[part])
            tables["referral_curve"] = referral_curve(scored[part])
            tables |= subgroup_tables(scored[part], part)
            if scored[part].answer.columns_alone is not None:
                metrics[part]["columns_alone"] = joined.columns_alone(scored[part])
            if scored[part].answer.common is not None:
                tables["task_strictness"] = joined.strictness_table(scored[part])
    warnings: list[Note] = []
    if part:
        warnings += doubts(metrics[part], part, predictor.uncertainty, settings, external)
        warnings += joined.columns_doubts(metrics[part], part)
    elif dataset.cohort.subgroups:
        warnings.append(
            warning("subgroups_unscored", "No rows were scored, so the subgroups of `by` are only counted.")
        )
    for note in warnings:
        log.info(note)
    entry = catalogue.METHODS[model.spec.method]
    description = entry.description
    return Findings(
        method=f"{description} ({model.spec.method})" if description else f"the model {model.spec.method}",
        method_report=getattr(entry.load(), "REPORT", None),
        external=external,
        settings=settings,
        dataset=dataset,
        summaries=public,
        fitted_on=shared.uncertainty.fitted_on,
        predictor=predictor,
        tables=tables,
        notes=tuple(map(migrate.note, dict.fromkeys([*notes, *warnings]))),
        metrics=metrics,
        part=part,
        predictions=scored[part] if part else None,
        **rest,
    )


def _metrics(scored: Mapping[str, Predictions], predictor: Predictor) -> dict[str, Any]:
    """The calibration rows fitted the grade intervals alone, so every other figure is fair on them."""
    metrics = {}
    for part, predictions in scored.items():
        if part == "calibration":
            answer = predictions.answer._replace(lower=None, upper=None)
            metrics[part] = scores.overall(replace(predictions, answer=answer))
        else:
            metrics |= scores.score_part(part, predictions, predictor.extremes_only)
    return metrics
