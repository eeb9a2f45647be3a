"""The layer by which a manifest's columns and tasks join the network's pooled features.

The dense layer is linear, so further inputs to it add their effects to its outputs. An effect is a shift of
all the outputs, plus a departure for each, under the priors of `ordinal_jax.training.regression`. The tasks'
effects have a mean of zero over the training rows, so a row with no task gets the common thresholds.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from morf_jax.methods.cases import CaseRecipe
from morf_jax.methods.optimizer import among
from morf_jax.methods.recipe import Recipe
from morf_jax.methods.score_recipe import ScoreRecipe, ScoreSource
from morf_jax.methods.stored_network import NetworkSpec, network_outputs
from morf_jax.options import ImageOptions
from ordinal_jax.batch import Batch
from ordinal_jax.data.columns.preprocessing import design_matrix, fit_preprocessing, preprocess
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import JoinedSource, image_of, image_source, table_part
from ordinal_jax.data.splits import Split
from ordinal_jax.method import Outputs
from ordinal_jax.training.regression import effects, fit_effects

# Adam moves each weight about equally fast. The image has hundreds of features and a column has one, so
# without this factor on its weights the network would learn the training rows by heart before they grew.
_GAIN = 20.0
_ALL_COLUMNS = 2.0
"""The prior deviation of all the columns' shifts together. That of one column, or task, is at most 1."""
_INTERCEPT = 10.0

Grader = Callable[[jax.Array, jax.Array | None], Outputs]
"""A head or a forest. It gets the outputs and, if there are tasks, each row's indicators of them."""


def graded(spec: NetworkSpec, arrays: dict[str, Any], inputs: Any, grade: Grader) -> Outputs:
    """A stored model's answer, for inputs as a dataset gives them."""
    outputs, distance = network_outputs(spec, arrays, image_of(inputs))
    if "joined" not in arrays:
        return grade(outputs, None)._replace(distance=distance)
    joined, design, common, alone = arrays["joined"], {}, None, None
    with jax.default_matmul_precision("highest"):
        if "columns" in joined:
            design["columns"] = preprocess(joined["encoding"], inputs["columns"])
        if "task" in joined:
            design["task"] = jax.nn.one_hot(inputs["task"], len(joined["task"]))  # all 0 for an unknown one
            none = jnp.zeros_like(design["task"])
            common = grade(_added(outputs, design | {"task": none}, joined), none).probabilities
        if "columns" in joined:
            logits = sum(values @ joined["alone"][name] for name, values in design.items())
            alone = jax.nn.softmax(joined["alone"]["intercept"] + logits)
        found = grade(_added(outputs, design, joined), design.get("task"))
    return found._replace(distance=distance, common=common, columns_alone=alone)


def _added(outputs: jax.Array, design: dict[str, Any], tables: dict[str, Any]) -> jax.Array:
    """A task's effects may reach past the outputs, to a head's own parameters."""
    parts = [outputs, *(values @ tables[name] for name, values in design.items())]
    width = max(part.shape[1] for part in parts)
    return jnp.stack([jnp.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts]).sum(0)


def make_recipe(
    dataset: Dataset, split: Split, options: ImageOptions, direction: np.ndarray, own_params: int = 0
) -> Recipe:
    """The recipe for this dataset's inputs.

    Args:
        direction: for each of the network's outputs, what a shift along the grades adds to it.
        own_params: how many further outputs a task sets, and the network does not.
    """
    plain, joined = (CaseRecipe, _JoinedCaseRecipe) if dataset.cases else (Recipe, JoinedRecipe)
    if isinstance(image_source(dataset.source), ScoreSource):
        plain, joined = ScoreRecipe, _JoinedScoreRecipe
    if isinstance(dataset.source, JoinedSource):
        return joined(dataset, split, options, direction, own_params)
    return plain(dataset, split, options, len(direction))


class JoinedRecipe(Recipe):
    """It trains the joined layer with the network, as `params["joined"]`."""

    def __init__(
        self, dataset: Dataset, split: Split, options: ImageOptions, direction: np.ndarray, own_params: int
    ) -> None:
        super().__init__(dataset, split, options, len(direction))
        rows, dtype = split.train, self.params["output"]["bias"].dtype
        self._design: dict[str, np.ndarray] = {}
        self._deviations, self._directions, self._fixed = {}, {}, {}
        if dataset.source_as(JoinedSource).table.columns:
            encoding = fit_preprocessing(table_part(dataset), rows)
            self._design["columns"] = design_matrix(encoding, table_part(dataset), rows)
            self._deviations["columns"] = min(1.0, _ALL_COLUMNS / len(encoding.spec.features) ** 0.5)
            self._directions["columns"] = direction.astype(dtype)
            self._fixed["encoding"] = encoding.arrays
        if dataset.tasks is not None:
            shares = np.bincount(dataset.tasks[rows], minlength=len(dataset.task_names)) / len(rows)
            self._contrasts = ((np.eye(len(shares)) - shares) * (shares > 0)[:, None]).astype(np.float32)
            self._design["task"] = self._contrasts[dataset.tasks[rows]]
            self._deviations["task"] = 1.0
            self._directions["task"] = np.pad(direction, (0, own_params)).astype(dtype)
        if "columns" in self._design:
            self._fixed["alone"] = self._fit_alone()

        self.params["joined"] = {
            name: np.zeros((values.shape[1], 1 + len(self._directions[name])), dtype)
            for name, values in self._design.items()
        }
        # The priors' gradient. It is rounded, since folds with equal constants share their cached programs.
        priors = optax.add_decayed_weights(float(f"{_GAIN**2 / len(rows):.1g}"), among("joined"))
        self.optimizer = optax.chain(priors, self.optimizer)
        take, redraw = self._batches.take, self._batches.redraw

        def with_design(plain: Callable[..., Batch], positions: np.ndarray, *rest: Any) -> Batch:
            batch = plain(positions, *rest)
            design = {name: values[positions % len(rows)] for name, values in self._design.items()}
            return batch._replace(inputs=batch.inputs | {"design": design})

        self._batches = replace(
            self._batches, take=partial(with_design, take), redraw=redraw and partial(with_design, redraw)
        )

    def hidden(
        self, params: Any, batch_stats: Any, inputs: Any, key: jax.Array | None = None
    ) -> tuple[Any, Any]:
        pooled, batch_stats = super().hidden(params, batch_stats, inputs["image"], key)
        return (pooled, inputs["design"]), batch_stats

    def last_layer(self, params: Any, hidden: Any) -> jax.Array:
        pooled, design = hidden
        return _added(super().last_layer(params, pooled), design, self._effects(params["joined"]))

    def _as_stored(self, arrays: dict[str, Any]) -> dict[str, Any]:
        params = dict(arrays["params"])
        joined = self._of_indicators(self._effects(jax.device_get(params.pop("joined"))))
        return super()._as_stored(arrays | {"params": params, "joined": joined | self._fixed})

    def _effects(self, weights: dict[str, Any]) -> dict[str, Any]:
        return {
            name: _GAIN * self._deviations[name] * effects(weights[name], self._directions[name])
            for name in weights
        }

    def _of_indicators(self, tables: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """From effects of the tasks' contrasts to those of the tasks."""
        return {name: self._contrasts @ table if name == "task" else table for name, table in tables.items()}

    def _fit_alone(self) -> dict[str, np.ndarray]:
        """The same inputs and priors with no image, for the report's comparison."""
        dataset, rows = self._dataset, self._split.train
        parts = {"intercept": np.ones((len(rows), 1)), **self._design}
        widths = [values.shape[1] for values in parts.values()]
        found = fit_effects(
            np.hstack(list(parts.values())),
            np.repeat([self._deviations.get(name, _INTERCEPT) for name in parts], widths),
            np.zeros((len(rows), len(dataset.classes))),
            dataset.labels[rows],
            dataset.row_weights(rows),
        )
        return self._of_indicators(dict(zip(parts, np.split(found, np.cumsum(widths)[:-1]), strict=True)))


class _JoinedCaseRecipe(JoinedRecipe, CaseRecipe):
    """The columns join what the attention has pooled."""


class _JoinedScoreRecipe(JoinedRecipe, ScoreRecipe):
    """The columns join a probe's scores."""
