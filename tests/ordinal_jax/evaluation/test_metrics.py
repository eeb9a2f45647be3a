"""Every figure and its confidence interval, against scikit-learn and a bootstrap that refits everything."""

import json

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from ordinal_jax.evaluation.scores import decision_curves, score_part


@pytest.fixture(params=range(5))
def scored(request):
    """Labels, predictions, probabilities with ties, and weights with zeros, for 2 to 6 classes."""
    random, size = np.random.default_rng(request.param), 2 + request.param
    counts = random.integers(1, 4, (200, size))
    labels, prediction = random.integers(size, size=(2, 200))
    return labels, prediction, counts / counts.sum(1, keepdims=True), random.integers(0, 5, 200) / 3


def figures_of(predictions):
    return json.loads(json.dumps(score_part("test", predictions, False)["test"], allow_nan=False))


def expected_overall(labels, prediction, probabilities, weights):
    weighted, grades = {"sample_weight": weights}, range(probabilities.shape[1])
    briers = [
        reference.brier_score_loss(labels >= k, probabilities[:, k:].sum(1), **weighted) for k in grades[1:]
    ]
    return {
        "accuracy": reference.accuracy_score(labels, prediction, **weighted),
        "mae": reference.mean_absolute_error(labels, prediction, **weighted),
        "qwk": reference.cohen_kappa_score(labels, prediction, weights="quadratic", **weighted),
        "amae": np.mean([np.average(abs(prediction - c), weights=weights * (labels == c)) for c in grades]),
        "rps": np.mean(briers),
        "log_loss": reference.log_loss(labels, probabilities, **weighted),
    }


def expected_cut(reached, called, risk, weights):
    (true_no, false_yes), (false_no, true_yes) = reference.confusion_matrix(
        reached, called, sample_weight=weights
    )
    logit = scipy.special.logit(risk)
    return {
        "sensitivity": true_yes / (true_yes + false_no),
        "specificity": true_no / (true_no + false_yes),
        "ppv": true_yes / (true_yes + false_yes),
        "npv": true_no / (true_no + false_no),
        "auc": reference.roc_auc_score(reached, risk, sample_weight=weights),
        "calibration_slope": LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
        .fit(logit[:, None], reached, weights)
        .coef_.item(),
        "calibration_intercept": scipy.optimize.brentq(
            lambda shift: weights @ (reached - scipy.special.expit(logit + shift)), -9, 9
        ),
        "observed_over_expected": weights @ reached / (weights @ risk),
    }


def test_the_figures_equal_scikit_learns(scored, predictions_of):
    labels, prediction, probabilities, weights = scored
    found = figures_of(predictions_of(*scored[:3], weights=weights))
    expected = expected_overall(*scored)
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    np.testing.assert_allclose(
        [[grade[name] for grade in found["per_class"].values()] for name in ("precision", "recall", "f1")],
        reference.precision_recall_fscore_support(labels, prediction, sample_weight=weights)[:3],
    )
    for c, (name, cut) in enumerate(found["cuts"].items(), 1):
        expected = expected_cut(labels >= c, prediction >= c, probabilities[:, c:].sum(1), weights)
        assert {name: cut[name] for name in expected} == pytest.approx(expected, abs=1e-5)
        assert (found["auc"][name], found["ci"]["auc"][name]) == (cut["auc"], cut["ci"]["auc"])


def test_confidence_intervals_are_as_wide_as_those_of_refitting_on_resampled_patients(predictions_of):
    random, groups = np.random.default_rng(0), np.arange(900) // 3
    score = 1.5 * random.normal(size=300)[groups]
    labels = np.digitize(score + random.logistic(size=300)[groups] + 0.3 * random.normal(size=900), [-1, 1])
    probabilities = np.diff(scipy.special.expit(1.4 * ([-np.inf, -1, 1.5, np.inf] - score[:, None])))
    prediction, weights = probabilities.argmax(1), random.uniform(0.3, 3, 300)[groups]
    found = figures_of(predictions_of(labels, prediction, probabilities, groups=groups, weights=weights))
    ends = found["ci"] | found["cuts"]["c"]["ci"]

    def resample():
        drawn = weights * np.bincount(random.integers(300, size=300), minlength=300)[groups]
        cut = expected_cut(labels == 2, prediction == 2, probabilities[:, 2], drawn)
        return cut | expected_overall(labels, prediction, probabilities, drawn)

    resamples = [resample() for _ in range(120)]
    for name in resamples[0]:
        values, (low, high) = np.array([one[name] for one in resamples]), ends[name]
        assert (high - low) / 3.92 == pytest.approx(values.std(), rel=0.2), name
        assert (high + low) / 2 == pytest.approx(values.mean(), abs=0.5 * values.std()), name


def test_the_baseline_says_the_grade_of_most_weight(predictions_of):
    labels, weights = np.array([0, 0, 0, 1, 3]), np.array([1.0, 1, 1, 5, 2])
    found = figures_of(predictions_of(labels, labels, np.full((5, 4), 0.25), weights=weights))["baseline"]
    assert found["grade"] == "b"
    assert (found["accuracy"], found["mae"], found["accuracy_gain"]) == pytest.approx((0.5, 0.7, 0.5))


def test_net_benefit_is_the_true_cases_less_the_false_at_the_thresholds_odds(scored, predictions_of):
    labels, _, probabilities, weights = scored
    curves = decision_curves(predictions_of(*scored[:3], weights=weights), steps=4)
    assert len(curves) == 3 * (probabilities.shape[1] - 1)
    for line in curves.itertuples():
        c = "abcdef".index(line.cut)
        worth = np.where(labels >= c, 1, -line.threshold / (1 - line.threshold))
        treated = probabilities[:, c:].sum(1) >= line.threshold
        expected = np.average([worth * treated, worth], 1, weights)
        assert (line.net_benefit, line.treat_all) == pytest.approx(expected)
        assert line.ci_lower <= line.net_benefit <= line.ci_upper


def test_what_one_class_cannot_define_is_none(predictions_of):
    found = figures_of(predictions_of(np.zeros(3, int), np.zeros(3, int), np.full((3, 2), 0.5)))
    assert (found["qwk"], found["ci"]["qwk"], found["amae"], found["auc"]) == (None, None, 0, {"b": None})
    assert [found["per_class"]["b"][name] for name in ("precision", "recall", "f1")] == [None] * 3


@pytest.mark.parametrize("risk", [np.linspace(0, 1, 20), np.full(20, 0.3)])
def test_risks_that_part_the_cases_perfectly_or_not_at_all_have_no_slope(risk, predictions_of):
    labels = np.arange(20) // 10
    cut = figures_of(predictions_of(labels, labels, np.column_stack([1 - risk, risk])))["cuts"]["b"]
    assert cut["calibration_slope"] is None and abs(cut["calibration_intercept"]) < 1


def test_a_cut_with_few_cases_claims_no_confidence_in_its_auc(predictions_of):
    labels, risk = (np.arange(50) % 20 == 0).astype(int), np.linspace(0.1, 0.9, 50)
    cut = figures_of(predictions_of(labels, labels, np.column_stack([1 - risk, risk])))["cuts"]["b"]
    assert cut["auc"] > 0 and cut["ci"]["auc"] is None and cut["ci"]["sensitivity"][0] < 0.5


def test_the_aucs_confidence_interval_is_delongs(predictions_of):
    labels = np.arange(400) % 2
    risk = scipy.special.expit(np.random.default_rng(0).normal(labels - 0.5))
    wins = risk[labels == 1, None] > risk[labels == 0]
    error = np.sqrt((wins.mean(0).var() + wins.mean(1).var()) / 200)
    found = figures_of(predictions_of(labels, labels, np.column_stack([1 - risk, risk])))["ci"]["auc"]["b"]
    assert found == pytest.approx(wins.mean() + 1.96 * error * np.array([-1, 1]), abs=0.2 * error)
