"""Someone gets only a model, an export and a report, and looks for the patients in them."""

import base64
import hashlib
import json
import re
import tarfile
from pathlib import Path

import jax
import numpy as np
import onnx
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

import ordinal_jax as oj
from launch import sweep

EXTREME = 7654.321
SECRETS = ["Zanzibar", "Timbuktu", "Ouagadougou", "cohort", "PAT-", "VISIT-"]
"""A level, a site and a subgroup that one patient has, the file's name, and the start of every id."""
ROLES = {
    "label": "grade",
    "id": "visit",
    "group": "patient",
    "task": "site",
    "drop": "ward",
    "split_column": "part",
}


def cohort(patients=150):
    """Two visits to a patient, but six of the first, who alone has the rare values. One row has no grade."""
    random, owners = np.random.default_rng(0), np.r_[[0] * 4, np.arange(2 * patients) // 2]
    dose, count = random.normal(50, 10, len(owners)).round(3), len(owners)
    return pd.DataFrame(
        {
            "visit": [f"VISIT-{row:04}" for row in range(count)],
            "patient": [f"PAT-{owner:04}" for owner in owners],
            "dose": dose,
            "ferritin": np.r_[EXTREME, random.normal(30, 5, count - 1).round(3)],
            "born": np.where(owners == 0, "Zanzibar", random.choice(["here", "abroad"], count)),
            "site": np.where(owners == 0, "Timbuktu", np.where(owners % 2, "north", "south")),
            "ward": np.where(owners == 0, "Ouagadougou", np.where(owners % 3, "east", "west")),
            "part": np.array(["train", "train", "validation", "calibration", "test"])[owners % 5],
            "grade": np.r_[np.digitize(dose + random.normal(0, 5, count), [45, 55])[:-1], np.nan],
        }
    )


def pass_on(model, folder, *reports):
    """The files that a colleague gets."""
    model.save(folder / "saved")
    for export in (exports := [folder / "model.jax", folder / "model.onnx"]):
        model.export(export)
    return [*(folder / "saved").iterdir(), *exports, *reports]


def readable(path):
    """A file as text, with the tables and plots that a page offers to save, and an export's program."""
    text = path.read_bytes().decode(errors="ignore")
    if path.suffix == ".jax":
        return text + jax.export.deserialize(bytearray(path.read_bytes())).mlir_module()
    pieces = re.split(r"base64,([\w+/=]+)", text)
    pieces[1::2] = [base64.b64decode(piece).decode(errors="ignore") for piece in pieces[1::2]]
    return " ".join(pieces)


def numbers_in(path):
    if path.suffix == ".safetensors":
        return np.concatenate([array.ravel() for array in safetensors.numpy.load_file(path).values()])
    if path.suffix == ".onnx":
        arrays = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
        written = re.findall(r"\d+\.\d+", readable(path))
        return np.concatenate(
            [np.array(written, float), *(one.ravel() for one in arrays if one.dtype.kind == "f")]
        )
    text = re.sub(r"<svg(?:[^>]*>)|<(?:path|use|rect|g|text)\b[^>]*>", "", readable(path))
    return np.array(re.findall(r"\d+\.\d+(?:e[+-]\d+)?", text, re.IGNORECASE), float)


def assert_no_patient(files, names, folder, values=()):
    hashes = [hashlib.sha256(one.encode()).digest()[:8] for name in names for one in (name, name.lower())]
    for path in files:
        text, content = readable(path), path.read_bytes()
        assert [secret for secret in [*SECRETS, str(folder)] if secret in text] == [], path
        assert not any(one in content for one in hashes), path
        assert not re.search("<img|<image|image/png", text), path
        for value in values:
            assert not np.isclose(numbers_in(path), value, rtol=1e-6, atol=0).any(), (path, value)


def extremes(frame):
    return [*frame[["dose", "ferritin"]].max(), *frame[["dose", "ferritin"]].min()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    cohort().to_csv(folder / "cohort.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return oj.fit(folder / "cohort.csv", workdir=folder / "run", lam=0.001, by="ward", **ROLES)


def test_a_table_run_shows_its_patients_only_on_its_private_page(run, folder, tmp_path):
    run.write_report(tmp_path / "copy.html")
    files = pass_on(run.model, tmp_path, tmp_path / "copy.html", *(run.workdir / "model").iterdir())
    assert_no_patient(files, cohort()["patient"], folder, extremes(cohort()))
    cases = (run.workdir / "cases.html").read_text(encoding="utf-8")
    assert "This page is private" in cases and cohort()["visit"].iloc[-1] in cases
    assert "Ouagadougou" in run.tables["characteristics"]["level"].tolist()


def test_odds_ratios_and_folds_show_no_patient(folder, tmp_path):
    roles = ROLES | {"drop": ["ward", "part"], "split_column": None, "task": ()}  # polr keeps what is named
    run = oj.fit(folder / "cohort.csv", method="polr", fold="cv", knots=3, by="ward", **roles)
    run.write_report(tmp_path / "report.html")
    files = pass_on(run.model, tmp_path, tmp_path / "report.html")
    assert_no_patient(files, cohort()["patient"], folder, extremes(cohort()))


def test_a_mean_that_one_patient_accounts_for_is_not_stored(run):
    stored = json.loads((run.workdir / "model/model.json").read_bytes())["training"]["characteristics"]
    means = {one["name"]: one.get("mean") for one in stored}
    assert means["ferritin"] is None and means["dose"] == pytest.approx(50, abs=2)


def test_only_the_runs_folder_knows_who_was_in_the_study(run, folder, tmp_path):
    own = oj.load(run.workdir).evaluate(folder / "cohort.csv", tmp_path / "own", by="ward")
    split = run.tables["split"]
    assert set(own.tables["seen_in_training"]["id"]) == set(split["id"][split["part"] != "test"])
    assert "VISIT-0000" in (own.workdir / "cases.html").read_text(encoding="utf-8")
    assert_no_patient([own.workdir / "report.html"], [], folder, extremes(cohort()))

    shared = oj.load(run.workdir / "model").evaluate(folder / "cohort.csv")
    assert "seen_in_training" not in shared.tables
    assert {"overlap_unchecked"} == {note.kind for note in shared.notes} - {note.kind for note in own.notes}


def test_the_scores_of_fewer_than_five_patients_stay_out_of_the_report(run, tmp_path):
    run.model.evaluate(cohort()[10:16:2]).write_report(tmp_path / "report.html")
    page = readable(tmp_path / "report.html")
    assert "Fewer than five patients were scored" in page and "accuracy" not in page and "dose" in page
    assert "grade: 0</td><td" in page and not re.search(r"\d \((33.3|66.7|100.0)%\)", page)


def test_a_model_does_not_grow_with_its_rows(run):
    def size(model):
        return len(model.__reduce__()[1][1]), len(
            re.findall(r"[\d.e-]+,", json.dumps(model.__reduce__()[1][0]))
        )

    arrays, numbers = size(run.model)
    more_arrays, more_numbers = size(oj.fit(cohort(1500), lam=0.001, **ROLES).model)
    assert more_arrays < arrays + 400 and more_numbers < numbers + 20


def test_a_sweep_names_neither_its_files_nor_why_a_run_failed(folder, tmp_path):
    (tmp_path / "cohort2.csv").write_bytes((folder / "cohort.csv").read_bytes())
    flags = [f"--{name}={value}" for name, value in ROLES.items()]
    flags += ["--methods=rmtor", "--dataset=table", "--folds=0", f"--workdir={tmp_path / 'sweep'}"]
    flags += [f"--grid=data={folder / 'cohort.csv'},{tmp_path / 'cohort2.csv'}", "--lam=0.001"]
    assert sweep.main(flags) == 0
    assert_no_patient([tmp_path / "sweep/report.html"], [], folder)
    assert "rmtor data=file2" in readable(tmp_path / "sweep/report.html")
    assert "cohort2.csv" in readable(tmp_path / "sweep/cases.html")


def test_an_image_run_shows_its_images_only_on_its_private_page(tmp_path):
    frame, random = cohort(40)[["visit", "patient", "born", "grade"]][:-1], np.random.default_rng(0)
    frame = frame.rename(columns={"visit": "path"}).assign(path=frame["visit"] + ".png")
    for name in frame["path"]:
        Image.fromarray(random.integers(0, 255, (8, 8), np.uint8)).save(tmp_path / name)
    frame.to_csv(tmp_path / "cohort.csv", index=False)
    options = {"label": "grade", "group": "patient", "by": "born", "image_size": 8, "batch_size": 16}
    options |= {"augment": ()}
    run = oj.fit(tmp_path / "cohort.csv", method="ce", workdir=tmp_path / "run", epochs=1, **options)
    files = pass_on(run.model, tmp_path, run.workdir / "report.html")
    assert_no_patient(files, frame["patient"], tmp_path)
    assert not [
        name
        for name, array in safetensors.numpy.load_file(tmp_path / "saved/arrays.safetensors").items()
        if not name.startswith("fit/") and array.size > 20
    ]
    cases, report = readable(run.workdir / "cases.html"), readable(run.workdir / "report.html")
    assert "<img" in cases and "VISIT-" in cases
    assert (
        "The optimiser was Adam, with an L2 penalty of 0.0001 and a learning rate that rose to 0.002"
        in report
    )
    assert "from 40 patients. Rows were grouped by the column &#39;patient&#39;" in report


@pytest.mark.parametrize("method", ["rmtor", "polr"])
def test_an_old_model_is_clean_once_it_is_saved_again(method, folder, tmp_path):
    """The archive has models of format 2, fitted on `cohort()` with `ROLES`."""
    with tarfile.open(Path(__file__).parent / "report" / "format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with pytest.raises(AssertionError):
        assert_no_patient((tmp_path / method).iterdir(), cohort()["patient"], folder)
    model = oj.load(tmp_path / method)
    model.evaluate(cohort()[6:]).write_report(tmp_path / "report.html")
    files = pass_on(model, tmp_path, tmp_path / "report.html")
    assert_no_patient(files, cohort()["patient"], folder, extremes(cohort()))
