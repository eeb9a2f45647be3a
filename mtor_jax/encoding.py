"""A dataset's rows as numbers: for fitting, and inside a stored model's `apply`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from mtor_jax.design import Design, Program, evaluate, fit_design, standardise
from mtor_jax.rows import Rows, blocks
from ordinal_jax.data.columns.disclosure import as_patients
from ordinal_jax.data.columns.preprocessing import (
    LEVEL,
    PreprocessingSpec,
    describe_features,
    design_matrix,
    fit_preprocessing,
    preprocess,
    preprocess_array,
)
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.columns.splines import Splines, expand, fit_splines
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError
from ordinal_jax.method import Fitted

_SPLINE_ROWS = 50_000  # enough to place the knots


@dataclass(frozen=True, kw_only=True)
class EncodingSpec:
    """What every table method stores; its own spec adds to it."""

    preprocessing: PreprocessingSpec
    pooled: bool
    formula: tuple[Program, ...] | None = None


class Encoding(NamedTuple):
    """Preprocessing fitted on the training rows. A `pooled` model takes all rows for one task."""

    dataset: Dataset
    preprocessing: Fitted
    splines: Splines | None
    pooled: bool
    design: Design | None = None

    @property
    def task_names(self) -> tuple[str, ...]:
        return ("all",) if self.pooled else self.dataset.task_names

    @property
    def described(self) -> pd.DataFrame:
        """A row for each feature, as in `describe_features`, with the number that `fill`s its gaps."""
        shaped = self.design or self.splines
        return shaped.described if shaped else _described(self.preprocessing)

    def features(self, columns: np.ndarray) -> np.ndarray:
        """As `encode` gives them."""
        if self.design:
            return standardise(np, self.design.arrays, self.in_units(columns))
        features = preprocess_array(self.preprocessing.arrays, columns)
        return expand(np, self.splines.arrays, features) if self.splines else features

    def in_units(self, columns: np.ndarray) -> np.ndarray:
        """The features in float64, neither centred nor scaled."""
        if self.design:
            features = np.empty((len(columns), len(self.design.programs)))
            for block in blocks(len(columns)):
                features[block] = evaluate(np, self.design.programs, columns[block])
            return features
        own = self.splines.described.itertuples() if self.splines else self.preprocessing.spec.features
        scale, centre, level = np.array([(one.scale, one.centre, one.level != "") for one in own], float).T
        features = self.features(columns) * scale
        features += centre
        return np.abs(np.rint(features), out=features, where=level > 0)

    def at_levels(
        self, columns: np.ndarray, place: int, codes: Iterable[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """With each of these levels in all rows: the places and the values of the features that hold it."""
        arrays, columns = self.preprocessing.arrays, columns.copy()
        levels = np.where((arrays["place"] == place) & (arrays["kind"] == LEVEL), arrays["constant"], -1)
        if self.design:
            steps = (
                {s.values[0]: s.values[1] for s in own if s.operation == "level"}
                for own in self.design.programs
            )
            levels = np.array([own.get(place, -1) for own in steps])
        elif self.splines:
            levels = levels[self.splines.arrays["source"]]
        for code in codes:
            own, columns[:, place] = np.flatnonzero(levels == code), code
            if self.design and len(own):
                yield own, evaluate(np, [self.design.programs[feature] for feature in own], columns)
            else:
                yield own, np.ones((len(columns), len(own)))

    def rows(self, index: np.ndarray) -> Rows:
        dataset = self.dataset
        assert dataset.tasks is not None
        return Rows(
            features=self.features(dataset.take(index)["columns"]),
            labels=dataset.labels[index],
            tasks=np.zeros(len(index), int) if self.pooled else dataset.tasks[index],
            weights=dataset.row_weights(index),
            num_classes=len(dataset.classes),
            num_tasks=len(self.task_names),
            groups=dataset.groups[index],
        ).without_weightless()

    def fitted(
        self, arrays: dict[str, Any], spec: type[EncodingSpec] = EncodingSpec, **fields: Any
    ) -> Fitted:
        """The method's own arrays and the `fields` of its `spec`, with what `encode` needs beside them."""
        stages = {"splines": self.splines, "formula": self.design}
        arrays = arrays | {name: stage.arrays for name, stage in stages.items() if stage}
        programs = self.design.programs if self.design else None
        return Fitted(
            spec(preprocessing=self.preprocessing.spec, pooled=self.pooled, formula=programs, **fields),
            {**arrays, "preprocessing": self.preprocessing.arrays},
        )


def fit_encoding(
    dataset: Dataset,
    split: Split,
    knots: int = 0,
    setting: str = "individual",
    references: Mapping[str, int] | None = None,
) -> Encoding:
    preprocessing, splines = fit_preprocessing(dataset, split.train, references), None
    if dataset.source_as(TableSource).formula:
        if knots:
            raise InputError("A `formula` says which columns bend, as with rcs(age, 4). Drop `knots`.")
        design = fit_design(dataset, split.train, preprocessing)
        return Encoding(dataset, preprocessing, None, setting == "global", design)
    if knots:
        sample = np.sort(np.random.default_rng(0).permutation(split.train)[:_SPLINE_ROWS])
        features = design_matrix(preprocessing, dataset, sample)
        source = dataset.source_as(TableSource)
        patients = None if source.exact_quantiles else as_patients(dataset.groups, source)[sample]
        splines = fit_splines(features, _described(preprocessing), knots, patients)
    return Encoding(dataset, preprocessing, splines, pooled=setting == "global")


def _described(preprocessing: Fitted) -> pd.DataFrame:
    described, arrays = describe_features(preprocessing), preprocessing.arrays
    fill = described["centre"] - arrays["centre"] + arrays["constant"]  # the arrays lack the column's offset
    return described.assign(fill=fill.where(described["level"] == ""))


def encode(spec: EncodingSpec, arrays: dict[str, Any], inputs: Any) -> tuple[jax.Array, jax.Array]:
    """The features and tasks that the model sees."""
    if spec.formula:
        features = standardise(jnp, arrays["formula"], evaluate(jnp, spec.formula, inputs["columns"]))
    else:
        features = preprocess(arrays["preprocessing"], inputs["columns"])
    if "splines" in arrays:
        features = expand(jnp, arrays["splines"], features)
    return features, jnp.zeros_like(inputs["task"]) if spec.pooled else jnp.asarray(inputs["task"])


def thresholds_table(encoding: Encoding, thresholds: np.ndarray, link: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each task and each pair of adjacent classes, with `P(above) = σ(slope · score - cut)`."""
    classes = encoding.dataset.classes
    rows = [
        (task, below, above, value)
        for task, values in zip(encoding.task_names, thresholds, strict=True)
        for below, above, value in zip(classes[:-1], classes[1:], values, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["task", "below", "above", "threshold"])
    return table.assign(slope=np.repeat(link["slope"], len(classes) - 1), cut=np.ravel(link["cuts"]))
