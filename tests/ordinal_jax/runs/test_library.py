"""`fit`, `load`, `Run` and `Model`, on a table."""

import json
import pickle
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import ordinal_jax as oj
from launch import predict, train
from ordinal_jax.data import splits

FLAGS = ["--method=rmtor", "--label=grade", "--id=visit", "--group=patient", "--classes=None,=mild,severe"]


def test_the_library_gives_what_the_command_does_and_is_silent(
    clinic, clinic_file, options, tmp_path, capfd, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    before = dict(jax.config.values)
    found = oj.fit(clinic(600), **options)
    graded = found.model.predict(clinic(600))
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir()) and jax.config.values == before

    assert train.main([*FLAGS, "--lam=0.001", f"--data={clinic_file}", "--workdir=run"]) == 0
    assert found.metrics == json.loads((tmp_path / "run/metrics.json").read_bytes())
    assert predict.main(["--model=run", f"--input={clinic_file}", "--output=p.parquet"]) == 0
    pd.testing.assert_frame_equal(graded, pd.read_parquet("p.parquet"))
    found.write_report("report.html")
    assert "rmtor on table" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_finished_run_comes_back_whole(run, clinic_file, options, tmp_path):
    again = oj.fit(clinic_file, workdir=run.workdir, **options)
    assert (again.metrics, again.notes, repr(again)) == (run.metrics, run.notes, repr(run))
    assert again.tables.keys() == run.tables.keys() >= {"predictions", "split", "coefficients"}
    for name, table in run.tables.items():
        pd.testing.assert_frame_equal(again.tables[name], table, check_dtype=False, check_index_type=False)
    assert again.predictions["id"].str.startswith("0").all() and again.history.empty
    again.write_report(tmp_path / "copy.html")
    assert (tmp_path / "copy.html").read_bytes() == (run.workdir / "report.html").read_bytes()


def test_a_model_predicts_alike_when_loaded_saved_or_pickled(run, clinic_file, tmp_path):
    run.model.save(tmp_path / "saved")
    for model in (oj.load(run.workdir), oj.load(tmp_path / "saved"), pickle.loads(pickle.dumps(run.model))):
        found = model.predict(clinic_file).set_index("id").loc[run.predictions["id"]].reset_index()
        pd.testing.assert_frame_equal(found, run.predictions, atol=1e-6)
        assert repr(model) == repr(run.model)


def test_saving_destroys_nothing(run, clinic_file):
    for path in (run.workdir, run.workdir / "model", clinic_file, clinic_file.parent):
        with pytest.raises(oj.InputError, match="Choose another folder"):
            run.model.save(path)


def test_a_summary_keeps_the_users_text_as_text(run, clinic, options):
    assert "None < =mild < severe" in repr(run.model)
    assert "None &lt; =mild &lt; severe" in run.model._repr_html_()
    assert f"{run.metrics['test']['accuracy']:.3f}" in run._repr_html_()


def test_evaluating_needs_no_folder(run, clinic):
    new = clinic(200, seed=1)
    found = run.model.evaluate(new)
    assert found.workdir is None and found.model is run.model
    assert found.metrics["test"]["accuracy"] == np.mean(run.model.predict(new)["prediction"] == new["grade"])


def test_a_run_resumes_on_the_split_that_it_started_with(run, clinic_file, options, tmp_path, monkeypatch):
    stopped = shutil.copytree(run.workdir, tmp_path / "stopped")
    (stopped / "report.html").unlink()
    cut = splits.assign_folds
    monkeypatch.setattr(splits, "assign_folds", lambda *arguments: cut(*arguments[:3], seed=99))
    assert oj.fit(clinic_file, **options).metrics != run.metrics
    assert oj.fit(clinic_file, workdir=stopped, **options).metrics == run.metrics

    (stopped / "report.html").unlink()
    run.tables["split"][:-1].to_csv(stopped / "split.csv")
    with pytest.raises(oj.InputError, match=r"split\.csv has been changed"):
        oj.fit(clinic_file, workdir=stopped, **options)


def test_a_model_without_held_out_rows_gives_no_grade_intervals(clinic_file, options):
    found = oj.fit(clinic_file, holdout=False, **options)
    assert "coverage" not in found.metrics["test"] and (found.predictions["lower"] == "").all()
