import cvxpy as cp
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from mtor_jax.baselines.svorec import train_svorec
from mtor_jax.rows import Rows


def make_rows(cuts, shift=0, num_classes=4):
    random = np.random.default_rng(0)
    features = random.normal(size=(60, 3))
    labels = np.digitize(features[:, 0] + features[:, 1] ** 2 / 2 + random.normal(size=60), cuts) + shift
    return Rows(features, labels, np.zeros(60, int), random.uniform(0.5, 2, 60), num_classes, 1)


@pytest.mark.parametrize("cuts", [[-0.5, 0.5, 1.5], [0, 0.2, 1.5], [0, 0, 1]], ids=["even", "rare", "absent"])
@pytest.mark.parametrize("gamma", [None, 0.5])
@pytest.mark.parametrize("cost", [0.01, 1, 1000])
def test_it_reaches_cvxpys_objective(cuts, gamma, cost):
    rows = make_rows(cuts)
    basis = rows.features if gamma is None else np.linalg.cholesky(rbf_kernel(rows.features, gamma=gamma))
    w, thresholds = cp.Variable(basis.shape[1]), cp.Variable(3)
    objective = cp.sum_squares(w) / 2
    for k in range(3):
        for label, sign in ((k, -1), (k + 1, 1)):
            if (own := rows.labels == label).any():
                objective += cost * rows.weights[own] @ cp.pos(1 - sign * (basis[own] @ w - thresholds[k]))
    least = cp.Problem(cp.Minimize(objective), [cp.diff(thresholds) >= 0]).solve(cp.CLARABEL)

    machine = train_svorec(rows, cost, gamma)
    w.value, thresholds.value = np.linalg.lstsq(basis, machine.scores(rows.features)[:, 0])[0], machine.cuts
    assert machine.converged and np.diff(machine.cuts).min() >= 0
    assert objective.value == pytest.approx(least, rel=1e-4)


def test_two_classes_are_an_ordinary_svm_and_absent_ones_are_never_predicted():
    rows = make_rows([0.5], shift=1)
    machine = train_svorec(rows, 1.0, 0.5)
    svm = SVC(gamma=0.5, tol=1e-6).fit(rows.features, rows.labels, rows.weights)
    values = machine.scores(rows.features) - machine.cuts
    np.testing.assert_allclose(values[:, 1], svm.decision_function(rows.features), atol=2e-3)
    assert set((values > 0).sum(1)) == {1, 2}
