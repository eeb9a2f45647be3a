"""Turns a table's columns into a model's features: imputed, one-hot encoded, centred and scaled.

A column's `offset` and `levels` do not shape a feature: all that does is fitted here, on the rows given.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ordinal_jax.data.columns.disclosure import FINE_DIGITS, LEAST_PATIENTS, as_patients, rounded
from ordinal_jax.data.columns.source import Column, TableSource
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.errors import InputError
from ordinal_jax.method import Fitted

if TYPE_CHECKING:
    import pandas as pd

MISSING_LEVEL = "(missing)"

VALUE, LEVEL, ABSENCE = range(3)
# Scaled by its own spread, the indicator of a rare level would be huge in the few rows that have it.
_LEAST_INDICATOR_SCALE = 0.25
_BLOCK_VALUES = 2**20


@dataclass(frozen=True)
class Description:
    """A feature is `(x - centre) / scale`, where `x` is in the column's own units, or is 1 at `level`.

    `level` and `reference` are "" for a number.
    """

    feature: str
    column: str
    level: str
    reference: str
    centre: float
    scale: float


@dataclass(frozen=True)
class PreprocessingSpec:
    features: tuple[Description, ...]


class _Feature(NamedTuple):
    kind: int
    constant: float  # what fills a value's gaps, or the code of a level
    centre: float
    scale: float
    level: str = ""
    reference: str = ""


def fit_preprocessing(
    dataset: Dataset, rows: np.ndarray, references: Mapping[str, int] | None = None
) -> Fitted:
    """Fits the features on `rows` alone.

    A number's gaps get its rounded median. A category gets an indicator for each level but its reference,
    which is the commonest unless `references` or the column has its code. A column with gaps gets an
    indicator of them. What is constant on `rows` gives no feature, nor does a number that few patients have.
    """
    inputs, source = dataset.take(rows), dataset.source_as(TableSource)
    patients = as_patients(dataset.groups[rows], None if source.exact_quantiles else source)
    features, places, described = [], [], []
    for place, column in enumerate(source.columns):
        values = inputs["columns"][:, place].astype(np.float64)
        for feature in _column_features(
            column, values, patients, references or {}, bool(source.exact_quantiles)
        ):
            features.append(feature)
            places.append(place)
            described.append(_description(column, feature))
    if not features:
        raise InputError("No feature varies on the training rows. Check `features` and `drop`, or add rows.")
    arrays = {
        "place": np.array(places, np.int32),
        "kind": np.array([feature.kind for feature in features], np.int32),
        **{
            name: np.array([getattr(feature, name) for feature in features], np.float32)
            for name in ("constant", "centre", "scale")
        },
    }
    return Fitted(PreprocessingSpec(tuple(described)), arrays)


def _column_features(
    column: Column, values: np.ndarray, patients: np.ndarray, references: Mapping[str, int], exact: bool
) -> Iterator[_Feature]:
    known = values[~np.isnan(values)]
    if not len(known):
        return
    few = len(known) < len(values) and len(np.unique(patients[~np.isnan(values)])) < LEAST_PATIENTS
    reference = ""
    if column.levels is not None:
        counts = np.bincount(known.astype(int))
        fixed = column.reference if column.reference in np.flatnonzero(counts).tolist() else None
        base = references.get(column.name, int(counts.argmax()) if fixed is None else fixed)
        reference = column.levels[base]
        for code in np.setdiff1d(np.flatnonzero(counts), base):
            yield _indicator(LEVEL, code, counts[code] / len(values), column.levels[code], reference)
    elif known.min() < known.max() and not few:
        median = np.median(known)
        median = median if exact else float(np.float32(rounded(median, known.std(), FINE_DIGITS)))
        filled = np.where(np.isnan(values), median, values)
        yield _Feature(VALUE, median, filled.mean(), filled.std())
    if len(known) < len(values):
        yield _indicator(ABSENCE, 0, 1 - len(known) / len(values), MISSING_LEVEL, reference)


def _indicator(kind: int, code: int, share: float, level: str, reference: str) -> _Feature:
    scale = max(np.sqrt(share * (1 - share)), _LEAST_INDICATOR_SCALE)
    return _Feature(kind, code, share, scale, level, reference)


def _description(column: Column, feature: _Feature) -> Description:
    is_value = feature.kind == VALUE
    return Description(
        feature=column.name if is_value else f"{column.name}={feature.level}",
        column=column.name,
        level=feature.level,
        reference=feature.reference,
        centre=float(feature.centre + (column.offset if is_value else 0)),
        scale=float(feature.scale),
    )


def preprocess(arrays: Mapping[str, Any], columns: jax.Array) -> jax.Array:
    """Maps `(rows, columns)` to float32 `(rows, features)`. Pure; an unseen level counts as the reference."""
    return _features(jnp, arrays, jnp.asarray(columns, jnp.float32))


def _features(xp: ModuleType, arrays: Mapping[str, Any], columns: Any) -> Any:
    values = xp.take(columns, arrays["place"], axis=1, mode="clip")
    absent = xp.isnan(values)
    indicators = xp.where(arrays["kind"] == LEVEL, values == arrays["constant"], absent)
    raw = xp.where(arrays["kind"] == VALUE, xp.where(absent, arrays["constant"], values), indicators)
    return ((raw - arrays["centre"]) / arrays["scale"]).astype(xp.float32)


def design_matrix(preprocessing: Fitted, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return preprocess_array(preprocessing.arrays, dataset.take(rows)["columns"])


def preprocess_array(arrays: Mapping[str, Any], columns: np.ndarray) -> np.ndarray:
    """As `preprocess`, in NumPy and with little memory beside the result."""
    matrix = np.empty((len(columns), len(arrays["place"])), np.float32)
    step = max(1, _BLOCK_VALUES // matrix.shape[1])
    for start in range(0, len(columns), step):
        matrix[start : start + step] = _features(np, arrays, columns[start : start + step])
    return matrix


def describe_features(preprocessing: Fitted) -> "pd.DataFrame":
    """A row for each feature, with the fields of `Description`."""
    import pandas as pd  # Applying a model needs no pandas.

    return pd.DataFrame(preprocessing.spec.features)
