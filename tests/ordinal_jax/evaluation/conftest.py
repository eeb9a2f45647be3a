import numpy as np
import pytest

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.uncertainty.stages import Answer


@pytest.fixture(scope="session")
def predictions_of():
    """Wraps arrays as the predictions for all rows of a dataset, whose grades are a, b, c and so on."""

    def wrap(labels, prediction, probabilities, lower=None, upper=None, **fields):
        rows = np.arange(len(labels))
        fields = {"ids": rows.astype(str), "groups": rows.astype(str)} | fields
        classes = tuple("abcdef"[: probabilities.shape[1]])
        dataset = Dataset(labels=labels, classes=classes, take=None, source=None, digest="", **fields)
        return Predictions(dataset, rows, Answer(probabilities, prediction, lower, upper, prediction, None))

    return wrap
