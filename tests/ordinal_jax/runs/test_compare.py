import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn.metrics import cohen_kappa_score

import ordinal_jax as oj
from launch import compare

GRADES = {"None": 0, "=mild": 1, "severe": 2}


@pytest.fixture(scope="module")
def reader(clinic):
    """Someone's grades for every row, which are right more often than the model's."""
    frame, random = clinic(600), np.random.default_rng(5)
    guesses = np.where(random.random(600) < 0.7, frame["grade"], random.choice(list(GRADES), 600))
    return pd.DataFrame({"id": frame["visit"], "prediction": guesses})


def test_two_runs_have_their_own_weighted_scores_however_they_are_given(clinic, options, tmp_path):
    frame = clinic(600).assign(weight=np.arange(600) % 7)
    first, second = (
        oj.fit(frame, workdir=folder, sample_weight="weight", **options | {"lam": lam})
        for lam, folder in ((0.001, tmp_path), (0.2, None))
    )
    table = oj.compare(first, second).set_index("metric")
    assert table.index.tolist() == ["accuracy", "mae", "amae", "qwk", "rps", "log_loss"]
    for side, run in {"first": first, "second": second}.items():
        assert table[side].tolist() == pytest.approx(
            [run.metrics["test"][name] for name in table.index], 1e-5
        )
    assert table["difference"].tolist() == pytest.approx((table["first"] - table["second"]).tolist())
    assert (table.attrs["n"], table.attrs["left_out"]) == (len(first.predictions), [])
    for sides in (
        (tmp_path, second),
        (str(tmp_path / "predictions.csv"), second),
        (first.predictions[::-1], second.model.predict(frame)),
    ):
        pd.testing.assert_frame_equal(oj.compare(*sides).set_index("metric"), table, atol=1e-5)


def test_a_reader_is_compared_as_scipy_resamples_patients(run, reader):
    with pytest.warns(
        oj.ResultWarning, match="0 of the 118 rows of `first` .* 482 of the 600 rows of `second`"
    ):
        table = oj.compare(run, reader).set_index("metric")
    assert table.index.tolist() == ["accuracy", "mae", "amae", "qwk"] and table.attrs["n_patients"] == 59
    both = run.predictions.merge(reader, on="id")[["label", "prediction_x", "prediction_y"]]
    patients = both.map(GRADES.get).to_numpy().reshape(59, 2, 3)

    def gain(drawn):
        truth, *called = patients[drawn].reshape(-1, 3).T
        one, other = (
            1 - np.mean((truth - own) ** 2) / np.mean((truth[:, None] - own) ** 2) for own in called
        )
        return one - other

    ends = scipy.stats.bootstrap([np.arange(59)], gain, n_resamples=3000, method="percentile", random_state=0)
    assert table.loc["qwk", ["ci_lower", "ci_upper"]].tolist() == pytest.approx(
        ends.confidence_interval, abs=0.015
    )
    truth, _, read = patients.reshape(-1, 3).T
    assert table.loc["qwk", "second"] == pytest.approx(cohen_kappa_score(truth, read, weights="quadratic"))


def test_copies_of_a_patients_row_add_no_certainty(run, reader):
    once = run.predictions.merge(reader.rename(columns={"prediction": "read"}))[::2]
    many = pd.concat([once.assign(id=once["id"] + copy) for copy in "abcde"], ignore_index=True)
    tables = [
        oj.compare(
            frame[["id", "label", "prediction"]],
            frame[["id", "read", "group"]].set_axis(["ID", "Prediction", "Patient ID"], axis=1),
            classes=list(GRADES),
        )
        for frame in (once, many)
    ]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(
    "saved",
    [
        lambda frame: frame.assign(id=frame["id"].astype(float), prediction=frame["prediction"].str.upper()),
        lambda frame: frame.assign(id="D:\\scans\\" + frame["id"] + ".png").set_index("id")[::-1],
        lambda frame: frame.assign(prediction=frame["prediction"].map(GRADES)),
        lambda frame: frame.assign(prediction=frame["prediction"].map(GRADES) + 1.0),
    ],
)
def test_other_ways_to_write_ids_and_grades_give_the_same(run, reader, saved):
    pd.testing.assert_frame_equal(oj.compare(run, saved(reader)), oj.compare(run, reader))


def test_another_tools_probabilities_go_by_their_names_and_may_be_percentages(run):
    ours = run.predictions
    theirs = (100 * ours[["p_severe", "p_None", "p_=mild"]]).round(1).join(ours[["id", "prediction"]])
    for table in (theirs, theirs.rename(columns=lambda name: name.replace("p_", "Prob "))):
        assert oj.compare(run, table)["difference"].tolist() == pytest.approx([0] * 6, abs=2e-3)
    certain = pd.get_dummies(ours["prediction"], prefix="p", dtype=int).join(ours[["id", "prediction"]])
    assert oj.compare(run, certain)["metric"].tolist()[-1] == "rps"
    for wrong, words in ((theirs.assign(p_None=7), "do not add up"), (theirs.iloc[:, 1:], "not 'p_severe'")):
        with pytest.raises(oj.InputError, match=words):
            oj.compare(run, wrong)


def test_a_number_that_no_label_has_is_still_a_step_of_the_scale():
    first = pd.DataFrame({"id": list("abcde"), "label": [0, 1, 3, 3, None], "prediction": [0, 1, 2, 0, 1]})
    table = oj.compare(first, first.assign(prediction=[None, 1, 3, 3, 3])).set_index("metric")
    assert table.loc["mae", ["first", "second"]].tolist() == pytest.approx([4 / 3, 0])
    reasons = {row["id"]: row["reason"] for row in table.attrs["left_out"]}
    assert reasons == {"a": "no prediction in second", "e": "no label"}


def test_row_numbers_for_ids_earn_a_warning(clinic, options, run, reader):
    numbered = oj.fit(clinic(600).drop(columns="visit"), **options | {"id": None})
    indexed = oj.fit(clinic(600).set_index("visit"), **options | {"id": None})
    kinds = [
        [note.kind for note in oj.compare(one, reader).attrs["notes"]] for one in (numbered, indexed, run)
    ]
    assert ["row_numbers" in found for found in kinds] == [True, False, False]


def test_what_would_mislead_is_refused_by_name(run, reader, clinic, tmp_path):
    numbers, labelled = reader["prediction"].map(GRADES), reader.assign(label=clinic(600)["grade"])
    tested = run.predictions["id"][0]
    mistakes = {
        "duplicate ids: '000003'": (run, pd.concat([reader, reader[3:4]])),
        f"labels disagree for 1 of the 118 shared ids: '{tested}'": (
            run.predictions.assign(label=lambda frame: frame["label"].mask(frame["id"] == tested, "severe")),
            labelled.assign(label=labelled["label"].mask(reader["id"] == tested, "None")),
        ),
        "Neither side has labels": (reader, reader),
        "no shared ids": (run, reader.assign(id="x" + reader["id"])),
        "'grave' .* is an unknown grade": (run, reader.replace("severe", "grave")),
        "'0' .* is an unknown grade": (run, reader.replace("severe", "0")),
        "from 0 or from 1": (run, reader.assign(prediction=numbers.clip(1))),
        "in alphabetical order": (
            run,
            reader.assign(prediction=pd.factorize(reader["prediction"], sort=True)[0]),
        ),
        "in falling order": (run, reader.assign(prediction=3 - numbers)),
        "List the grades from lowest to highest": (labelled, reader),
        "The grades differ": (run, run.predictions.drop(columns="p_None")),
        "no column 'prediction'": (run, reader.rename(columns={"prediction": "grade"})),
        "no column 'id'": (run, reader.rename(columns={"id": "visit"})),
        "such as a study's arm": (run, reader.assign(group=np.arange(600) % 2)),
        "is no finished run": (run, tmp_path),
        "`second` takes a run": (run, run.model),
    }
    for words, sides in mistakes.items():
        with pytest.raises(oj.InputError, match=words):
            oj.compare(*sides)


def test_the_command_prints_and_writes_the_table_and_what_it_left_out(run, reader, tmp_path, capsys):
    reader.to_csv(path := tmp_path / "reader.csv", sep=";", index=False, encoding="utf-16")
    flags = [f"--first={run.workdir}", f"--second={path}", "--encoding=utf-16"]
    for _ in range(2):
        assert compare.main([*flags, f"--output={tmp_path / 'both.csv'}"]) == 0
    table, said = oj.compare(run, reader), capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "both.csv"), table)
    assert "482 of the 600 rows of --second" in said and f"{table['ci_lower'][0]:.3f}" in said
    assert len(pd.read_csv(tmp_path / "both.left_out.csv")) == 482
    assert compare.main([*flags, f"--output={path}"]) == 2
