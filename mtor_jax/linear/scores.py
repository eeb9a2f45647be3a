"""What the estimators and the command share of a linear fit: its link, and what to warn of."""

import numpy as np

from mtor_jax.linear.link import fit_link, own_link
from mtor_jax.linear.path import LinearFit
from mtor_jax.rows import Rows


def linear_scores(features: np.ndarray, tasks: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Each row times its task's weights, a bounded number of rows at a time."""
    parts = [slice(start, start + 4096) for start in range(0, len(features), 4096)]
    return np.concatenate([np.einsum("rf,rf->r", features[part], coef.T[tasks[part]]) for part in parts])


def linear_link(fit: LinearFit, rows: Rows, loss: str) -> dict[str, np.ndarray]:
    if loss == "all":
        return own_link(fit.result.thresholds)
    return fit_link(linear_scores(rows.features, rows.tasks, fit.result.coef), rows)


def convergence_warning(fit: LinearFit) -> str | None:
    """A sentence if any fit stopped short."""
    remedy = "Raise `max_iter` or `tol`."
    if not fit.result.converged:
        stop = f"its residual is {fit.result.residual:.2g} after {fit.result.iterations} iterations"
        return f"The solver did not converge: {stop}. {remedy}"
    for name, part in (("cross-validation", fit.path), ("bootstrap", fit.resampled)):
        if part is not None and not part.converged.all():
            return f"The solver did not converge in some of the {name} fits. {remedy}"
    return None
