"""Split conformal intervals of adjacent grades.

An interval is the shortest run of grades that holds the prediction and every grade whose probability
reaches a threshold. So it is narrow where the model is sure.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np


def plausibility(probabilities: jax.Array, prediction: jax.Array) -> jax.Array:
    """For each grade, the highest threshold at which the interval still holds it, `(rows, classes)`."""
    peaks = jnp.where(jnp.arange(probabilities.shape[1]) == prediction[:, None], 1, probabilities)
    return jnp.minimum(jax.lax.cummax(peaks, axis=1), jax.lax.cummax(peaks, axis=1, reverse=True))


def interval(
    thresholds: jax.Array, probabilities: jax.Array, prediction: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The lowest and the highest grade of each row's interval, given a threshold for each grade."""
    inside = plausibility(probabilities, prediction) >= thresholds
    return inside.argmax(1), inside.shape[1] - 1 - inside[:, ::-1].argmax(1)


def fit_threshold(values: np.ndarray, weights: np.ndarray, coverage: float) -> float:
    """The highest threshold that a new value reaches with probability `coverage`; 0 with too few values.

    With equal weights it is the `⌈(n + 1) · coverage⌉`-th largest of `n` values.
    """
    if not weights.any():
        return 0.0
    order = np.argsort(-values)
    counts = np.cumsum(weights[order] / weights[weights > 0].mean())
    position = np.searchsorted(counts, (counts[-1] + 1) * coverage - 1e-9)
    return float(values[order[position]]) if position < len(values) else 0.0


def rows_needed(coverage: float) -> int:
    """The fewest values from which `fit_threshold` can exclude anything."""
    return math.ceil(coverage / (1 - coverage) - 1e-9)
