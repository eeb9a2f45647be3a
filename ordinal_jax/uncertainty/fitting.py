"""Fits the calibration, the decision rule and the grade intervals, on rows that a method never trained on."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from ordinal_jax.errors import InputError
from ordinal_jax.method import Fitted, Outputs
from ordinal_jax.options import UncertaintyOptions
from ordinal_jax.uncertainty import calibration, conformal, decisions, familiarity
from ordinal_jax.uncertainty.decisions import DecisionRule
from ordinal_jax.uncertainty.stages import Answer, UncertaintySpec, answer

VALIDATION, CALIBRATION = -1, -2
"""In `HeldOut.folds`, rows that fit the probabilities and the cut-off alone, or the grade intervals alone."""


class HeldOut(NamedTuple):
    """A method's outputs for some rows, with their truth. A model stores this, so that it can be fitted anew.

    Attributes:
        weights: a row of weight zero takes no part.
        folds: `VALIDATION`, `CALIBRATION`, or a number from 0. A row with a number serves both ends. It
            fits the grade intervals with the probabilities that the rows of the other numbers give it.
        distance: from the training inputs, where the method gives one.
    """

    probabilities: np.ndarray
    prediction: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    distance: np.ndarray | None = None

    def without(self, rows: np.ndarray) -> "HeldOut":
        """The shapes stay, so that nothing is compiled again."""
        return self._replace(weights=np.where(rows, 0, self.weights))


def choose_rule(
    classes: Sequence[str], labels: np.ndarray, options: UncertaintyOptions, extremes: bool
) -> DecisionRule:
    """The decision rule, less its cut-off. It refuses one that cannot be fitted on rows of these `labels`."""
    if extremes and options.decision != "own":
        raise InputError(
            "`protocol=3-2` predicts the likelier of the two end grades. Drop `decision` and `recall`."
        )
    assert options.decision is not None
    if options.decision != "recall":
        return DecisionRule("extremes" if extremes else options.decision)
    name = classes[-1] if options.recall_class is None else options.recall_class
    if name not in classes[1:]:
        raise InputError(f"`recall_class` must be one of {', '.join(classes[1:])}, not {name!r}.")
    if not (labels >= classes.index(name)).any():
        raise InputError(
            f"`recall` is fitted on held-out rows of {name!r} or above, and there are none. Drop it."
        )
    return DecisionRule("recall", classes.index(name))


def fit_uncertainty(
    rows: HeldOut, classes: Sequence[str], rule: DecisionRule, options: UncertaintyOptions
) -> tuple[Fitted, list[str]]:
    """Fits the stages in order, and says what could not be fitted."""
    spec, arrays = decided = _fit_decision(rows, rule, options)
    notes = []
    if (
        rows.distance is not None
        and len(distances := rows.distance[rows.weights > 0]) >= familiarity.MIN_ROWS
    ):
        arrays = arrays | {"familiar_distance": familiarity.fit_cut_off(distances)}
    elif rows.distance is not None:
        notes.append(
            f"With fewer than {familiarity.MIN_ROWS} held-out rows, unfamiliar input is not flagged."
        )
    fitted = Fitted(spec, arrays)
    if spec.balanced:
        notes.append(
            "The probabilities treat all grades as equally common, so they overstate the rare ones. For "
            "probabilities that hold for data like yours, use `calibration=scaling`."
        )
    if options.calibration != "none" and "calibration" not in arrays:
        notes.append("There are no validation rows, so the probabilities are not calibrated.")
    weights = rows.without(rows.folds == VALIDATION).weights
    if options.intervals == "none":
        return fitted, notes
    if not weights.any():
        return fitted, [*notes, "There are no calibration rows, so the model gives no grade intervals."]

    values = np.zeros(len(weights))
    for fold in np.unique(rows.folds[weights > 0]):
        chosen = rows.folds == fold
        others = decided if fold == CALIBRATION else _fit_decision(rows.without(chosen), rule, options)
        values[chosen] = _plausibility(others, rows)[chosen]
    thresholds, caveats = _fit_thresholds(values, rows.labels, weights, classes, options)
    spec = replace(spec, coverage=options.coverage, intervals=options.intervals, caveats=tuple(caveats))
    return Fitted(spec, arrays | {"thresholds": thresholds}), notes + caveats


def answered(fitted: Fitted, outputs: Outputs) -> Answer:
    """`answer`, in NumPy arrays."""
    return jax.device_get(_answer(UncertaintySpec(fitted.spec.rule), fitted.arrays, outputs))


@functools.partial(jax.jit, static_argnums=0)
def _answer(spec: UncertaintySpec, arrays: dict[str, Any], outputs: Outputs) -> Answer:
    return answer(spec, arrays, outputs)


def _fit_decision(rows: HeldOut, rule: DecisionRule, options: UncertaintyOptions) -> Fitted:
    """The calibration and the cut-off."""
    arrays: dict[str, Any] = {}
    used = (rows.folds != CALIBRATION) & (rows.weights > 0)
    probabilities, labels, weights = rows.probabilities, rows.labels[used], rows.weights[used]
    balanced = options.calibration == "balanced"
    if used.any() and options.calibration != "none":
        shares = weights / np.bincount(labels, weights)[labels] if balanced else weights
        arrays["calibration"] = calibration.fit_calibration(
            probabilities[used], labels, shares / shares.mean()
        )
    if options.recall is not None and rule.grade is not None:
        if arrays:
            probabilities = np.asarray(jax.jit(calibration.calibrate)(arrays["calibration"], probabilities))
        cut_off = 0.5  # the median's, for a fold that holds every row of those grades
        if (labels >= rule.grade).any():
            cut_off = decisions.fit_cut_off(probabilities[used], labels, weights, rule.grade, options.recall)
        rule = replace(rule, cut_off=cut_off)
    return Fitted(UncertaintySpec(rule, recall=options.recall, balanced=balanced or None), arrays)


def _plausibility(fitted: Fitted, rows: HeldOut) -> np.ndarray:
    """Of each row's true grade."""
    result = answered(fitted, Outputs(rows.probabilities, rows.prediction))
    values = np.asarray(jax.jit(conformal.plausibility)(result.probabilities, result.prediction))
    return values[np.arange(len(values)), rows.labels]


def _fit_thresholds(
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    classes: Sequence[str],
    options: UncertaintyOptions,
) -> tuple[np.ndarray, list[str]]:
    per_class = options.intervals == "per_class"
    pools = [weights * (labels == c) if per_class else weights for c in range(len(classes))]
    thresholds = np.array(
        [conformal.fit_threshold(values, pool, options.coverage) for pool in pools], np.float32
    )
    needed = conformal.rows_needed(options.coverage)
    counts = dict(zip(classes, map(np.count_nonzero, pools), strict=True))
    short = {name: count for name, count in counts.items() if count < needed}
    reason = f"{100 * options.coverage:g}% coverage needs {needed} calibration rows"
    if per_class:
        return thresholds, [
            f"Every grade interval holds {name}: {reason} of that grade, and there are {count}."
            for name, count in short.items()
        ]
    whole = f"Every grade interval is the whole scale: {reason}, and there are {np.count_nonzero(weights)}."
    return thresholds, [whole] if short else []
