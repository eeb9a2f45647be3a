"""Whole runs: their reports, and what can be done with their models."""

import re

import numpy as np
import pandas as pd
import pytest

import ordinal_jax as oj
from launch import sweep

OPTIONS = {"label": "grade", "features": "age,dose,smoker", "task": "site", "group": "patient"}


def test_the_report_leads_with_odds_ratios_and_keeps_the_users_text(visits, tmp_path):
    visits["smoker"] = visits["smoker"].replace("current", "<b>$now$")
    options = {"fold": "all", "knots": 1, "reference": {"smoker": "never"}}
    run = oj.fit(visits, "polr", tmp_path / "run", **OPTIONS, **options)
    page = (tmp_path / "run" / "report.html").read_text()
    headings = re.findall(r"<h2>(.*?)</h2>", page)
    assert (
        headings.index("Odds ratios") < headings.index("Proportional odds") < headings.index("The likelihood")
    )
    assert {"Differences between tasks", "Effect curves"} <= set(headings)
    row = run.tables["odds_ratios"].query("level == '<b>$now$'").iloc[0]
    assert f"{row.odds_ratio:.2f} ({row.ci_lower:.2f} to {row.ci_upper:.2f})" in page
    assert "smoker: &lt;b&gt;$now$ against never" in page and "<b>$now$" not in page


@pytest.mark.slow
def test_an_ensemble_predicts_evaluates_and_exports(visits, tmp_path):
    run = oj.fit(visits, "polr", tmp_path / "run", fold="cv", knots=1, **OPTIONS)
    assert run.tables["odds_ratios"].groupby("fold").size().tolist() == [18] * 5
    assert "one fold's estimate" in (tmp_path / "run" / "report.html").read_text().replace("&#39;", "'")
    model, smokers = oj.load(tmp_path / "run"), pd.factorize(visits["smoker"], sort=True)[0]
    inputs = {
        "columns": np.c_[visits["age"], visits["dose"], smokers].astype(np.float32),
        "task": pd.factorize(visits["site"], sort=True)[0].astype(np.int32),
    }
    predicted = model.predict(visits).filter(regex="^p_[0-3]$")
    np.testing.assert_allclose(model.export().call(inputs)["probabilities"], predicted, atol=1e-5)
    assert model.evaluate(visits).metrics["test"]["log_loss"] < run.metrics["test"]["log_loss"]


@pytest.mark.slow
def test_a_sweep_takes_it(visits, tmp_path):
    visits.to_csv(tmp_path / "visits.csv", index=False)
    flags = [f"--{name}={value}" for name, value in OPTIONS.items()]
    flags += [f"--data={tmp_path / 'visits.csv'}", f"--workdir={tmp_path / 'sweep'}"]
    assert sweep.main(["--methods=polr", "--folds=0,1", *flags]) == 0
    assert pd.read_csv(tmp_path / "sweep" / "summary.csv")["n_folds"].tolist() == [2]


@pytest.mark.slow
def test_a_table_too_small_for_any_test_still_gets_its_report(visits, tmp_path):
    few = visits[:26].assign(dose=lambda rows: rows["dose"].where(rows["site"] != "east", 1.0))
    run = oj.fit(few, "polr", tmp_path / "run", fold="all", **OPTIONS | {"features": "dose"})
    assert run.tables["odds_ratios"]["remark"][0] == "does not vary in the task"
    assert run.tables["cut_odds_ratios"].empty
    assert "No test could be made" in (tmp_path / "run" / "report.html").read_text()
