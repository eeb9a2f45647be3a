import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import ordinal_jax as oj
from ordinal_jax.runs import cross_validation, fitting, settings, splitting, storage
from ordinal_jax.runs.starting import load_dataset


@pytest.fixture(scope="module")
def pooled(clinic_file, options, tmp_path_factory):
    return oj.fit(clinic_file, workdir=tmp_path_factory.mktemp("cv"), fold="cv", **options)


def probabilities(frame):
    return frame.filter(regex="^p_").to_numpy()


def test_each_row_is_tested_once_by_a_model_that_never_saw_it(pooled, clinic_file, run):
    split = pooled.tables["split"]
    assert pooled.predictions["id"].tolist() == split["id"].tolist() and pooled.metrics["test"]["n"] == 600
    assert split["id"][split["fold"] == 0].tolist() == run.predictions["id"].tolist()
    assert pooled.metrics["test"]["accuracy"] == np.mean(pooled.predictions.eval("label == prediction"))
    for fold in (0, 4):
        seen = oj.load(pooled.workdir / f"folds/{fold}").evaluate(clinic_file).tables["seen_in_training"]
        assert seen["id"].tolist() == split["id"][split["fold"] != fold].tolist()
    assert (
        set(pooled.tables["coefficients"]["fold"]) == set(pooled.tables["fold_scores"]["fold"]) == {*range(5)}
    )
    dose = pooled.tables["coefficients"].query("feature == 'dose' and fold == 4")["coefficient"].item()
    assert f"{dose:.3f}" in (pooled.workdir / "report.html").read_text().partition("features in each fold")[2]


def test_the_model_is_the_calibrated_mean_of_its_members(pooled, clinic):
    new = clinic(100, seed=1)
    mean = np.mean([probabilities(oj.load(pooled.workdir / f"folds/{k}").predict(new)) for k in range(5)], 0)
    fitted = storage.load_model(pooled.workdir / "model").arrays["uncertainty"]["calibration"]
    expected = softmax(fitted["slope"] * np.log(mean) + fitted["biases"], axis=1)
    model = oj.load(pooled.workdir)
    np.testing.assert_allclose(probabilities(model.predict(new)), expected, atol=1e-5)
    inputs = {"columns": np.zeros((7, 2), np.float32), "task": np.zeros(7, np.int32)}
    assert model.export().call(inputs)["upper"].shape == (7,)


def test_the_ensembles_grade_intervals_cover_new_rows(pooled, clinic):
    assert pooled.model.evaluate(clinic(4000, seed=2)).metrics["test"]["coverage"] == pytest.approx(
        0.9, abs=0.03
    )


def test_a_rows_label_does_not_calibrate_its_own_prediction(pooled, clinic_file, options):
    chosen = settings.resolve({"method": "rmtor", "data": clinic_file, "fold": "cv", **options})
    dataset, splits = splitting.cut(load_dataset(chosen), chosen)
    tested = splits[2].test
    dataset.labels[tested] = 2 - dataset.labels[tested]  # the members are read from the folder, unchanged
    found = cross_validation.cross_validate(chosen, dataset, splits, pooled.workdir).predictions.frame()
    found, before = (frame.drop(columns="label") for frame in (found, pooled.predictions))
    pd.testing.assert_frame_equal(found.iloc[tested], before.iloc[tested])
    assert np.abs(probabilities(found) - probabilities(before)).max() > 0.05


@pytest.mark.parametrize(("keep", "validated"), [("best", 48), ("last", 0)])
def test_rows_are_held_out_only_to_choose_an_epoch(clinic_file, options, keep, validated):
    given = {name: value for name, value in options.items() if name != "lam"}
    chosen = settings.resolve({"method": "dmtor", "data": clinic_file, "fold": "cv", "keep": keep, **given})
    dataset, splits = splitting.cut(load_dataset(chosen), chosen)
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(600)) and not len(split.calibration)
        assert len(split.validation) == pytest.approx(validated, rel=0.1)
        assert sum(len(set(dataset.groups[rows])) for rows in split) == 300


def test_a_stopped_run_trains_only_the_folds_that_are_left(
    pooled, clinic_file, options, tmp_path, monkeypatch
):
    stopped = shutil.copytree(pooled.workdir, tmp_path / "stopped")
    for name in ("model", "folds/4"):
        shutil.rmtree(stopped / name)
    (stopped / "report.html").unlink()
    with pytest.raises(oj.InputError, match="other settings"):
        oj.fit(clinic_file, workdir=stopped, fold="cv", **options | {"lam": 0.1})
    fits, fit = [], fitting.fit_method
    monkeypatch.setattr(fitting, "fit_method", lambda *arguments: fits.append(1) or fit(*arguments))
    again = oj.fit(clinic_file, workdir=stopped, fold="cv", **options)
    assert (len(fits), again.metrics, again.notes) == (1, pooled.metrics, pooled.notes)
    for name in ("predictions.csv", "split.csv", "model/arrays.safetensors"):
        assert (stopped / name).read_bytes() == (pooled.workdir / name).read_bytes()
