"""The ONNX inputs, in onnxruntime, against the reader that `predict` uses."""

import numpy as np
import onnxruntime
import pandas as pd
import pyreadstat
import pytest

from mtor_jax.datasets import table
from ordinal_jax.data.sources import Schema
from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.errors import InputError
from ordinal_jax.export.columns import describe_form
from ordinal_jax.export.columns_onnx import front_end
from ordinal_jax.export.graph import BATCH, Graph
from ordinal_jax.notes import ResultWarning
from ordinal_jax.runs import settings


class Pair:
    def __init__(self, data, method="rmtor", **options):
        chosen = settings.resolve({"method": method, "dataset": "table", **options})
        dataset = table.load(chosen.dataset_options, data)
        source = dataset.source.trained_on(dataset, np.arange(len(dataset)))
        self.schema = Schema(source, dataset.classes, dataset.task_names)
        self.form, graph = describe_form(source, dataset.task_names), Graph()
        front = front_end(graph, self.form)
        outputs = {name: (getattr(front, name), bool, [BATCH]) for name in ("refused", "doubtful")}
        outputs |= {name: (value, np.int32, [BATCH]) for name, value in front.inputs.items()}
        outputs["columns"] = front.inputs["columns"], np.float32, [BATCH, len(source.columns)]
        self.names, self.content = list(outputs), graph.model(outputs, {}).SerializeToString()
        self.session = onnxruntime.InferenceSession(self.content)

    def read(self, frame):
        return table.read(frame, self.schema, TableFileOptions(decimal="point"), labelled=False)

    def run(self, frame):
        return dict(zip(self.names, self.session.run(None, self.form.feed(frame)), strict=True))

    def check(self, frame, warnings=True):
        found, dataset = self.run(frame), self.read(frame)
        for name, expected in dataset.take(np.arange(len(frame))).items():
            np.testing.assert_array_equal(found[name], expected, name, strict=True)
        assert not found["refused"].any()
        if warnings:
            np.testing.assert_array_equal(found["doubtful"], dataset.remarks != "")


@pytest.fixture(scope="module")
def pair(clinic, reading):
    return Pair(clinic(400, 0), **reading, task="sex,age", task_bins="age:40.1,65.3")


def varied(frame, column, cells):
    return frame.iloc[: len(cells)].assign(**{column: cells})


def test_new_and_made_up_rows_are_read_as_predict_reads_them(pair, clinic):
    pair.check(clinic(200, 1))
    made_up = pair.form.made_up(300, np.random.default_rng(0))
    pair.check(made_up, warnings=False)
    assert made_up.isna().any(axis=None) and set(pair.run(made_up)["task"]) == set(range(6))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        (
            "<i>site</i>",
            ["NORTH,  upper ", "strasse\u00a05", "e\u0301 (A+B)*", "e (a+b)", "N/A", "", None, "x"],
        ),
        ("gene", ["AA", " Aa", "aa", "aA", "."]),
        ("code", ["1.0", "2,0", "01", "1e+00", "10", "10.000", "1e+01", "9", "09", "9.0", "4", "nan"]),
        ("code", [1.0, 10.0, 9.0, np.nan, 2.5]),
        ("crp", [">50", "<= 3.5", "≥ 7", "N.D.", " +12.5 ", "1e1", ".5", "NA", "", "4000"]),
        ("drinks", [88, 99, 0, 98, np.nan]),
        ("age", [40.1, np.nextafter(40.1, 0), 65.3, np.nextafter(65.3, 0), 400, 1, np.nan]),
        ("stamp", [1.7e9 + 2001, 1.7e9 + 2002, 1.6e9]),
        ("dose", [0.001, 0, -1, 3]),
        ("sex", ["F", " m", ""]),
    ],
)
def test_spellings_codes_and_cuts(pair, clinic, column, cells):
    pair.check(varied(clinic(20, 1), column, cells))


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("sex", "x"),
        ("age", np.inf),
        ("dose", -1e31),
        ("crp", "5 mg"),
        ("crp", "1,5"),
        ("crp", "inf"),
    ],
)
def test_a_row_that_predict_refuses_is_marked_and_the_others_are_not(pair, clinic, column, cell):
    frame = clinic(3, 1)
    frame.loc[1, column] = cell
    with pytest.raises(InputError):
        pair.read(frame)
    assert pair.run(frame)["refused"].tolist() == [False, True, False]


def test_a_row_without_values_is_doubtful(pair, clinic):
    empty = clinic(2, 1).iloc[:1].reindex([0, 1])
    assert pair.run(empty)["doubtful"].tolist() == [False, True]


def test_a_column_named_like_an_output_gets_a_free_name(clinic, reading):
    frame = clinic(60, 0).assign(prediction_=np.arange(60) % 7, image=np.arange(60) % 5)
    own = Pair(frame, **reading)
    names = {name: facts["column"] for name, facts in own.form.metadata().items() if name != facts["column"]}
    assert names == {"prediction__": "prediction", "image_": "image"}
    own.check(frame)


def test_pooled_levels_and_tasks_and_a_combination_that_nobody_had(clinic, reading):
    frame = clinic(300, 0).query("sex == 'f' or gene != 'aa'").reset_index(drop=True)
    frame.loc[:5, "centre"], frame.loc[:5, "sex"] = list("UVWXYZ"), list("uvwxyz")
    own = Pair(frame, **reading, task="sex,gene")
    assert "(other)" in own.schema.task_names
    own.check(pd.concat([frame[:10], clinic(100, 1)], ignore_index=True))
    own.check(own.form.made_up(100, np.random.default_rng(0)), warnings=False)


def test_a_column_of_numbers_that_makes_tasks_too_and_clusters(clinic):
    frame, formula = clinic(300, 0), "~ age + code + (1 | centre)"
    own = Pair(frame, "polr", label="drinks", classes="1,2,3,5,8,88,99", formula=formula, task="code")
    own.check(varied(frame, "centre", ["A", "l", "new", "", "B", "C"]))
    assert own.run(varied(frame, "code", [1, 4]))["refused"].tolist() == [False, True]


def test_value_labels_serve_as_codes_and_as_words(tmp_path):
    frame = pd.DataFrame({"stage": np.resize([1, 2, 3], 60), "work": np.resize([1, 2, 3, 8], 60)})
    labels = {"work": {1: "office", 2: "field", 3: "home", 8: "refused"}}
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=labels)
    own = Pair(tmp_path / "t.sav", label="stage", missing="work:refused")
    own.check(pd.DataFrame({"work": ["1", "2.0", "Home", "8", "refused", "4", "office"]}))


def test_what_polr_keeps_of_few_patients_is_not_named(clinic, reading):
    frame = clinic(200, 0).assign(work=np.resize(["1", "2"], 200))
    frame.loc[:1, "work"], frame.loc[2:4, "sex"] = "3", "intersex"
    options = reading | {"recode": "work:1=office,2=field,3=astronaut", "censored": (), "categorical": ()}
    with pytest.warns(ResultWarning, match="'work', 'sex'"):
        own = Pair(frame, "polr", **options, features="age,work", task="sex")
    assert "astronaut" in str(own.schema) and "intersex" in own.schema.task_names
    for word in ("astronaut", "intersex"):
        assert word.encode() not in own.content and word not in str(own.form.metadata())
    found = own.run(frame[:6])
    assert found["refused"].tolist() == [0, 0, 1, 1, 1, 0] and found["doubtful"][:2].all()
    own.check(frame[5:])
