"""What each release left on its users' disks still works: runs, checkpoints, pickles and scripts."""

import json
import pickle
import re
import runpy
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone

import ordinal_jax as oj
from ordinal_jax.runs import run_folder, settings, starting
from tests.stored import probes

ARCHIVES = sorted(Path(__file__).parent.glob("release-*.tar.xz"))
ESTIMATORS = ["rmtor", "rmtor_shared", "rmtorcv", "dmtor", "dmtor_tasks"]
before_format_3 = pytest.mark.parametrize("unpacked", ARCHIVES[:2], indirect=True)


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def unpacked(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def contents(unpacked, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(unpacked, tmp_path / "copy"))
    return json.loads(Path("contents.json").read_bytes())


def train_again(run):
    status, printed = probes.run("train", *run["flags"], f"--workdir={run['workdir']}")
    assert status == 0, printed
    return printed


@pytest.mark.parametrize("name", [*slow("morf", "coral"), "dmtor"])
def test_a_stopped_run_goes_on_to_the_same_result(contents, name):
    workdir = Path(contents["stopped"][name]["workdir"])
    seconds = pd.read_csv(workdir / "history.csv").train_seconds.tolist()
    train_again(contents["stopped"][name])
    assert pd.read_csv(workdir / "history.csv").train_seconds[:2].tolist() == seconds  # not trained again
    for file in ("history.csv", "predictions.csv"):
        expected = pd.read_csv(f"resumed/{name}/{file}")
        expected = expected.drop(columns=["train_seconds", "expected_class"], errors="ignore")
        pd.testing.assert_frame_equal(pd.read_csv(workdir / file)[expected.columns], expected, atol=2e-4)


@pytest.mark.parametrize("name", ["rmtor", "rmtor_paper", "dmtor", "ce", "morf", "corf_paper"])
def test_a_command_finds_its_finished_run(contents, name):
    files = [Path(contents["finished"][name]["workdir"], file) for file in ("predictions.csv", "report.html")]
    before = [path.read_bytes() for path in files]
    assert "already finished" in train_again(contents["finished"][name])
    assert [path.read_bytes() for path in files] == before


def test_every_option_has_a_value_in_an_old_run(contents):
    """Or a flag that its release lacked would be accepted, and change nothing."""
    for run in [*contents["finished"].values(), *contents["stopped"].values()]:
        stored = run_folder.stored_settings(Path(run["workdir"]), ())
        assert set(settings.resolve({}, stored=stored).as_json()) & settings.NAMES <= set(stored)


@before_format_3
def test_a_stopped_run_whose_files_read_differently_is_refused_and_left_whole(contents):
    workdir = Path(contents["stopped"]["dmtor"]["workdir"])
    before = {path: path.read_bytes() for path in workdir.iterdir()}
    pd.read_csv("table.csv").eval("dose = 2 * dose").to_csv("table.csv", index=False)
    status, printed = probes.run("train", f"--workdir={workdir}")
    assert status == 2 and "reads differently" in printed
    assert {path: path.read_bytes() for path in workdir.iterdir()} == before


@before_format_3
def test_a_finished_run_that_parted_look_alikes_opens_with_a_warning(contents, monkeypatch):
    workdir = Path(contents["finished"]["ce"]["workdir"])
    assert "stored_split_leaks" not in [note.kind for note in oj.fit(workdir=workdir).notes]
    load = starting.load_dataset
    pairs = (np.arange(60) // 2).astype(str).astype(object)
    monkeypatch.setattr(starting, "load_dataset", lambda *given: replace(load(*given), groups=pairs))
    with pytest.warns(oj.ResultWarning, match="on both sides of the split"):
        assert oj.fit(workdir=workdir).metrics["test"]["n"] == 12


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text(path.read_text()[:-60])])
def test_a_finished_run_opens_whatever_became_of_its_data(contents, change):
    run = contents["finished"]["rmtor"]
    change(Path("table.csv"))
    with pytest.warns(oj.ResultWarning, match="stored figures"):
        opened = oj.fit(workdir=run["workdir"])
    assert len(opened.predictions) == opened.metrics["test"]["n"] == 12 and opened.model.method == "rmtor"
    assert probes.run("train", *run["flags"], f"--workdir={run['workdir']}")[0] == 2


@before_format_3
def test_an_old_report_is_not_passed_on(contents):
    run = oj.fit(workdir=contents["finished"]["rmtor"]["workdir"])
    with pytest.raises(oj.InputError, match="may show patients"):
        run.write_report("to_send.html")


@before_format_3
def test_a_finished_run_gets_subgroups_and_keeps_its_report(contents):
    run = contents["finished"]["rmtor"]
    workdir, report = Path(run["workdir"]), Path(run["workdir"], "report.html").read_bytes()
    train_again(run | {"flags": [*run["flags"], "--by=age"]})
    subgroups, rows = (pd.read_csv(workdir / f"{name}.csv") for name in ("subgroups", "predictions"))
    assert (subgroups["n"] * subgroups["accuracy"]).sum() == pytest.approx(
        rows.eval("label == prediction").sum()
    )
    assert (workdir / "report.html").read_bytes() == report


def test_each_method_and_dataset_takes_the_flags_that_it_took(contents):
    today = probes.help_entries("train")
    for flags in contents["commands"]:
        kept = [flag for flag in flags if re.sub("^--(no)?|=.*", "", flag) in today]  # see test_interface.py
        status, printed = probes.run("train", *kept, "--data=absent.npz")
        assert status == 2 and "absent.npz" in printed, (printed, flags)  # it got as far as the data


def load_estimator(contents, name):
    record = contents["estimators"][name]
    X = pd.DataFrame(record["X"], columns=record["columns"]) if record["columns"] else np.array(record["X"])
    return pickle.loads(Path(f"estimators/{name}.pickle").read_bytes()), X, record


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator_answers_as_it_did(contents, name):
    estimator, X, record = load_estimator(contents, name)
    assert all(hasattr(estimator, attribute) for attribute in set(record["attributes"]) - {"sorted_classes"})
    assert repr(clone(estimator)) == repr(estimator)  # both read every parameter, also one added since
    for copy in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert copy.predict(X, record["task"]).tolist() == record["answers"]["predict"]
        for method in ("predict_proba", "decision_function"):
            found = getattr(copy, method)(X, record["task"])
            np.testing.assert_allclose(found, record["answers"][method], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("unpacked", ARCHIVES[1:], indirect=True)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator_fits_again_as_it_did(contents, name):
    estimator, X, record = load_estimator(contents, name)
    columns = estimator.classes_  # a new fit sorts them
    found = estimator.fit(X, record["y"], record["task"]).predict_proba(X, record["task"])
    found = found[:, pd.Index(estimator.classes_).get_indexer(columns)]
    np.testing.assert_allclose(found, record["answers"]["predict_proba"], atol=2e-3)


@pytest.mark.parametrize("unpacked", ARCHIVES[1:], indirect=True)
def test_a_pickled_model_answers_as_it_did(contents):
    model, estimator = (
        pickle.loads(Path(f"pickles/{name}.pickle").read_bytes()) for name in ("model", "images")
    )
    found = model.predict("table.csv").filter(regex="^p_")
    np.testing.assert_allclose(found, contents["pickles"]["model"], atol=1e-5)
    images = np.stack([Image.open(file) for file in sorted(Path("images").glob("*/*.png"))])
    np.testing.assert_allclose(estimator.predict_proba(images), contents["pickles"]["images"], atol=1e-4)


@pytest.mark.parametrize("unpacked", ARCHIVES[:1], indirect=True)
@pytest.mark.parametrize("name", ["small", *slow("resnet18", "resnet34", "vgg16")])
def test_a_backbone_keeps_its_arrays_and_its_outputs(contents, name):
    record = contents["backbones"][name]
    assert probes.backbone_arrays(name, record["shape"]) == record["arrays"]
    found, expected = probes.backbone_outputs(name, record["shape"], record["arrays"]), record["outputs"]
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.slow
@pytest.mark.parametrize("unpacked", ARCHIVES[1:], indirect=True)
@pytest.mark.parametrize(
    "name", ["linen_under_our_step", "nnx_with_our_parts", "dmtor_in_jax", "rmtor_in_jax"]
)
def test_an_example_script_still_learns(unpacked, name):
    names = runpy.run_path(str(unpacked / "examples" / f"{name}.py"))
    assert names["maes"][2] < 0.5 if name == "rmtor_in_jax" else names["accuracy"] > 0.9
