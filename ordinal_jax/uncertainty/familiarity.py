"""Tells input that is unlike the training input, by its Mahalanobis distance in a network's features.

After Lee, Lee, Lee and Shin, "A Simple Unified Framework for Detecting Out-of-Distribution Samples and
Adversarial Attacks", 2018, with one Gaussian for all classes.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

FALSE_ALARMS = 0.01
"""The share of familiar input that may lie beyond the cut-off."""
MIN_ROWS = 5
# Added to the scaled features' variance in every direction, since there may be fewer rows than features.
_RIDGE = 0.01


def fit_features(features: np.ndarray) -> dict[str, np.ndarray]:
    """The centre of the training rows' `(rows, features)`, and the matrix that whitens them."""
    deviations = features.std(0, float)
    scales = deviations + max(0.1 * deviations.mean(), 1e-6)  # a feature may be dead in training
    variances, directions = np.linalg.eigh(np.cov(features / scales, rowvar=False, bias=True))
    whitening = (directions / np.sqrt(variances + _RIDGE)) @ directions.T / scales[:, None]
    return {"centre": features.mean(0), "whitening": whitening.astype(features.dtype)}


def distance(arrays: dict[str, Any], features: jax.Array) -> jax.Array:
    """The root mean square of each row's whitened features, so about 1 for a training row, or less."""
    whitened = jnp.matmul(features - arrays["centre"], arrays["whitening"], precision="highest")
    return jnp.sqrt(jnp.mean(whitened**2, axis=1))


def fit_cut_off(distances: np.ndarray) -> np.float32:
    """The distance that all but `FALSE_ALARMS` of new rows, drawn like these held-out ones, stay within.

    A few rows have no such quantile of their own, so it is at least the prediction limit of a log-normal.
    """
    import scipy.special  # slow to import, and prediction does not need it

    logs, count = np.log(np.maximum(distances, 1e-6), dtype=float), len(distances)
    spread = scipy.special.stdtrit(count - 1, 1 - FALSE_ALARMS) * logs.std(ddof=1) * np.sqrt(1 + 1 / count)
    limit = max(logs.mean() + spread, np.quantile(logs, 1 - FALSE_ALARMS, method="higher"))
    return np.float32(np.exp(limit) * (1 + 1e-4))  # so that rounding cannot flag that very row
