"""Calibration, decisions and intervals, for a model whose true probabilities are known."""

import jax
import numpy as np
import pytest
from scipy.special import expit, softmax

from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError
from ordinal_jax.method import Outputs
from ordinal_jax.options import UncertaintyOptions
from ordinal_jax.uncertainty import conformal
from ordinal_jax.uncertainty.fitting import CALIBRATION, VALIDATION, HeldOut, choose_rule, fit_uncertainty
from ordinal_jax.uncertainty.stages import answer

ROWS = 30_000
RANDOM = np.random.default_rng(0)
TRUE = np.diff(expit(np.array([-np.inf, -1, 1, 4, np.inf]) - 2 * RANDOM.normal(size=(ROWS, 1))))
LABELS = (RANDOM.random((ROWS, 1)) > TRUE.cumsum(1)).sum(1)
OVERSURE = softmax(2 * np.log(TRUE) + [0, 0.5, 0, -0.5], axis=1).astype(np.float32)
SPLIT = Split(np.arange(0), *np.arange(ROWS).reshape(3, -1))


def outputs(rows):
    return Outputs(OVERSURE[rows], np.ones(len(rows), int))


def fitted(labels=LABELS, split=SPLIT, folds=None, **options):
    options, rows = UncertaintyOptions(**options), np.concatenate([split.validation, split.calibration])
    if folds is None:
        folds = np.where(np.isin(rows, split.validation), VALIDATION, CALIBRATION)
    held = HeldOut(*outputs(rows)[:2], labels[rows], np.ones(len(rows)), folds)
    return fit_uncertainty(held, "abcd", choose_rule(tuple("abcd"), held.labels, options, False), options)


def answered(rows=SPLIT.test, **options):
    (spec, arrays), _ = fitted(**options)
    return jax.device_get(jax.jit(lambda outputs: answer(spec, arrays, outputs))(outputs(rows)))


def covered(result):
    return (result.lower <= LABELS[SPLIT.test]) & (LABELS[SPLIT.test] <= result.upper)


def test_calibration_finds_the_true_probabilities():
    assert np.abs(OVERSURE - TRUE).max() > 0.2
    np.testing.assert_allclose(answered().probabilities, TRUE[SPLIT.test], atol=0.03)


@pytest.mark.parametrize("coverage", [0.8, 0.9])
def test_intervals_cover_hold_the_prediction_and_are_narrow_for_easy_rows(coverage):
    result = answered(coverage=coverage, decision="median")
    assert covered(result).mean() == pytest.approx(coverage, abs=0.015)
    assert ((result.lower <= result.prediction) & (result.prediction <= result.upper)).all()
    widths, sureness = result.upper - result.lower + 1, TRUE[SPLIT.test].max(1)
    assert widths[sureness > 0.9].max() == 1 and widths[sureness < 0.5].mean() > 1.9


def test_only_intervals_for_each_class_cover_the_rare_one():
    overall, each = (covered(answered(intervals=kind, decision="mode")) for kind in ("overall", "per_class"))
    labels = LABELS[SPLIT.test]
    assert overall[labels == 3].mean() < 0.8
    assert (np.bincount(labels, each) / np.bincount(labels)).min() > 0.87


def test_an_interval_spans_the_dip_between_two_peaks():
    ends = conformal.interval(np.full(4, 0.2), np.array([[0.4, 0.05, 0.5, 0.05]]), np.array([2]))
    assert np.ravel(ends).tolist() == [0, 2]


@pytest.mark.parametrize(("count", "rank"), [(9, 9), (10, 10), (19, 18), (100, 91)])
def test_the_threshold_allows_for_the_new_row(count, rank):
    values = np.random.default_rng(count).random(count)
    assert conformal.fit_threshold(values, np.full(count, 7.0), 0.9) == np.sort(values)[-rank]


def test_no_calibration_rows_give_no_grade_intervals():
    split = SPLIT._replace(calibration=SPLIT.calibration[:0])
    assert answered(split=split).lower is None
    assert "no grade intervals" in fitted(split=split)[1][0]


def test_rows_that_serve_both_ends_fit_the_probabilities_together_and_still_cover():
    result = answered(folds=np.arange(ROWS * 2 // 3) % 5, decision="median")
    np.testing.assert_allclose(result.probabilities, TRUE[SPLIT.test], atol=0.03)
    assert covered(result).mean() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("count", [1, 8])
def test_too_few_calibration_rows_give_the_whole_scale_and_say_why(count):
    split = SPLIT._replace(calibration=SPLIT.calibration[:count])
    result = answered(split=split)
    assert (result.lower == 0).all() and (result.upper == 3).all()
    assert f"needs 9 calibration rows, and there are {count}" in fitted(split=split)[1][0]


def test_the_rules_that_pick_a_grade():
    own, median, mode = (answered(decision=rule) for rule in ("own", "median", "mode"))
    assert (own.prediction == 1).all()
    np.testing.assert_array_equal(median.prediction, (median.probabilities.cumsum(1) < 0.5).sum(1))
    np.testing.assert_array_equal(mode.prediction, mode.probabilities.argmax(1))


def test_a_cut_off_reaches_the_wanted_recall_and_no_more():
    prediction = answered(SPLIT.validation, recall=0.95, recall_class="c").prediction
    assert 0.95 <= np.mean(prediction[LABELS[SPLIT.validation] >= 2] >= 2) < 0.951
    with pytest.raises(InputError, match="`recall_class` must be one of b, c, d"):
        fitted(recall=0.95, recall_class="a")


def test_calibration_rows_fit_only_the_grade_intervals():
    labels = np.where(np.isin(np.arange(ROWS), SPLIT.calibration), 3 - LABELS, LABELS)
    one, other = (fitted(y, recall=0.9)[0] for y in (LABELS, labels))
    assert one.spec == other.spec
    assert {name for name in one.arrays if repr(one.arrays[name]) != repr(other.arrays[name])} == {
        "thresholds"
    }


def test_by_default_no_other_grade_has_most_of_the_probability():
    result = answered()
    sure = result.probabilities.max(1) > 0.5
    np.testing.assert_array_equal(result.prediction[sure], result.probabilities[sure].argmax(1))


def test_balanced_calibration_gives_the_probabilities_under_equal_priors():
    expected = TRUE[SPLIT.test] / TRUE.mean(0)
    result = answered(calibration="balanced")
    np.testing.assert_allclose(result.probabilities, expected / expected.sum(1, keepdims=True), atol=0.04)
    assert covered(result).mean() == pytest.approx(0.9, abs=0.015)
    assert "equally common" in fitted(calibration="balanced")[1][0]
