import numpy as np
import pandas as pd
import pytest

import ordinal_jax as oj
from ordinal_jax.evaluation.review import WRONG_LABELS, label_doubt


def test_the_score_is_how_far_such_labels_are_off_on_average():
    random, chances = np.random.default_rng(0), np.array([0.9, 0.06, 0.03, 0.01])
    truth = random.choice(4, 2_000_000, p=chances)
    wrong = random.random(len(truth)) < WRONG_LABELS
    labels = (truth + wrong * random.integers(1, 4, len(truth))) % 4
    expected = [np.abs(truth - label)[labels == label].mean() for label in range(4)]
    assert label_doubt(np.arange(4), np.tile(chances, (4, 1))) == pytest.approx(expected, abs=0.02)


def test_cross_validation_ranks_every_row_and_moved_labels_first(clinic, options, tmp_path):
    frame = clinic(600)
    moved = frame["dose"].abs().nlargest(40).index[::4]
    frame.loc[moved, "grade"] = np.where(frame["dose"][moved] > 0, "None", "severe")
    run = oj.fit(frame, workdir=tmp_path, fold="cv", **options)
    review = pd.read_csv(tmp_path / "review.csv", dtype={"id": str})
    assert sorted(review["id"]) == frame["visit"].tolist() and review["score"].is_monotonic_decreasing
    assert frame["visit"][moved].isin(review["id"][:15]).all()
    columns = ["id", "label", "prediction"]
    assert len(run.tables["review"][columns].merge(run.predictions[columns])) == 600
    cases, report = ((tmp_path / name).read_text() for name in ("cases.html", "report.html"))
    assert all(f">{name}<" in cases and f">{name}<" not in report for name in review["id"][:24])


def test_only_rows_that_the_model_never_saw_are_ranked(run, clinic_file, options):
    for found in (run, run.model.evaluate(clinic_file)):
        assert sorted(found.tables["review"]["id"]) == run.predictions["id"].tolist()
    assert "the 118 test rows that the model never saw" in (run.workdir / "cases.html").read_text()
    assert "review" not in oj.fit(clinic_file, fold="all", **options).tables
