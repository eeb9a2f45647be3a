"""A stored model at work: its method's `apply`, found by name, and then its uncertainty."""

import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np

from launch import catalogue, flags
from ordinal_jax.dataset import Dataset
from ordinal_jax.errors import InputError
from ordinal_jax.inference import apply_to_rows
from ordinal_jax.predictions import Predictions
from ordinal_jax.storage import Model, load_model
from ordinal_jax.uncertainty import Answer, answer


def model_folder(path: Path) -> Path:
    """`--model` may name a run's workdir, or its model's own folder."""
    return path / "model" if (path / "model").is_dir() else path


class Predictor:
    """`apply(arrays, inputs)` is the whole model as one pure, jitted function."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.arrays = {name: model.arrays.get(name, {}) for name in ("fit", "uncertainty")}
        self.apply = jax.jit(functools.partial(_apply, model.spec))

    @classmethod
    def load(cls, path: Path) -> "Predictor":
        model = load_model(model_folder(path))
        if model.spec["method"] not in catalogue.METHODS or model.spec["dataset"] not in catalogue.DATASETS:
            raise InputError(f"The model in {path} needs a newer morf-jax. Upgrade it.")
        return cls(model)

    @property
    def extremes_only(self) -> bool:
        """Whether it was trained for the protocol 3-2, and never predicts the middle grade."""
        return self.model.spec["uncertainty"]["rule"]["name"] == "extremes"

    def read(self, path: Path, given: flags.Given, labelled: bool) -> Dataset:
        """Reads new input as the training data was read. `given` are the flags that describe the file."""
        name = self.model.spec["dataset"]
        entry = catalogue.DATASETS[name]
        flags.refuse_unused(given, flags.field_names(entry.read_options), f"a model of --dataset={name}")
        return entry.load().read(path, self.model, flags.build(entry.read_options, given), labelled)

    def predict(self, dataset: Dataset, rows: np.ndarray) -> Predictions:
        return Predictions(dataset, rows, apply_to_rows(self.apply, self.arrays, dataset, rows))

    def export(self) -> "jax.export.Exported":
        """A function from a batch of inputs, of any size, to a dict of arrays."""

        def call(inputs: Any) -> dict[str, jax.Array]:
            result = self.apply(self.arrays, inputs)._asdict()
            return {name: array for name, array in result.items() if array is not None and name != "own"}

        (batch,) = jax.export.symbolic_shape("batch")
        inputs = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((batch, *leaf["shape"]), leaf["dtype"]),
            self.model.spec["inputs"],
            is_leaf=lambda node: "dtype" in node,
        )
        return jax.export.export(jax.jit(call), platforms=("cpu", "cuda", "rocm", "tpu"))(inputs)


def _apply(spec: dict[str, Any], arrays: dict[str, Any], inputs: Any) -> Answer:
    outputs = catalogue.METHODS[spec["method"]].load().apply(spec["fit"], arrays["fit"], inputs)
    return answer(spec["uncertainty"], arrays["uncertainty"], outputs)
