"""A small ordinal regression on the host: `softmax(offsets + design @ effects)`.

An input's effect on the logits is a shift along the grades, plus a departure for each grade. Both have
normal priors, so that an input which few rows have gets a small and regular effect.
"""

from typing import Any

import numpy as np

DEPARTURE = 0.5
"""The prior deviation of a departure, where that of its shift is 1."""


def grade_ranks(num_classes: int) -> np.ndarray:
    """What a shift of 1 adds to the classes' logits.

    >>> grade_ranks(3).tolist()
    [-1.0, 0.0, 1.0]
    """
    return np.arange(num_classes) - (num_classes - 1) / 2


def effects(weights: Any, direction: np.ndarray) -> Any:
    """`(inputs, outputs)`, from each input's shift along `direction` and, after it, its departures."""
    return weights[:, :1] * direction + DEPARTURE * weights[:, 1:]


def fit_effects(
    design: np.ndarray, deviations: np.ndarray, offsets: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The likeliest effects under the priors, `(inputs, classes)`.

    Args:
        design: `(rows, inputs)`.
        deviations: the prior deviation of each input's shift.
        offsets: logits that are known already, `(rows, classes)`.
        labels, weights: one for each row.
    """
    import scipy.optimize  # slow to import, and prediction does not need it

    num_classes = offsets.shape[1]
    ranks, scaled = grade_ranks(num_classes), design * deviations
    targets, shape = np.eye(num_classes)[labels] * weights[:, None], (design.shape[1], 1 + num_classes)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = scipy.special.log_softmax(offsets + scaled @ effects(flat.reshape(shape), ranks), axis=1)
        pull = scaled.T @ (np.exp(logs) * weights[:, None] - targets)
        gradient = np.column_stack([pull @ ranks, DEPARTURE * pull])
        return flat @ flat / 2 - (targets * logs).sum(), flat + gradient.ravel()

    found = scipy.optimize.minimize(objective, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B").x
    return (deviations[:, None] * effects(found.reshape(shape), ranks)).astype(np.float32)
