"""The MORF paper's protocols, which drop the middle of three grades from testing, or from everything."""

import dataclasses

import numpy as np

from ordinal_jax.data.dataset import UNLABELLED, Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError


def apply_protocol(dataset: Dataset, split: Split, protocol: str) -> tuple[Dataset, Split]:
    """Drops rows from a split that was cut on all three grades, so that protocols share their folds."""
    if protocol == "3-3":
        return dataset, split
    if len(dataset.classes) != 3:
        raise InputError(
            f"`protocol={protocol}` needs three classes, and the data has {len(dataset.classes)}. Drop it."
        )
    ends = Split(*(rows[dataset.labels[rows] != 1] for rows in split))
    if protocol == "3-2":  # intervals hold for rows like those that they were fitted on
        return dataset, split._replace(calibration=ends.calibration, test=ends.test)
    if dataset.readers and dataset.readers.learned:
        raise InputError(
            "`protocol=2-2` drops the middle grade, which some of a row's readers may have given. "
            "Drop it, or give `label` one column."
        )
    labels = np.array([0, UNLABELLED, 1])[dataset.labels]
    return dataclasses.replace(dataset, labels=labels, classes=dataset.classes[::2], readers=None), ends
