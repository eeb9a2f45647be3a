"""The model's agreement with a reader, beside another reader's agreement with that same reader.

A median of several readers is steadier than any one of them, so a model scored against it would beat a reader
unfairly. Here the two face the same references, on the same rows, with the same weights and resamples.
"""

from typing import Any

import numpy as np

from ordinal_jax.evaluation.bootstrap import Bootstrap, Estimate, as_figures
from ordinal_jax.evaluation.metrics import weighted_kappa
from ordinal_jax.evaluation.predictions import Predictions


def reader_agreement(predictions: Predictions) -> dict[str, Any] | None:
    """The entry `readers` of `metrics.json`, or None if no row has two readers."""
    if predictions.dataset.readers is None:
        return None
    readers = predictions.dataset.readers[predictions.rows]
    references = readers.given & ((readers.given.sum(1) > 1) & (predictions.weights > 0))[:, None]
    if not references.any():
        return None
    counts = readers.counts(len(predictions.dataset.classes))

    def compared(chosen: np.ndarray) -> dict[str, Any]:
        return _compared(predictions, counts, np.nonzero(chosen)[0], readers.grades[chosen])

    per_reader = {
        name: compared(references & (np.arange(len(readers.names)) == column))
        for column, name in enumerate(readers.names)
        if references[:, column].any()
    }
    return compared(references) | {"per_reader": per_reader}


def _compared(
    predictions: Predictions, counts: np.ndarray, rows: np.ndarray, references: np.ndarray
) -> dict[str, Any]:
    """`references` are single readers' grades for these `rows`. A row's pairs of readers share its weight."""
    size = counts.shape[1]
    others = counts[rows] - (references[:, None] == np.arange(size))
    which, other = np.nonzero(others)
    rows, reference, pairs = rows[which], references[which], others[which, other]
    weights = predictions.weights[rows] * pairs / np.bincount(rows, pairs)[rows]
    bootstrap = Bootstrap(predictions.dataset.groups[predictions.rows[rows]], weights)
    model = _agreement(bootstrap, reference, predictions.answer.prediction[rows], size)
    between = _agreement(bootstrap, reference, other, size)
    sides = {
        "model": model,
        "between_readers": between,
        "difference": {name: model[name] - between[name] for name in model},
    }
    return {"n": len(np.unique(rows)), "n_patients": bootstrap.patients} | {
        side: as_figures({name: Estimate.of(values) for name, values in figures.items()})
        for side, figures in sides.items()
    }


def _agreement(
    bootstrap: Bootstrap, reference: np.ndarray, grades: np.ndarray, size: int
) -> dict[str, np.ndarray]:
    return {
        "agreement": bootstrap.mean(grades == reference),
        "mae": bootstrap.mean(np.abs(grades - reference)),
        "qwk": weighted_kappa(bootstrap, reference, grades, size),
    }
