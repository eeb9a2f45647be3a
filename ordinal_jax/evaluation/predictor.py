"""A method's `apply` and then the uncertainty's stages, as one function."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.method import Fitted, Outputs
from ordinal_jax.training.inference import apply_to_rows
from ordinal_jax.uncertainty.stages import Answer, UncertaintySpec, answer


class Predictor:
    """`apply(arrays, inputs)` is the whole model as one pure, jitted function."""

    def __init__(self, method: Callable[[Any, Any, Any], Outputs], fit: Fitted, uncertainty: Fitted) -> None:
        def apply(arrays: dict[str, Any], inputs: Any) -> Answer:
            return answer(uncertainty.spec, arrays["uncertainty"], method(fit.spec, arrays["fit"], inputs))

        self.uncertainty: UncertaintySpec = uncertainty.spec
        self.arrays = {"fit": fit.arrays, "uncertainty": uncertainty.arrays}
        self.apply = jax.jit(apply)

    @property
    def extremes_only(self) -> bool:
        """Whether it was trained for the protocol 3-2, and never predicts the middle grade."""
        return self.uncertainty.rule.name == "extremes"

    def predict(self, dataset: Dataset, rows: np.ndarray) -> Predictions:
        return Predictions(dataset, rows, apply_to_rows(self.apply, self.arrays, dataset, rows))
