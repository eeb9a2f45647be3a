"""Ranks labels by how far off they are likely to be, for a person to check."""

import numpy as np
import pandas as pd

from ordinal_jax.evaluation.predictions import Predictions

WRONG_LABELS = 0.05
"""The share of labels that are taken to be wrong before the model is asked, each any other grade alike."""


def label_doubt(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The expected distance in grades from each label to the truth, given the input and that label.

    By Bayes' rule, a label stands unless the model finds it far less likely than other grades. So a case that
    is merely hard ranks below one that the model is sure of.

    >>> label_doubt(np.array([0, 0, 0]), np.array([[0.4, 0, 0.6], [0, 1, 0], [0, 0, 1]])).round(2).tolist()
    [0.08, 1.0, 2.0]
    """
    size = probabilities.shape[1]
    distance = np.abs(np.arange(size) - labels[:, None])
    joint = probabilities * np.where(distance == 0, 1 - WRONG_LABELS, WRONG_LABELS / (size - 1))
    return (joint * distance).sum(1) / joint.sum(1)


def ranked(predictions: Predictions) -> Predictions:
    """The most doubtful label first."""
    doubts = label_doubt(predictions.labels, predictions.answer.probabilities)
    return predictions.where(np.argsort(-doubts, kind="stable"))


def review_table(predictions: Predictions) -> pd.DataFrame:
    """The columns of `review.csv`, in the order of these rows."""
    labels, probabilities = predictions.labels, predictions.answer.probabilities
    return predictions.frame()[["id", "group", "label", "prediction"]].assign(
        score=label_doubt(labels, probabilities).astype(np.float32),
        label_probability=probabilities[np.arange(len(labels)), labels],
    )
