"""What a model keeps of its table tells of no one patient."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mtor_jax.datasets import table
from ordinal_jax.data.columns.cleaning import cleaned
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.columns.preprocessing import describe_features, design_matrix, fit_preprocessing
from ordinal_jax.data.columns.source import Seen
from ordinal_jax.data.columns.splines import fit_splines
from ordinal_jax.data.sources import Schema
from ordinal_jax.data.tables.options import TableFileOptions

ROWS = np.arange(99)


@pytest.fixture
def visits():
    """Patient 0 has nine visits, a disease and a town of their own, and the nine highest values."""
    random = np.random.default_rng(0)
    patient = np.maximum(ROWS - 8, 0)
    return pd.DataFrame(
        {
            "patient": patient,
            "disease": np.where(patient == 0, "Fabry", np.resize(["gout", "gout", "lupus"], 99)),
            "town": np.where(patient == 0, "Thule", np.resize(["Lyon", "Lyon", "Lyon", "Bern"], 99)),
            "dose": random.normal(50, 10, 99) + 500 * (patient == 0),
            "clock": 1.7e9 + random.normal(0, 1e4, 99),
            "grade": random.integers(0, 3, 99),
        }
    )


def load(frame, **options):
    return table.load(TableOptions(label="grade", **options), frame)


def test_a_level_or_a_task_of_one_patient_with_many_rows_joins_the_commonest(visits, stored, values):
    dataset = load(visits, task=("town",))
    model = stored(dataset)
    assert not any(word in repr(model) for word in ("Fabry", "Thule"))
    assert not any(word in note.public for note in dataset.notes for word in ("Fabry", "Thule"))
    assert dataset.task_names[dataset.tasks[0]] == "Lyon" and values(dataset)["disease"][0] == 0
    again = table.read(visits, model, TableFileOptions(), True)
    pd.testing.assert_frame_equal(values(again), values(dataset))
    assert again.tasks.tolist() == dataset.tasks.tolist()
    assert "task is rare" in again.remarks[0] and "Fabry is a rare or an unseen" in again.remarks[0]


def test_rare_levels_of_five_patients_together_make_a_level(visits, values):
    visits.loc[20:23, "disease"] = list("abcd")
    dataset = load(visits)
    assert dataset.source.columns[0].levels == ("gout", "lupus", "(other)")
    assert (values(dataset)["disease"] == 2).sum() == 13


def test_sites_that_are_the_groups_do_not_count_as_patients(visits):
    frame = visits.drop(columns="patient").assign(town=[f"t{row % 11}" for row in ROWS])
    assert len(load(frame, group="town", task=("town",)).task_names) == 11


def test_only_named_columns_keep_their_rare_levels(visits):
    columns = load(visits, categorical=("disease",), keep_named_levels=True).source.columns
    assert "Fabry" in columns[0].levels and "Thule" not in columns[1].levels


def test_ranges_medians_offsets_and_knots_are_nobodys_values(visits, stored):
    dataset = load(visits)
    source, fitted = stored(dataset).source, fit_preprocessing(dataset, ROWS)
    features = design_matrix(fitted, dataset, ROWS)
    ends = fit_splines(features, describe_features(fitted), 2, visits["patient"].to_numpy()).described
    ends = ends.loc[ends["column"] == "dose", ["start", "end"]].to_numpy().ravel()
    seen, median = source.seen["dose"], fitted.arrays["constant"][2]
    kept = np.array([*seen.range, *seen.nonzero, median, *ends])
    others = np.sort(visits["dose"][9:])
    assert others[2] < kept.min() < others[20] and others[-20] < kept.max() < others[-2]
    np.testing.assert_allclose(kept, kept.round(1), atol=0.011)
    assert source.columns[-1].offset % 100 == 0 != source.columns[-1].offset


def test_a_number_that_few_patients_have_is_not_kept(visits, stored):
    dataset = load(visits.assign(dose=visits["dose"].where(ROWS < 11)))
    assert stored(dataset).source.seen["dose"].range is None
    assert "dose" not in describe_features(fit_preprocessing(dataset, ROWS))["feature"].tolist()


def test_a_model_with_rare_levels_and_extremes_is_cleaned_without_its_rows(visits, stored, values):
    frame, rows = visits[8:].drop(columns=["patient", "clock"]), ROWS[:91]
    dataset = load(frame, task=("town",), categorical=("disease",), keep_named_levels=True)
    fitted, source = fit_preprocessing(dataset, rows), stored(dataset).source
    extremes = Seen(range=(frame["dose"].min(), frame["dose"].max()))
    source = replace(source, seen=source.seen | {"dose": extremes})
    assert "Fabry" in repr(fitted.spec) and "Thule" in dataset.task_names
    clean = cleaned(source, dataset.task_names, (fitted.spec,), {"0": {"preprocessing": fitted.arrays}})
    assert not any(word in repr(clean) for word in ("Fabry", "Thule", *map(str, extremes.range)))
    again = table.read(
        frame, Schema(clean.source, dataset.classes, clean.task_names), TableFileOptions(), True
    )
    pd.testing.assert_frame_equal(values(again)[1:], values(dataset)[1:])
    assert again.tasks[1:].tolist() == dataset.tasks[1:].tolist()
    assert clean.task_names[again.tasks[0]] == "Lyon"


@pytest.mark.parametrize("column", ["patient", "record_id"])
def test_the_rows_of_a_few_patients_do_not_count_as_patients(visits, stored, column):
    patient = ROWS % 8
    frame = visits[["grade"]].assign(
        **{column: patient},
        age=np.array([31, 44, 47, 52, 58, 60, 66, 97])[patient],
        town=np.where(patient, "Lyon", "Thule"),
    )
    dataset = load(frame)
    assert stored(dataset).source.seen["age"].range is None
    assert "Thule" not in repr(stored(dataset))
    assert stored(load(frame.rename(columns={column: "site"}), group="site")).source.seen["age"].range == (
        31,
        97,
    )


@pytest.mark.parametrize("options", [{}, {"group": "patient_id"}])
def test_a_second_name_of_the_patient_fills_the_gaps_in_the_first(visits, options):
    patient = ROWS % 33
    frame = visits[["dose", "grade"]].assign(
        patient_id=np.where((ROWS < 50) & (patient < 28), patient, np.nan),
        mrn=np.where(patient < 10, "", np.char.add("m", patient.astype(str))),
        subject=np.resize(list("abcde"), 99),
    )
    frame.loc[patient < 10, "patient_id"] = patient[patient < 10]
    dataset = load(frame, **options)
    assert (pd.factorize(dataset.groups)[0] == patient).all()
    assert "'mrn' tells their patient" in " ".join(dataset.notes)
