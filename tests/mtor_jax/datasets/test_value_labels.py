import numpy as np
import pandas as pd
import pyreadstat
import pytest

from mtor_jax.datasets import table
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.tables.options import TableFileOptions

CODES = pd.DataFrame(
    {
        "stage": np.resize([3, 1, 2, 2, 1, 3, 9], 42),
        "sex": np.resize([1, 2], 42),
        "work": np.resize([1, 2, 3, 8, 1], 42),
        "pain": np.arange(42) % 11,
    }
)
LABELS = {
    "stage": {1: "none", 2: "mild", 3: "bad", 9: "not seen"},
    "sex": {1: "male", 2: "female"},
    "work": {1: "office", 2: "field", 3: "home", 8: "refused"},
    "pain": {0: "no pain", 10: "worst"},
}


@pytest.fixture
def save(tmp_path):
    def save(frame=CODES, labels=LABELS, missing=(9,)):
        ranges = {"stage": list(missing)} if missing else None
        pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges=ranges)
        return tmp_path / "t.sav"

    return save


def load(path, **options):
    return table.load(TableOptions(data=str(path), label="stage", **options))


def test_labels_name_the_grades_and_the_categories_and_declared_codes_are_missing(save):
    dataset = load(save())
    assert dataset.classes == ("none", "mild", "bad")
    assert dataset.labels.tolist() == (CODES["stage"][CODES["stage"] < 9] - 1).tolist()
    assert len(dataset.listings["left_out"]) == 6
    levels = [column.levels for column in dataset.source.columns]
    assert levels == [("female", "male"), ("field", "home", "office", "refused"), None]
    assert (
        "'pain' has labels for only some of its values (0 is 'no pain', 10 is 'worst')" in dataset.notes[-1]
    )
    assert load(save(), classes=("1", "2", "3")).labels.tolist() == dataset.labels.tolist()
    assert any("`missing='stage:9'`" in note for note in load(save(missing=())).notes)


@pytest.mark.parametrize(
    "rules",
    [
        {"missing": ("work:8", "stage:9"), "recode": ("work:3=1",)},
        {"missing": ("work:Refused", "stage:not seen"), "recode": ("work:home=office",)},
    ],
)
def test_rules_and_new_rows_may_use_codes_or_words(save, stored, values, rules):
    dataset = load(save(missing=()), **rules)
    assert dataset.classes == ("none", "mild", "bad")
    np.testing.assert_array_equal(values(dataset)["work"][:4], [1, 0, 1, np.nan])
    words = CODES.assign(**{name: CODES[name].map(LABELS[name]) for name in ("stage", "sex", "work")})
    swapped = save(CODES.assign(sex=3 - CODES["sex"]), LABELS | {"sex": {2: "male", 1: "female"}})
    for new in (CODES, words, swapped):
        again = table.read(new, stored(dataset), TableFileOptions(), True)
        pd.testing.assert_frame_equal(values(again), values(dataset))
        assert again.labels.tolist() == dataset.labels.tolist()


def test_a_model_of_codes_reads_a_labelled_file_by_its_codes(save, stored, values):
    dataset = table.load(TableOptions(label="stage", missing=("stage:9",), categorical=("work",)), CODES)
    again = table.read(save(), stored(dataset), TableFileOptions(), True)
    pd.testing.assert_frame_equal(values(again), values(dataset))
