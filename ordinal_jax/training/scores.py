"""The figures that are means over rows. They choose an epoch, and the evaluation reports them."""

import numpy as np


def summary_metrics(
    labels: np.ndarray, prediction: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
) -> dict[str, float]:
    values = row_scores(labels, prediction, probabilities)
    return {name: float(np.average(value, weights=weights)) for name, value in values.items()}


def row_scores(
    labels: np.ndarray, prediction: np.ndarray, probabilities: np.ndarray
) -> dict[str, np.ndarray]:
    """Accuracy, absolute error, ranked probability score (divided by `C - 1`) and log loss."""
    probabilities = probabilities.astype(float)
    at_most = labels[:, None] <= np.arange(probabilities.shape[1] - 1)
    return {
        "accuracy": prediction == labels,
        "mae": np.abs(prediction - labels),
        "rps": np.mean((probabilities.cumsum(1)[:, :-1] - at_most) ** 2, axis=1),
        "log_loss": -np.log(np.maximum(probabilities[np.arange(len(labels)), labels], 1e-15)),
    }
