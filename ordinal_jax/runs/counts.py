"""How many rows each part and each task has of each class."""

import numpy as np
import pandas as pd

from ordinal_jax.data.dataset import UNLABELLED, Dataset


def class_counts(dataset: Dataset, parts: dict[str, np.ndarray]) -> pd.DataFrame:
    """A row for each of `parts` that has rows, and for each task if there are several."""
    selections = {name: rows for name, rows in parts.items() if len(rows)}
    if dataset.tasks is not None and len(dataset.task_names) > 1:
        labelled = dataset.labels != UNLABELLED
        for task, name in enumerate(dataset.task_names):
            selections[f"task {name}"] = np.flatnonzero(labelled & (dataset.tasks == task))
    counts = [
        np.bincount(dataset.labels[rows], minlength=len(dataset.classes)) for rows in selections.values()
    ]
    return pd.DataFrame(counts, index=list(selections), columns=list(dataset.classes))
