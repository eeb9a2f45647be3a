"""Calibrates any method's probabilities: `softmax(slope · log p + biases)`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

FLOOR = 1e-7
# A normal prior of this precision on each parameter keeps a few rows from bending the probabilities far.
_PRIOR = 4.0


def calibrate(arrays: dict[str, Any], probabilities: jax.Array) -> jax.Array:
    return jax.nn.softmax(arrays["slope"] * jnp.log(jnp.maximum(probabilities, FLOOR)) + arrays["biases"])


def fit_calibration(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """Maximises the weighted likelihood, from and shrunk towards no change."""
    import scipy.optimize  # slow to import, and prediction does not need it

    logs = np.log(np.maximum(probabilities.astype(float), FLOOR))
    targets = np.eye(logs.shape[1])[labels] * weights[:, None]

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = scipy.special.log_softmax((1 + change[0]) * logs + change[1:], axis=1)
        residual = np.exp(fitted) * weights[:, None] - targets
        gradient = np.append((residual * logs).sum(), residual.sum(0)) + _PRIOR * change
        return _PRIOR * change @ change / 2 - (targets * fitted).sum(), gradient

    bounds = [(-0.99, None)] + [(None, None)] * logs.shape[1]  # the slope stays positive
    change = scipy.optimize.minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return {"slope": np.float32(1 + change[0]), "biases": change[1:].astype(np.float32)}
