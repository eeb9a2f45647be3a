"""One training on readers who disagree in known shares, and all that follows from it."""

import html
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ordinal_jax as oj
from launch import evaluate

pytestmark = pytest.mark.slow

PANELS = np.array([[0, 0, 1], [2, 1, 2]])  # of a dark image, and of a bright one
READERS = ["ann", "<b>bo", "cy, senior"]


def write_manifest(folder, count, seed):
    random, bright = np.random.default_rng(seed), np.arange(count) % 2
    paths = [str(folder / f"{seed}-{row}.png") for row in range(count)]
    for path, level in zip(paths, 150 * bright, strict=True):
        Image.fromarray(random.integers(level, level + 100, (8, 8), np.uint8)).save(path)
    frame = pd.DataFrame(random.permuted(PANELS[bright], axis=1), columns=READERS)
    return frame.assign(path=paths, group=[f"{seed}-{row // 2}" for row in range(count)])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")
    options = {"image_size": 8, "epochs": 20, "batch_size": 16, "keep": "last", "calibration": "none"}
    return oj.fit(write_manifest(folder, 200, 0), "morf", folder / "run", label=READERS, **options)


def test_the_model_learns_the_shares_and_is_scored_against_the_median(run):
    means = run.predictions.groupby("label")[["p_0", "p_1", "p_2"]].mean()
    np.testing.assert_allclose(means.loc[["0", "2"]], np.eye(3)[PANELS].mean(1), atol=0.1)
    figures = json.loads((run.workdir / "metrics.json").read_bytes())["test"]
    assert figures["accuracy"] == pytest.approx(1)
    found = [figures["readers"][side]["agreement"] for side in ("model", "between_readers")]
    assert found == pytest.approx([2 / 3, 1 / 3])


def test_the_report_compares_them_and_keeps_their_names_as_text(run):
    page = (run.workdir / "report.html").read_text()
    assert "&lt;b&gt;bo" in page and "<b>bo" not in page
    assert "gave a reader's grade in 66.7%, and another reader did in 33.3%" in html.unescape(page)
    assert "the median of up to 3 readers" in page


def test_another_panel_evaluates_and_the_same_one_recalibrates(run, tmp_path, capsys):
    new = write_manifest(tmp_path, 40, 1)
    new.set_axis(["x", "y", "z", "path", "group"], axis=1).to_csv(tmp_path / "new.csv", index=False)
    files = [f"--model={run.workdir}", f"--data={tmp_path / 'new.csv'}", f"--workdir={tmp_path / 'out'}"]
    assert evaluate.main([*files, "--label=x,y,z"]) == 0
    assert "the model against a reader (40 rows with two or more): agreement 0.667" in capsys.readouterr().out
    assert oj.load(run.workdir).recalibrate(new).predict(new)["p_1"].mean() < 0.15  # no median is 1
