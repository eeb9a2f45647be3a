"""A method's `apply`, or an ensemble's, and then the uncertainty's stages, as one function."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation.overlays import member_arrays
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.method import Fitted, Outputs, of_member
from ordinal_jax.training.inference import apply_to_rows, in_batches
from ordinal_jax.uncertainty.stages import Answer, UncertaintySpec, answer

_ROWS_AT_ONCE = 2**14
"""A shortcut holds so many rows' inputs in memory."""
_ANSWERS_AT_ONCE = 512
_answer = jax.jit(answer, static_argnums=0)


class Predictor:
    """`apply(arrays, inputs)` is the whole model as one pure, jitted function.

    `shortcut(dataset, rows)` gives the dataset that `predict` takes those rows' inputs from.
    """

    def __init__(
        self,
        method: Callable[[Any, Any, Any], Outputs],
        fit: Fitted,
        uncertainty: Fitted,
        shortcut: Callable[[Dataset, np.ndarray], Dataset],
    ) -> None:
        def apply(arrays: dict[str, Any], inputs: Any) -> Answer:
            return answer(uncertainty.spec, arrays["uncertainty"], method(fit.spec, arrays["fit"], inputs))

        self.uncertainty: UncertaintySpec = uncertainty.spec
        self.spec = fit.spec
        self.arrays = {"fit": fit.arrays, "uncertainty": uncertainty.arrays}
        self.apply, self._method, self.shortcut = (
            jax.jit(apply),
            functools.partial(method, fit.spec),
            shortcut,
        )

    @property
    def extremes_only(self) -> bool:
        """Whether it was trained for the protocol 3-2, and never predicts the middle grade."""
        return self.uncertainty.rule.name == "extremes"

    def predict(self, dataset: Dataset, rows: np.ndarray) -> Predictions:
        """Its programs are those that calibrated the model."""
        outputs = self.outputs(dataset, rows)

        def of_batch(places: np.ndarray) -> Answer:
            some = jax.tree.map(lambda array: array[places], outputs)
            return _answer(self.uncertainty, self.arrays["uncertainty"], some)

        return Predictions(dataset, rows, in_batches(of_batch, np.arange(len(rows)), _ANSWERS_AT_ONCE))

    def outputs(self, dataset: Dataset, rows: np.ndarray) -> Outputs:
        """The method's own, before calibration, as NumPy arrays."""
        parts = [
            apply_to_rows(self._method, self.arrays["fit"], self.shortcut(dataset, some), some)
            for some in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        ]
        return jax.tree.map(lambda *each: np.concatenate(each), *parts)


def apply_ensemble(method: ModuleType, specs: Sequence[Any], arrays: dict[str, Any], inputs: Any) -> Outputs:
    """The mean of the members' outputs, the median of their own grades, and all their extras.

    `arrays` holds each member's under its number.
    """
    fits = [Fitted(spec, member_arrays(arrays, number)) for number, spec in enumerate(specs)]
    inputs = method.for_members(fits, inputs) if hasattr(method, "for_members") else inputs
    members = [method.apply(*fit, of_member(inputs, number)) for number, fit in enumerate(fits)]
    stacked = jax.tree.map(lambda *outputs: jnp.stack(outputs, axis=1), *members)
    mean = jax.tree.map(lambda outputs: outputs.mean(1), stacked)
    extras = {name: jax.lax.collapse(array, 1, 3) for name, array in stacked.extras.items()}
    return mean._replace(
        prediction=jnp.sort(stacked.prediction, axis=1)[:, (len(members) - 1) // 2],
        columns=method.ensemble_columns(extras) if hasattr(method, "ensemble_columns") else mean.columns,
        extras=extras,
    )
