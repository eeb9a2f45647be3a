"""Which images make a case, in manifests, folders and memory, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from morf_jax.inputs import images
from morf_jax.inputs.case_rows import between_cases
from morf_jax.inputs.options import ImagesOptions
from morf_jax.inputs.twins import Twins
from ordinal_jax.data.joined.building import with_columns
from ordinal_jax.data.joined.new_rows import with_model_columns
from ordinal_jax.data.subgroups import with_subgroups
from ordinal_jax.errors import InputError
from ordinal_jax.evaluation import overlap

CASES = list("aabbbcddee")
LABELS = [0, 0, 1, 1, 1, 0, 1, 1, 0, 0]


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (32, 32), np.uint8)


def save(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(seed)).save(path)
    return str(path)


@pytest.fixture
def manifest(tmp_path):
    paths = [
        save(tmp_path / f"{label}/{case}/{row}.png", row)
        for row, (case, label) in enumerate(zip(CASES, LABELS, strict=True))
    ]
    return pd.DataFrame({"path": paths, "label": LABELS, "exam": CASES})


@pytest.fixture
def load(reader):
    return lambda data, **options: reader.train(
        data, "images", image_size=(32,), **{"case": ("exam",), **options}
    )


@pytest.fixture
def read(reader, load, manifest):
    return lambda data, **options: reader.new(data, load(manifest), dataset="images", **options)


def seeds(dataset):
    """Each case's images, by the seeds that made them."""
    known = {noise(seed).tobytes(): seed for seed in range(20)}
    each = (dataset.cases.images.take(own) for own in dataset.cases.members)
    return {
        name: sorted(known[one.tobytes()] for one in own)
        for name, own in zip(dataset.ids.tolist(), each, strict=True)
    }


EXPECTED = {"a": [0, 1], "b": [2, 3, 4], "c": [5], "d": [6, 7], "e": [8, 9]}


def test_a_case_has_its_rows_wherever_they_stand_and_however_it_is_spelt(load, manifest):
    manifest.loc[1, "exam"] = "A "
    one, other = load(manifest), load(manifest.iloc[[0, 9, 4, 2, 7, 1, 3, 5, 6, 8]])
    assert seeds(one) == seeds(other) == EXPECTED
    assert one.labels.tolist() == [0, 1, 0, 1, 0] and other.labels.tolist() == [0, 0, 1, 1, 0]
    assert one.groups.tolist() == list("abcde")
    assert np.array_equal(
        *(data.cases.images.take(data.cases.members[list(data.ids).index("b")]) for data in (one, other))
    )


def test_several_columns_name_a_case_together(load, manifest):
    manifest["side"] = list("LRLLRLLLRR")
    found = seeds(load(manifest, case=("exam", "side")))
    assert found == {
        "a/L": [0],
        "a/R": [1],
        "b/L": [2, 3],
        "b/R": [4],
        "c/L": [5],
        "d/L": [6, 7],
        "e/R": [8, 9],
    }


def test_a_grade_or_a_value_on_one_row_counts_for_the_case(load, manifest):
    manifest = manifest.assign(
        label=[0, None, None, 1, None, 0, 1, 1, None, 0], site=[None, *"xyyyxy", None, *"xx"]
    )
    dataset = load(manifest)
    assert seeds(dataset) == EXPECTED and dataset.labels.tolist() == [0, 1, 0, 1, 0]
    assert list(with_subgroups(dataset, ["site"]).cohort.subgroups["site"]) == list("xyxyx")


def test_a_patient_on_one_row_counts_for_the_case(load, manifest, write, tmp_path):
    manifest.loc[1, "path"] = str(write.dicom(tmp_path / "1.dcm", noise(1), PatientID="H17"))
    dataset = load(manifest.assign(patient_id=["p", "", "", "q", "", "p", "r", "", "", "s"]))
    assert dataset.groups.tolist() == list("pqprs")
    assert "no_patients" not in [note.kind for note in dataset.notes]


def test_an_evaluation_too_needs_a_grade_on_only_one_row_of_each_case(read, manifest):
    manifest["label"] = [0, None, None, 1, None, 0, 1, 1, None, 0]
    assert read(manifest, labelled=True).labels.tolist() == [0, 1, 0, 1, 0]
    with pytest.raises(InputError, match=r"8\.png' is in a case without a label"):
        read(manifest[:-1], labelled=True)


def test_readers_grade_whole_cases(load, manifest):
    manifest = manifest.assign(
        one=[0, None, 1, 1, 1, 0, 1, 1, 0, 0], two=[None, 1, 1, None, None, 0, None, None, 0, 0]
    )
    dataset = load(manifest, label=("one", "two"))
    assert dataset.readers.grades.tolist() == [[0, 1], [1, 1], [0, 0], [1, -1], [0, 0]]
    with pytest.raises(InputError, match="case 'b' has several labels from 'two'"):
        load(manifest.assign(two=[1, 1, 1, 0, 1, 0, 1, 1, 0, 0]), label=("one", "two"))


@pytest.mark.parametrize(
    ("column", "usual", "odd", "options", "message"),
    [
        ("label", LABELS, 0, {}, "case 'b' has several labels: '1', '0'"),
        ("patient_id", CASES, "z", {}, "case 'b' has several patients in the column 'patient_id': 'b', 'z'"),
        ("part", "train", "test", {"split_column": "part"}, "case 'b' has several parts of the split"),
        ("exam", CASES, "", {}, "row 3, column 'exam': '' names no case"),
    ],
)
def test_a_case_that_contradicts_itself_is_refused_by_name(
    load, manifest, column, usual, odd, options, message
):
    manifest[column] = usual
    manifest.loc[3, column] = odd
    with pytest.raises(InputError, match=message):
        load(manifest, **options)


def test_a_case_of_two_dicom_patients_is_refused(load, manifest, write, tmp_path):
    for row in (0, 1):
        manifest.loc[row, "path"] = str(
            write.dicom(tmp_path / f"{row}.dcm", noise(row), PatientID=f"H{row}7")
        )
    with pytest.raises(InputError, match="case 'a' has several patients: 'H07', 'H17'"):
        load(manifest)


def test_a_column_that_is_used_must_have_one_value_in_a_case(load, manifest):
    sound = manifest.assign(age=["30", "30.0", "40", "40", "40", "50", "60", "60", "70", "70"])
    odd, options = load(sound.assign(age=np.arange(10))), ImagesOptions(features=("age",))
    joined = with_columns(load(sound), options)
    assert joined.take(np.arange(5))["columns"].shape == (5, 1) and seeds(joined) == EXPECTED
    for use in (
        lambda: with_columns(odd, options),
        lambda: with_subgroups(odd, ["age"]),
        lambda: with_model_columns(odd, joined.source, ()),
    ):
        with pytest.raises(InputError, match="case 'a' differ in the column 'age'"):
            use()
    fewer = with_columns(
        load(sound.assign(site=[*"xx", None, None, None, *"yyyxx"])), ImagesOptions(task=("site",))
    )
    assert seeds(fewer) == {name: own for name, own in EXPECTED.items() if name != "b"}


def test_a_patient_and_a_copied_image_keep_cases_together(load, manifest, tmp_path):
    manifest["patient_id"] = list("1122234455")
    manifest.loc[5, "patient_id"] = "1"
    manifest.loc[9, "path"] = save(tmp_path / "copy.png", 6)
    dataset = load(manifest)
    assert dataset.groups.tolist() == list("12144")
    assert set(dataset.listings["duplicates"]["id"]) == set(manifest["path"][[6, 9]])


def test_chance_resemblances_do_not_chain_all_cases_but_a_copied_case_stays_joined():
    names, sets = np.repeat(np.arange(30), 6).astype(str), np.arange(180)
    sets[6::6] = sets[5:-1:6]  # each case has one image like one of the case before
    sets[121:125] = sets[1:5]
    found = between_cases(Twins(sets, 0.5), names)
    joined = pd.Series(found.sets).duplicated(keep=False)
    assert set(names[joined]) == {"0", "20"} and found.alike


def test_a_case_with_a_damaged_image_is_lost_whole_and_listed(load, read, manifest, tmp_path):
    (tmp_path / "bad.png").write_bytes(b"no picture")
    odd = manifest.assign(path=manifest["path"].where(manifest.index != 3, str(tmp_path / "bad.png")))
    dataset, new = load(odd), read(odd)
    assert list(dataset.ids) == list("acde") and set(dataset.listings["left_out"]["id"]) == set(
        odd["path"][2:5]
    )
    assert new.unreadable.tolist() == [False, True, False, False, False] and "bad.png" in new.remarks[1]


def test_a_mask_is_no_image_of_its_case(read, manifest, tmp_path):
    mask = pd.DataFrame({"path": [save(tmp_path / "0/a/0_mask.png", 11)], "exam": ["a"]})
    new = read(pd.concat([mask, manifest], ignore_index=True))
    assert seeds(new) == EXPECTED and new.listings["left_out"]["id"].tolist() == mask["path"].tolist()


def test_a_subfolder_is_a_case(load, read, manifest, tmp_path):
    expected = {f"{LABELS[own[0]]}/{name}": own for name, own in EXPECTED.items()}
    assert seeds(load(tmp_path, case=("folder",))) == seeds(read(tmp_path)) == expected
    assert seeds(read(tmp_path, labelled=True)) == expected
    assert seeds(read(tmp_path / "1/b")) == {"b": [2, 3, 4]}
    assert list(seeds(read(tmp_path / "1/b/2.png")).values()) == [[2]]
    assert len(load(manifest.drop(columns="exam"), case=("folder",))) == 5
    found = images.survey(ImagesOptions(data=str(tmp_path), case=("folder",)))
    assert found.counts == {"0": 3, "1": 2} and found.images == 2
    with pytest.raises(InputError, match="give `case=folder`"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["0/p/1.png", "1/p/2.png"], "case 'p' has several labels"),
        (["train/0/p/1.png", "train/1/q/1.png", "test/0/p/2.png"], "case 'p' has several parts"),
        (["0/p/1.png", "1/2.png"], "1/2.png is in no case"),
    ],
)
def test_folders_that_leave_a_case_in_doubt_are_refused(load, tmp_path, paths, message):
    for seed, path in enumerate(paths):
        save(tmp_path / path, seed)
    with pytest.raises(InputError, match=message):
        load(tmp_path, case=("folder",))


def test_new_input_must_say_what_its_cases_are(reader, load, read, manifest, tmp_path):
    with pytest.raises(InputError, match="no column 'exam', which `case` needs"):
        read(manifest.drop(columns="exam"))
    assert seeds(read(manifest.rename(columns={"exam": "visit"}), case=("visit",))) == EXPECTED
    for seed in range(4):
        save(tmp_path / f"flat/{seed % 2}/{seed}.png", seed)
    with pytest.raises(InputError, match="named like grades"):
        read(tmp_path / "flat")
    assert len(read(tmp_path / "flat", case=("path",))) == 4
    with pytest.raises(InputError, match="trained on single images"):
        reader.new(manifest, load(manifest, case=()), dataset="images", case=("exam",))


def test_in_memory_the_groups_name_the_cases(load, read):
    arrays = np.stack([noise(seed) for seed in range(10)])
    assert (
        seeds(load((arrays, LABELS, CASES), case=("group",)))
        == seeds(read((arrays, None, CASES)))
        == EXPECTED
    )
    assert list(seeds(read(arrays[:3])).values()) == [[0, 1, 2]]
    for attempt in (lambda: load((arrays, LABELS)), lambda: read((arrays, LABELS), labelled=True)):
        with pytest.raises(InputError, match="Nothing says which of these images are one case"):
            attempt()


def test_a_model_knows_a_case_by_any_of_its_images_but_a_blank_one(load, read):
    blank = np.zeros((32, 32), np.uint8)
    known = load(
        (np.stack([noise(0), noise(1), blank, noise(2)]), [0, 0, 0, 1], list("aaab")), case=("group",)
    )
    new = read((np.stack([noise(5), noise(1), blank, noise(6), noise(2)]), None, list("xxyyz")))
    found = overlap.recognise(overlap.remember(known, np.array([0])), new)
    assert found.reasons.tolist() == ["same inputs", "", ""]
