"""The table methods, through the commands alone."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from launch import predict, train

GRADES = ["None", "mild", "severe"]
CLINIC = ("--dataset=table", "--label=stage", "--classes=None,mild,severe", "--id=visit", "--group=patient")
TASKS = ("--task=age", "--task_bins=35,65")


def read(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def metrics(run):
    return json.loads((run / "metrics.json").read_bytes())["test"]


@pytest.fixture(scope="module")
def clinic():
    """The stage rises with dose above 50 and with smoking. Weighted, a third of the rows count little."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"visit": np.arange(600), "patient": np.arange(600) // 2})
    frame["age"], frame["dose"] = random.integers(20, 80, 600), random.uniform(0, 100, 600).round(1)
    frame["smoker"] = random.choice(["no", "no", "yes"], 600)
    latent = 0.2 * np.maximum(frame["dose"] - 50, 0) + 3 * (frame["smoker"] == "yes")
    frame["stage"] = np.array(GRADES)[np.digitize(latent + random.logistic(size=600), [2, 6])]
    return frame.assign(weight=np.where(frame["stage"] == "None", 1, random.integers(2, 9, 600)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    def run(frame, *flags):
        folder = tmp_path_factory.mktemp("tables")
        frame.to_csv(folder / "clinic.csv", index=False)
        assert train.main([*CLINIC, f"--data={folder}/clinic.csv", f"--workdir={folder}/run", *flags]) == 0
        return folder / "run"

    return run


RMTOR = ("--method=rmtor", *TASKS, "--knots=1", "--num_lams=8", "--calibration=none", "--bootstrap=10")


@pytest.fixture(scope="module")
def weighted(trained, clinic):
    return trained(clinic, *RMTOR, "--sample_weight=weight")


def test_the_files_of_coefficients_and_thresholds_give_the_predictions(weighted, clinic):
    predictions, cuts = read(weighted / "predictions.csv"), read(weighted / "thresholds.csv")
    rows, scores = clinic.set_index("visit").loc[predictions["id"]], np.zeros(len(predictions))
    for term in read(weighted / "coefficients.csv").itertuples():
        x = rows[term.column]
        x = x.clip(term.start, term.end) if pd.isna(term.level) else x == term.level
        scores += (predictions["task"] == term.task) * term.coefficient * (x.to_numpy() - term.centre)
    cuts = cuts.pivot(index="task", columns="below", values="threshold").loc[predictions["task"]]
    np.testing.assert_allclose(predictions["p_None"], expit(cuts["None"].to_numpy() - scores), atol=1e-3)
    passed = np.sum(cuts.to_numpy() < np.asarray(scores)[:, None], axis=1)
    assert predictions["prediction"].tolist() == np.array(GRADES)[passed].tolist()


def test_the_coefficients_find_the_bend_and_name_the_reference(weighted):
    table = read(weighted / "coefficients.csv")
    flat, rising = (part for _, part in table[table["column"] == "dose"].groupby("start"))
    assert flat["coefficient"].abs().max() < 0.04
    assert rising["coefficient"].between(0.12, 0.28).all() and (rising["selected"] == 1).all()
    assert set(table.loc[table["feature"] == "smoker=yes", "reference"]) == {"no"}


def test_the_report_shows_what_was_found_and_how_to_read_it(weighted):
    page = (weighted / "report.html").read_text()
    for words in (
        "The choice of λ",
        "Thresholds",
        "joint over tasks",
        "shrunk",
        "smoker=yes",
        "35 to &lt;65",
    ):
        assert words in page
    assert len(metrics(weighted)["per_task"]) == 3


def test_weights_reach_the_fit_the_choice_of_lam_and_the_metrics(trained, weighted, clinic):
    plain = trained(clinic.drop(columns="weight"), *RMTOR)
    for name, column in (("thresholds", "threshold"), ("cross_validation", "loss")):
        ours, theirs = (read(run / f"{name}.csv")[column] for run in (weighted, plain))
        assert (ours - theirs).abs().max() > 0.05
    predictions = read(weighted / "predictions.csv")
    hits, weights = predictions["label"] == predictions["prediction"], clinic["weight"][predictions["id"]]
    assert metrics(weighted)["accuracy"] == pytest.approx(np.average(hits, weights=weights))
    assert metrics(weighted)["accuracy"] != pytest.approx(hits.mean())


def test_the_scale_of_the_weights_changes_nothing(trained, weighted, clinic):
    scaled = trained(clinic.assign(weight=1000 * clinic["weight"]), *RMTOR, "--sample_weight=weight")
    for name in ("coefficients.csv", "cross_validation.csv", "predictions.csv"):
        pd.testing.assert_frame_equal(read(scaled / name), read(weighted / name))
    assert metrics(scaled)["mae"] == pytest.approx(metrics(weighted)["mae"])


@pytest.mark.slow
def test_dmtor_on_a_users_table_predicts_new_rows_as_it_did_its_test_rows(trained, clinic, tmp_path, capsys):
    run = trained(clinic, "--method=dmtor", *TASKS, "--drop=weight", "--epochs=30", "--batch_size=32")
    assert "task age 35 to <65" in capsys.readouterr().out
    assert metrics(run)["accuracy"] > 0.6  # the commonest class gives 0.42, and the true model 0.77
    clinic.drop(columns="stage").to_csv(tmp_path / "new.csv", index=False)
    assert (
        predict.main([f"--model={run}", f"--input={tmp_path}/new.csv", f"--output={tmp_path}/out.csv"]) == 0
    )
    tested = read(run / "predictions.csv").set_index("id").filter(regex="^p_")
    again = read(tmp_path / "out.csv").set_index("id").loc[tested.index, tested.columns]
    np.testing.assert_allclose(again, tested, atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method=rmtor", "--classes=None,mild"], "'severe'"),
        (["--method=rmtor", "--setting=individual"], "--setting"),
        (["--method=rmtor", "--outer_thresholds=5,-5"], "--outer_thresholds must be two rising"),
        (["--method=svorec", "--costs=0"], "--costs must be above 0"),
        (["--method=dmtor", "--knots=-1"], "--knots must be at least 0"),
    ],
)
def test_a_mistake_is_refused_by_name(clinic, tmp_path, capsys, flags, message):
    clinic.to_csv(tmp_path / "clinic.csv", index=False)
    assert train.main([*CLINIC, f"--data={tmp_path}/clinic.csv", f"--workdir={tmp_path}/run", *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_rmtor_on_the_packaged_nhanes_beats_the_commonest_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train.main(["--method=rmtor", "--dataset=nhanes"]) == 0
    (run,) = Path("runs").iterdir()
    assert metrics(run)["accuracy"] > (read(run / "predictions.csv")["label"] == "normal").mean() + 0.05
    assert not read(run / "coefficients.csv")["column"].str.contains("BloodPres").any()
