"""A dataset's rows as numbers: for fitting, and inside a stored model's `apply`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mtor_jax.preprocessing import design_matrix, fit_preprocessing, preprocess
from mtor_jax.rows import Rows
from ordinal_jax.dataset import Dataset
from ordinal_jax.splits import Split
from ordinal_jax.storage import Model


class Encoding(NamedTuple):
    """Preprocessing fitted on the training rows. A `pooled` model takes all rows for one task."""

    dataset: Dataset
    preprocessing: Model
    pooled: bool

    @property
    def task_names(self) -> tuple[str, ...]:
        return ("all",) if self.pooled else self.dataset.task_names

    def rows(self, index: np.ndarray) -> Rows:
        dataset = self.dataset
        assert dataset.tasks is not None
        return Rows(
            features=design_matrix(self.preprocessing, dataset, index),
            labels=dataset.labels[index],
            tasks=np.zeros(len(index), int) if self.pooled else dataset.tasks[index],
            weights=dataset.row_weights(index),
            num_classes=len(dataset.classes),
            num_tasks=len(self.task_names),
            groups=dataset.groups[index],
        ).without_weightless()

    def model(self, spec: dict[str, Any], arrays: dict[str, Any]) -> Model:
        """The method's own spec and arrays, with what `encode` needs beside them."""
        return Model(
            {**spec, "preprocessing": self.preprocessing.spec, "pooled": self.pooled},
            {**arrays, "preprocessing": self.preprocessing.arrays},
        )


def fit_encoding(dataset: Dataset, split: Split, setting: str = "individual") -> Encoding:
    return Encoding(dataset, fit_preprocessing(dataset, split.train), pooled=setting == "global")


def encode(spec: dict[str, Any], arrays: dict[str, Any], inputs: Any) -> tuple[jax.Array, jax.Array]:
    """The features and tasks that the model sees."""
    features = preprocess(spec["preprocessing"], arrays["preprocessing"], inputs["columns"])
    return features, jnp.zeros_like(inputs["task"]) if spec["pooled"] else jnp.asarray(inputs["task"])
