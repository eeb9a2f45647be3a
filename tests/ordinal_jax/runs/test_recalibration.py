import numpy as np
import pandas as pd
import pytest

import ordinal_jax as oj
from launch import recalibrate
from ordinal_jax.runs import storage


def observed_over_expected(model, frame):
    return np.mean(frame["grade"] == "severe") / model.predict(frame)["p_severe"].mean()


def test_a_sicker_site_gets_its_own_probabilities_and_coverage(run, clinic, tmp_path):
    site, later = clinic(600, seed=1, shift=2), clinic(4000, seed=2, shift=2)
    site.to_csv(tmp_path / "site.csv", index=False)
    flags = [f"--model={run.workdir}", f"--data={tmp_path / 'site.csv'}", f"--output={tmp_path / 'new'}"]
    assert recalibrate.main(flags) == 0
    new = oj.load(tmp_path / "new")
    assert observed_over_expected(run.model, later) > 1.5
    assert observed_over_expected(new, later) == pytest.approx(1, abs=0.1)
    before, after = (model.evaluate(later).metrics["test"] for model in (run.model, new))
    assert before["coverage"] < 0.85 and after["coverage"] == pytest.approx(0.9, abs=0.03)
    assert after["mae"] < before["mae"]

    np.testing.assert_equal(
        *(storage.load_model(path).arrays["fit"] for path in (run.workdir / "model", tmp_path / "new"))
    )
    assert len(new.evaluate(site).tables["seen_in_training"]) == 600
    assert "600 rows of site.csv" in repr(new)


def test_options_change_without_data_as_if_they_had_been_trained_with(run, clinic_file, options):
    changes = {"coverage": 0.8, "recall": 0.9, "recall_class": "=mild"}
    changed, trained = run.model.recalibrate(**changes), oj.fit(clinic_file, **options, **changes).model
    expected = trained.predict(clinic_file)
    pd.testing.assert_frame_equal(changed.predict(clinic_file), expected)
    assert (expected["prediction"] != run.model.predict(clinic_file)["prediction"]).any()
    kept = changed.recalibrate(coverage=0.95).predict(clinic_file)
    assert kept["prediction"].equals(expected["prediction"]) and not kept["upper"].equals(expected["upper"])


def test_doubtful_rows_earn_a_warning(run, clinic):
    assert f"has seen {600 - len(run.predictions)} of these 600 rows" in " ".join(
        run.model.recalibrate(clinic(600)).notes
    )
    assert "few rows" in " ".join(run.model.recalibrate(clinic(20, seed=3)).notes)


def test_what_cannot_be_fitted_is_refused(run, clinic):
    mistakes = {
        "or an option to change": (None, {}),
        "needs 5 patients": (clinic(8, seed=3), {}),
        "two grades or more": (clinic(20, seed=3).assign(grade="severe"), {}),
        "Did you mean `coverage`": (None, {"cover": 0.8}),
        "`sheet` has no effect": (None, {"sheet": "a"}),
    }
    for words, (data, options) in mistakes.items():
        with pytest.raises(oj.InputError, match=words):
            run.model.recalibrate(data, **options)
