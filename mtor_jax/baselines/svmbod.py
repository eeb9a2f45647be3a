"""`method=svmbod` (Frank and Hall): an SVM for each `y > k`, and the class of greatest probability."""

import warnings
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from mtor_jax.baselines.machines import Machine, fit_machines, kernel_machine, machine_scores, stack_machines
from mtor_jax.methods.inputs import EncodingSpec, encode, fit_encoding
from mtor_jax.options import SvmOptions
from mtor_jax.rows import Rows
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.labels import probabilities_from_exceedance
from ordinal_jax.method import Diagnostics, Fitted, Outputs

Spec = EncodingSpec


def fit(
    dataset: Dataset, split: Split, options: SvmOptions, workdir: Path | None
) -> tuple[Fitted, Diagnostics]:
    encoding = fit_encoding(dataset, split, options.knots, options.setting)
    machines, diagnostics = fit_machines(
        encoding.rows(split.train), encoding.task_names, options, train_svmbod, _likeliest
    )
    return encoding.fitted(stack_machines(machines)), diagnostics


def apply(spec: EncodingSpec, arrays: dict[str, Any], inputs: Any) -> Outputs:
    features, tasks = encode(spec, arrays, inputs)
    log_odds = machine_scores(arrays, features, tasks) - jnp.asarray(arrays["cuts"])[tasks]
    probabilities = probabilities_from_exceedance(jax.nn.sigmoid(log_odds))
    return Outputs(probabilities, probabilities.argmax(-1))


def train_svmbod(rows: Rows, cost: float, gamma: float | None) -> Machine:
    """A machine whose decision values are the log-odds of each `y > k`."""
    features = rows.features.astype(float)
    basis = features if gamma is None else rbf_kernel(features, gamma=gamma)
    with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
        fits = [
            _binary(basis, rows.labels > k, rows.weights, cost, linear=gamma is None)
            for k in range(rows.num_classes - 1)
        ]
    coef, cuts = np.stack([fit[0] for fit in fits], axis=1), np.array([fit[1] for fit in fits])
    machine = (
        Machine(coef, cuts, features[:0], None) if gamma is None else kernel_machine(rows, coef, cuts, gamma)
    )
    return machine._replace(converged=not any(warning.category is ConvergenceWarning for warning in caught))


def _binary(
    basis: np.ndarray, above: np.ndarray, weights: np.ndarray, cost: float, linear: bool
) -> tuple[np.ndarray, float]:
    """One SVM, rescaled by Platt's sigmoid, so that `basis @ coef - cut` is the log-odds of `above`."""
    coef = np.zeros(basis.shape[1])
    if above.all() or not above.any():
        return coef, -logit((above.sum() + 0.5) / (len(above) + 1))
    if linear:
        coef = LinearSVC(C=cost, dual=False).fit(basis, above, weights).coef_[0]
    else:
        svm = SVC(C=cost, kernel="precomputed").fit(basis, above, weights)
        coef[svm.support_] = svm.dual_coef_[0]
    scores = basis @ coef
    centre, scale = scores.mean(), scores.std() + 1e-3
    platt = LogisticRegression().fit((scores[:, None] - centre) / scale, above, weights)
    slope = platt.coef_.item() / scale
    return slope * coef, slope * centre - platt.intercept_.item()


def _likeliest(log_odds: np.ndarray) -> np.ndarray:
    """`apply`'s prediction in NumPy, so that tuning compiles nothing."""
    return np.diff(np.minimum.accumulate(expit(log_odds), axis=1), prepend=1, append=0).argmin(1)
