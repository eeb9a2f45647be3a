import numpy as np
import pytest
from scipy.stats import norm

from ordinal_jax.evaluation.comparison import Comparison


def study(random, patients, visits):
    """Two graders of four grades, whose errors persist within a patient and are partly shared."""
    own = np.repeat(random.normal(size=(3, patients)), visits, axis=1)
    severity, shared, alone = own + 0.3 * random.normal(size=own.shape)
    scores = severity, severity + 0.4 * shared, severity + 0.4 * shared + 0.4 * alone
    comparison = Comparison(np.repeat(np.arange(patients), visits), np.ones(patients * visits))
    labels, *graded = (np.digitize(score, [-1, 0, 1]) for score in scores)
    for side, prediction in enumerate(graded):
        comparison.add_grades(side, labels, prediction, np.full((len(labels), 4), np.nan))
    return comparison, labels, graded


def test_the_difference_in_accuracy_has_the_closed_form_of_paired_patients():
    comparison, labels, graded = study(np.random.default_rng(0), 800, 3)
    gains = ((graded[0] == labels).astype(int) - (graded[1] == labels)).reshape(-1, 3).mean(1)
    ends = norm.interval(0.95, gains.mean(), gains.std() / np.sqrt(800))
    assert comparison.estimate("accuracy", 0, 1) == pytest.approx((gains.mean(), *ends), abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(("patients", "visits"), [(60, 1), (60, 4), (200, 4)])
def test_the_confidence_intervals_hold_the_true_difference(patients, visits):
    random, names = np.random.default_rng(1), ("accuracy", "mae", "amae", "qwk")
    everyone = study(random, 1_000_000, 1)[0]
    truth = np.array([everyone.estimate(name, 0, 1).value for name in names])
    studies = (study(random, patients, visits)[0] for _ in range(1000))
    _, low, high = np.array([[one.estimate(name, 0, 1) for name in names] for one in studies]).transpose(
        2, 0, 1
    )
    covered = ((low <= truth) & (truth <= high)).mean(0)
    assert covered == pytest.approx(0.945, abs=0.025)
