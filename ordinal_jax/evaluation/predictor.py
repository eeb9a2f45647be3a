"""A method's `apply` and then the uncertainty's stages, as one function."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.method import Fitted, Outputs
from ordinal_jax.training.inference import apply_to_rows, compiled
from ordinal_jax.uncertainty.stages import Answer, UncertaintySpec, answer


class Predictor:
    """`apply(arrays, inputs)` is the whole model as one pure, jitted function."""

    def __init__(self, method: Callable[[Any, Any, Any], Outputs], fit: Fitted, uncertainty: Fitted) -> None:
        outputs, stages = compiled(method, fit.spec), jax.jit(functools.partial(answer, uncertainty.spec))

        def apply(arrays: dict[str, Any], inputs: Any) -> Answer:
            return stages(arrays["uncertainty"], outputs(arrays["fit"], inputs))

        self.uncertainty: UncertaintySpec = uncertainty.spec
        self.arrays = {"fit": fit.arrays, "uncertainty": uncertainty.arrays}
        self.apply, self._in_two_calls = jax.jit(apply), apply

    @property
    def extremes_only(self) -> bool:
        """Whether it was trained for the protocol 3-2, and never predicts the middle grade."""
        return self.uncertainty.rule.name == "extremes"

    def predict(self, dataset: Dataset, rows: np.ndarray) -> Predictions:
        return Predictions(dataset, rows, apply_to_rows(self._in_two_calls, self.arrays, dataset, rows))
