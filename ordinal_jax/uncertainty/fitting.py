"""Fits the calibration, the decision rule and the grade intervals, on rows that a method never trained on."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from ordinal_jax import notes
from ordinal_jax.data.cuts import cut_names
from ordinal_jax.errors import InputError
from ordinal_jax.method import Fitted, Outputs
from ordinal_jax.notes import Note
from ordinal_jax.options import UncertaintyOptions
from ordinal_jax.training.inference import in_batches
from ordinal_jax.uncertainty import calibration, conformal, decisions, familiarity, referral
from ordinal_jax.uncertainty.calibration import Calibration
from ordinal_jax.uncertainty.decisions import DecisionRule
from ordinal_jax.uncertainty.held_out import CALIBRATION, VALIDATION, HeldOut
from ordinal_jax.uncertainty.stages import Answer, UncertaintySpec, answer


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
            f"`recall` is fitted on held-out rows whose grade is {cut_names(classes)[name]}, and there are "
            "none. Drop it."
        )
    return DecisionRule("recall", classes.index(name))


def fit_uncertainty(
    rows: HeldOut,
    classes: Sequence[str],
    rule: DecisionRule,
    options: UncertaintyOptions,
    earlier: Calibration | None = None,
    new_source: bool = False,
) -> tuple[Fitted, list[Note]]:
    """Fits the stages in order, and says what could not be fitted.

    Under `calibration=auto` an `earlier` calibration stays, unless these rows show that a new one is better.
    """
    deciding, bounding = rows.without(rows.folds == CALIBRATION), rows.without(rows.folds == VALIDATION)
    wanted, balanced = options.calibration != "none", options.calibration == "balanced"
    anew = wanted and deciding.count() > 0
    if options.calibration == "auto":
        anew = calibration.helps(deciding, earlier, new_source)

    def fit_decision(some: HeldOut) -> Fitted:
        scaling = calibration.fit_rows(some, balanced) if anew and some.count() else earlier
        return _fit_decision(some, rule, options.recall, scaling if wanted else None)

    spec, arrays = decided = fit_decision(deciding)
    declined = wanted and deciding.count() > 0 and not anew
    spec = replace(spec, balanced=balanced or None, calibration_declined=declined or None)
    found = [*_calibration_notes(spec, arrays, wanted, deciding), *_recall_notes(spec, deciding, classes)]
    if rows.distance is not None and rows.count() >= familiarity.MIN_ROWS:
        arrays = arrays | {"familiar_distance": familiarity.fit_cut_off(rows.distance[rows.weights > 0])}
    elif rows.distance is not None:
        template = "With fewer than {least} held-out patients, unfamiliar input is not flagged."
        found.append(notes.info("no_familiarity", template, least=familiarity.MIN_ROWS))
    if options.refer and rows.count():  # It needs no labels, so every row serves.
        result = answered(
            Fitted(spec, arrays), Outputs(rows.probabilities, rows.prediction, distance=rows.distance)
        )
        doubts = referral.doubt(result.probabilities, result.prediction, result.unfamiliar)
        cut_off = referral.fit_cut_off(doubts, rows, options.refer)
        spec, arrays = replace(spec, refer=options.refer), arrays | {"refer_above": np.float32(cut_off)}
        found += referral.caveats(doubts, rows, options.refer, cut_off)
    if options.intervals == "none":
        return Fitted(spec, arrays), found
    if not bounding.count():
        template = "There are no calibration rows, so the model gives no grade intervals."
        return Fitted(spec, arrays), [*found, notes.info("no_grade_intervals", template)]

    plausibility = np.zeros_like(rows.probabilities)
    for fold in np.unique(rows.folds[bounding.weights > 0]):
        chosen = rows.folds == fold
        others = decided if fold == CALIBRATION else fit_decision(deciding.without(chosen))
        plausibility[chosen] = _plausibility(others, rows, np.flatnonzero(chosen))
    thresholds, caveats = conformal.fit_thresholds(plausibility, bounding, classes, options)
    words = tuple(note.public for note in caveats)
    spec = replace(spec, coverage=options.coverage, intervals=options.intervals, caveats=words)
    return Fitted(spec, arrays | thresholds), found + caveats


def answered(fitted: Fitted, outputs: Outputs) -> Answer:
    """`answer`, in NumPy arrays."""
    return jax.device_get(_answer(UncertaintySpec(fitted.spec.rule), fitted.arrays, outputs))


@functools.partial(jax.jit, static_argnums=0)
def _answer(spec: UncertaintySpec, arrays: dict[str, Any], outputs: Outputs) -> Answer:
    return answer(spec, arrays, outputs)


def _plausibility(fitted: Fitted, rows: HeldOut, chosen: np.ndarray) -> np.ndarray:
    """In batches of one size, so that no other number of rows compiles again."""

    def of_batch(batch: np.ndarray) -> jax.Array:
        result = answered(fitted, Outputs(rows.probabilities[batch], rows.prediction[batch]))
        return jax.jit(conformal.plausibility)(result.probabilities, result.prediction)

    return np.asarray(in_batches(of_batch, chosen, 2048))


def _fit_decision(
    rows: HeldOut, rule: DecisionRule, recall: float | None, scaling: Calibration | None
) -> Fitted:
    """The stages up to the decision, with the rule's cut-off."""
    if recall is not None and rule.grade is not None:
        cut_off = 0.5  # the median's, for a fold that holds every row of those grades
        if rows.count(rows.labels >= rule.grade):
            probabilities = np.exp(calibration.log_probabilities(scaling, rows.probabilities))
            cut_off = decisions.fit_cut_off(rows._replace(probabilities=probabilities), rule.grade, recall)
        rule = replace(rule, cut_off=cut_off)
    return Fitted(UncertaintySpec(rule, recall=recall), {"calibration": scaling} if scaling else {})


def _calibration_notes(
    spec: UncertaintySpec, arrays: dict[str, Any], wanted: bool, rows: HeldOut
) -> list[Note]:
    found = []
    if spec.balanced:
        template = (
            "The probabilities treat all grades as equally common, so they overstate the rare ones. For "
            "probabilities that hold for data like yours, use `calibration=auto`."
        )
        found.append(notes.info("balanced", template))
    if spec.calibration_declined:
        template = (
            "The {count:,} held-out patients do not show that calibrating on them improves the "
            "probabilities, so those stay as they were."
        )
        found.append(notes.info("calibration_declined", template, count=rows.count()))
    elif wanted and "calibration" not in arrays:
        template = "There are no validation rows, so the probabilities are not calibrated."
        found.append(notes.info("not_calibrated", template))
    return found


def _recall_notes(spec: UncertaintySpec, rows: HeldOut, classes: Sequence[str]) -> list[Note]:
    if spec.recall is None or spec.rule.grade is None:
        return []
    if (count := rows.count(rows.labels >= spec.rule.grade)) / (count + 1) >= spec.recall - 1e-9:
        return []
    template = (
        "`recall={recall:g}` needs more held-out patients whose grade is {cut}. The cut-off finds all that "
        "there are, and can be expected to find {share:.0%} of new ones."
    )
    cut = cut_names(classes)[classes[spec.rule.grade]]
    return [notes.warning("recall_unsure", template, recall=spec.recall, cut=cut, share=count / (count + 1))]
