"""Opens what earlier releases stored. Nothing else in the framework knows that there were any.

The package of a method or a dataset may have a module `migrate` too, with any of `settings`, `model` and
`cleaned`. Each is called after its namesake here.
"""

import importlib
import importlib.util
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordinal_jax.data.columns import cleaning
from ordinal_jax.data.columns.options import ColumnOptions
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import table_source, with_table
from ordinal_jax.data.tables.writing import unescape
from ordinal_jax.evaluation import characteristics
from ordinal_jax.notes import Note
from ordinal_jax.runs import catalogue
from ordinal_jax.runs.stored_model import StoredModel
from ordinal_jax.uncertainty import conformal, familiarity

_ADDED_IN_FORMAT_2 = {
    "calibration_rows": "train",
    "complete_cases": False,
    **{
        name: [] for name in ("features", "task", "task_bins", "categorical", "censored", "missing", "recode")
    },
}
_TEXT_COLUMNS_OF_FORMAT_1 = (
    *("id", "group", "task", "label", "prediction", "lower", "upper", "warning"),
    *("part", "reason", "feature", "column", "level", "reference", "cut"),
)


def settings(values: Mapping[str, Any], version: int) -> dict[str, Any]:
    """A run's settings under today's names, with a value for each option that its release lacked."""
    values = {**_ADDED_IN_FORMAT_2, **values} if version == 1 else dict(values)
    if version < 3:
        values["refer"] = None
        dataset = catalogue.DATASETS.get(values.get("dataset") or "")
        if dataset and issubclass(dataset.options, ColumnOptions):
            values["exact_quantiles"] = True  # so that a stopped run goes on with the features that it had
            values |= dict.fromkeys(("formula", "counts", "strata"))
        for step in _steps("settings", values.get("method"), values.get("dataset")):
            values = step(values, version)
    return values


def data_hash(dataset: Dataset, split_file: Path, version: int) -> str:
    """The hash that a run of that format has, if its rows read alike and only their groups have changed."""
    if version < 3 and split_file.exists():
        groups = unescape(pd.read_csv(split_file, dtype=str, keep_default_na=False)["group"])
        dataset = replace(dataset, groups=groups.to_numpy(object))
    return dataset.fingerprint()


def index(folder: Path, stored: dict[str, Any] | None) -> dict[str, Any]:
    """A folder's `index.json`. Format 1 had none, and the notes of format 2 are text."""
    if stored is None:
        return {
            "notes": [],
            "tables": {path.stem: _TEXT_COLUMNS_OF_FORMAT_1 for path in folder.glob("*.csv")},
        }
    return stored | {
        "notes": [note(one).record() if isinstance(one, str) else one for one in stored["notes"]]
    }


def note(text: str) -> Note:
    """A note that was stored as text may name anyone."""
    if isinstance(text, Note):
        return text
    plain = text.removeprefix("Warning: ")
    return Note("stored", "info" if plain == text else "warning", "{text}", {"text": plain}, (), private=True)


def has_checksum(record: Mapping[str, Any]) -> bool:
    return record["format_version"] >= 3


def model(record: dict[str, Any], version: int) -> dict[str, Any]:
    """The content of a `model.json`."""
    if version >= 3:
        return record
    if version == 1 and "preprocessing" in record["fit"]:
        record = _with_training_values_in_source(record)
    for step in _steps("model", record["method"], record["dataset"]):
        record = step(record, version)
    return record | {"unscreened": True}


def cleaned(stored: StoredModel) -> StoredModel:
    """An earlier release's model without the rare levels, extremes and file names that its records hold."""
    if not stored.spec.unscreened:
        table = table_source(stored.spec.source)
        if table and table.exact_quantiles:  # A run that such a release began has its knots.
            return stored._replace(arrays=cleaning.with_rounded_ends(stored.arrays, table))
        return stored
    before, arrays = stored.spec.uncertainty, _without_single_patients(stored.arrays)
    rule = replace(before.rule, cut_off=before.rule.cut_off and conformal.rounded_down(before.rule.cut_off))
    uncertainty = replace(before, rule=rule, fitted_on=None)
    training = stored.spec.training and characteristics.cleaned(stored.spec.training)
    spec = replace(stored.spec, uncertainty=uncertainty, training=training, unscreened=None)
    if table := table_source(spec.source):
        visits = training.rows / training.patients if training else 1
        new = cleaning.cleaned(
            table, spec.task_names, (spec.fit, spec.members), arrays.get("fit", {}), visits
        )
        source, (fit, members) = with_table(spec.source, new.source), new.fit
        spec = replace(spec, source=source, task_names=new.task_names, fit=fit, members=members)
        arrays = arrays | {"fit": new.arrays}
    for step in _steps("cleaned", spec.method, spec.dataset):
        spec, arrays = step(spec, arrays)
    return StoredModel(spec, arrays)


def _without_single_patients(arrays: dict[str, Any]) -> dict[str, Any]:
    """Each limit was one patient's own value, and the covariance of a few images told them from all others.

    That is fitted anew on as many made-up features. Real ones lie farther out: on knee X-rays, a cut-off
    of 1.2 gives about as many false alarms as there were.
    """
    limits, fit = dict(arrays.get("uncertainty", {})), arrays.get("fit", {})
    rows = min(len(arrays.get("seen", {}).get("inputs", ())) * 3 // 4, 512)  # about those that it came from
    if "thresholds" in limits:
        limits["thresholds"] = np.vectorize(conformal.rounded_down, "f")(limits["thresholds"].astype(float))
    if "familiar_distance" in limits:
        limits["familiar_distance"] = np.float32(np.ceil(10 * limits["familiar_distance"]) / 10)

    def blurred(fit: dict[str, Any]) -> dict[str, Any]:
        if "familiar" not in fit or not 0 < rows < 2 * len(centre := fit["familiar"]["centre"]):
            return fit
        noise = np.random.default_rng(0).normal(size=(max(rows, 30), len(centre)))
        features = centre + noise @ np.linalg.pinv(fit["familiar"]["whitening"])
        if "familiar_distance" in limits:
            limits["familiar_distance"] = np.float32(1.2)
        return fit | {"familiar": familiarity.fit_features(features.astype(centre.dtype))}

    members = {name: blurred(member) for name, member in fit.items() if name.isdigit()}
    parts = {"fit": blurred(fit) | members, "uncertainty": limits}
    return arrays | {name: part for name, part in parts.items() if part}


def _steps(name: str, method: str | None, dataset: str | None) -> Iterator[Callable[..., Any]]:
    entries = filter(None, [catalogue.METHODS.get(method or ""), catalogue.DATASETS.get(dataset or "")])
    for package in sorted({entry.module.partition(".")[0] for entry in entries if "." in entry.module}):
        if importlib.util.find_spec(module := f"{package}.migrate"):
            yield from filter(None, [getattr(importlib.import_module(module), name, None)])


def _with_training_values_in_source(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept what a table's training rows held in the method's record."""
    source, preprocessing = record["source"], record["fit"]["preprocessing"]
    kinds = {column["name"]: "levels" if "levels" in column else "range" for column in source["columns"]}
    seen = {name: {kinds[name]: values} for name, values in preprocessing["seen"].items() if values}
    return record | {"source": source | {"seen": seen, "task_rows": preprocessing["task_rows"]}}
