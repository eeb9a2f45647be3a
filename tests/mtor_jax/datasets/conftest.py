import json

import numpy as np
import pandas as pd
import pytest

from mtor_jax.datasets import table
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.sources import Schema
from ordinal_jax.records import from_json, to_json


@pytest.fixture
def clinic():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "code": [f"{row:03}" for row in range(60)],
            "age": np.resize([20, 35, 49, 50, 70], 60),
            "sex": np.resize(["F", "M"], 60),
            "bmi": random.normal(26, 4, 60).round(1),
            "site": np.resize(["north", "north", "south", "west"], 60),
            "stage": random.permutation(np.resize(["low", "mid", "high"], 60)),
        }
    )


@pytest.fixture
def write(tmp_path):
    def write(frame, lineterminator="\n", encoding="utf-8", **layout):
        text = frame.to_csv(index=False, lineterminator="\n", **layout).replace("\n", lineterminator)
        (tmp_path / "clinic.csv").write_bytes(text.encode(encoding))
        return tmp_path / "clinic.csv"

    return write


@pytest.fixture
def load(write):
    def load(frame, layout=(), **options):
        usual = {"label": "stage", "classes": ("low", "mid", "high"), "id": "code"}
        return table.load(TableOptions(data=str(write(frame, **dict(layout))), **usual | options))

    return load


@pytest.fixture
def stored():
    """The part of a stored model that `read` looks at, fitted on the first rows."""

    def stored(dataset, rows=None):
        source = dataset.source.trained_on(dataset, np.arange(rows or len(dataset)))
        stored = json.loads(json.dumps(to_json(source)))
        return Schema(from_json(stored, type(source)), dataset.classes, dataset.task_names)

    return stored


@pytest.fixture
def values():
    """A dataset's raw columns by name."""

    def values(dataset):
        names = [column.name for column in dataset.source.columns]
        return pd.DataFrame(dataset.take(np.arange(len(dataset)))["columns"], columns=names)

    return values
