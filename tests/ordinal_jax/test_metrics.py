import numpy as np
import pytest
from sklearn import metrics as reference

from ordinal_jax.evaluation import metrics
from ordinal_jax.training.scores import summary_metrics


@pytest.fixture(params=range(5))
def scored(request):
    """Labels, predictions, probabilities with ties, and weights with zeros, for 2 to 6 classes."""
    random, size = np.random.default_rng(request.param), 2 + request.param
    counts = random.integers(1, 4, (200, size))
    labels, prediction = random.integers(size, size=(2, 200))
    return labels, prediction, counts / counts.sum(1, keepdims=True), random.integers(0, 5, 200) / 3


def test_the_summary_equals_scikit_learns(scored):
    labels, prediction, probabilities, weights = scored
    briers = [
        reference.brier_score_loss(labels > k, probabilities[:, k + 1 :].sum(1), sample_weight=weights)
        for k in range(probabilities.shape[1] - 1)
    ]
    assert summary_metrics(*scored) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(labels, prediction, sample_weight=weights),
            "mae": reference.mean_absolute_error(labels, prediction, sample_weight=weights),
            "rps": np.mean(briers),
            "log_loss": reference.log_loss(labels, probabilities, sample_weight=weights),
        }
    )


def test_the_figures_of_the_confusion_matrix_equal_scikit_learns(scored):
    labels, prediction, probabilities, weights = scored
    classes = "abcdef"[: probabilities.shape[1]]
    confusion = metrics.confusion_matrix(labels, prediction, weights, len(classes))
    errors = [
        reference.mean_absolute_error(labels, prediction, sample_weight=weights * (labels == c))
        for c in range(len(classes))
    ]
    kappa = reference.cohen_kappa_score(labels, prediction, weights="quadratic", sample_weight=weights)
    assert metrics.agreement_metrics(confusion) == pytest.approx({"qwk": kappa, "amae": np.mean(errors)})
    found = [list(figures.values()) for figures in metrics.class_metrics(confusion, classes).values()]
    expected = reference.precision_recall_fscore_support(
        labels, prediction, sample_weight=weights, average=None
    )[:3]
    np.testing.assert_allclose(np.transpose(found), expected)


def test_the_area_under_the_roc_curve_equals_scikit_learns(scored):
    labels, _, probabilities, weights = scored
    expected = reference.roc_auc_score(labels > 0, probabilities[:, -1], sample_weight=weights)
    assert metrics.roc_auc(labels > 0, probabilities[:, -1], weights) == pytest.approx(expected)


def test_what_one_class_cannot_define_is_none():
    confusion = np.array([[3.0, 0], [0, 0]])
    assert metrics.agreement_metrics(confusion) == {"qwk": None, "amae": 0}
    assert metrics.class_metrics(confusion, "ab")["b"] == dict.fromkeys(("precision", "recall", "f1"))
    assert metrics.roc_auc(np.ones(3, bool), np.arange(3), np.ones(3)) is None
