"""What follows every method: calibration, then the decision rule, then the interval.

A model stores them under "uncertainty". Its spec has the rule, the coverage and, as "caveats", why the
intervals are wider than the data would make them; its arrays have the rest.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from ordinal_jax import calibration, conformal, decisions
from ordinal_jax.dataset import Dataset
from ordinal_jax.errors import InputError
from ordinal_jax.method import Outputs
from ordinal_jax.options import UncertaintyOptions
from ordinal_jax.storage import Model

if TYPE_CHECKING:
    from ordinal_jax.splits import Split


class Answer(NamedTuple):
    """`Outputs` once calibrated and decided. `own` is the method's prediction; the ends may be None."""

    probabilities: Any
    prediction: Any
    lower: Any
    upper: Any
    own: Any
    votes: Any


def answer(spec: dict[str, Any], arrays: dict[str, Any], outputs: Outputs) -> Answer:
    """Pure; it applies as many of the three stages as have been fitted."""
    probabilities = outputs.probabilities
    if "calibration" in arrays:
        probabilities = calibration.calibrate(arrays["calibration"], probabilities)
    prediction = decisions.decide(spec["rule"], probabilities, outputs.prediction)
    lower = upper = None
    if "thresholds" in arrays:
        lower, upper = conformal.interval(arrays["thresholds"], probabilities, prediction)
    return Answer(probabilities, prediction, lower, upper, outputs.prediction, outputs.votes)


def choose_rule(
    dataset: Dataset, split: "Split", options: UncertaintyOptions, extremes: bool
) -> dict[str, Any]:
    """The decision rule, less its cut-off. It refuses, before any training, one that cannot be fitted."""
    if extremes and options.decision != "own":
        raise InputError(
            "--protocol=3-2 predicts the likelier of the two end grades. Drop --decision and --recall."
        )
    if options.decision != "recall":
        return {"name": "extremes" if extremes else options.decision}
    name = dataset.classes[-1] if options.recall_class is None else options.recall_class
    if name not in dataset.classes[1:]:
        raise InputError(f"--recall_class must be one of {', '.join(dataset.classes[1:])}, not {name!r}.")
    grade = dataset.classes.index(name)
    if not dataset.row_weights(split.validation)[dataset.labels[split.validation] >= grade].any():
        raise InputError(
            f"--recall is fitted on validation rows of {name!r} or above, and there are none. Drop it."
        )
    return {"name": "recall", "grade": grade}


def fit_uncertainty(
    outputs_for: Callable[[np.ndarray], Outputs],
    dataset: Dataset,
    split: "Split",
    rule: dict[str, Any],
    options: UncertaintyOptions,
) -> tuple[Model, list[str]]:
    """Fits the stages in order, and says what could not be fitted. `outputs_for` maps rows to outputs."""
    spec: dict[str, Any] = {"rule": dict(rule)}
    arrays: dict[str, Any] = {}
    notes = []

    def answered(outputs: Outputs) -> Answer:
        return jax.device_get(jax.jit(functools.partial(answer, spec))(arrays, outputs))

    if len(split.validation):
        probabilities = outputs_for(split.validation).probabilities
        truth = dataset.labels[split.validation], dataset.row_weights(split.validation)
        if options.calibration != "none":
            arrays["calibration"] = calibration.fit_calibration(probabilities, *truth)
            probabilities = np.asarray(jax.jit(calibration.calibrate)(arrays["calibration"], probabilities))
        if options.recall is not None:
            spec["rule"]["cut_off"] = decisions.fit_cut_off(
                probabilities, *truth, rule["grade"], options.recall
            )
    elif options.calibration != "none":
        notes.append("There are no validation rows, so the probabilities are not calibrated.")

    if options.intervals != "none":
        rows, values = split.calibration, np.empty(0)
        if len(rows):
            result = answered(outputs_for(rows))
            values = np.asarray(jax.jit(conformal.plausibility)(result.probabilities, result.prediction))
            values = values[np.arange(len(rows)), dataset.labels[rows]]
        arrays["thresholds"], interval_notes = _fit_thresholds(values, dataset, rows, options)
        spec |= {"coverage": options.coverage, "intervals": options.intervals, "caveats": interval_notes}
        notes += interval_notes
    return Model(spec, arrays), notes


def _fit_thresholds(
    values: np.ndarray, dataset: Dataset, rows: np.ndarray, options: UncertaintyOptions
) -> tuple[np.ndarray, list[str]]:
    labels, weights = dataset.labels[rows], dataset.row_weights(rows)
    per_class = options.intervals == "per_class"
    pools = [weights * (labels == c) if per_class else weights for c in range(len(dataset.classes))]
    thresholds = np.array(
        [conformal.fit_threshold(values, pool, options.coverage) for pool in pools], np.float32
    )
    needed = conformal.rows_needed(options.coverage)
    short = {
        name: count
        for name, pool in zip(dataset.classes, pools, strict=True)
        if (count := np.count_nonzero(pool)) < needed
    }
    reason = f"{100 * options.coverage:g}% coverage needs {needed} calibration rows"
    if per_class:
        return thresholds, [
            f"Every interval holds {name}: {reason} of that grade, and there are {count}."
            for name, count in short.items()
        ]
    whole = f"Every interval is the whole scale: {reason}, and there are {np.count_nonzero(weights)}."
    return thresholds, [whole] if short else []
