"""Test rows shape nothing that a run fits, and its figures are those of its predictions for them."""

import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

from launch import train

PARTS = np.repeat(["train", "validation", "calibration", "test"], [32, 12, 12, 40])
TESTED = PARTS == "test"


def write_table(folder, scrambled):
    """Scrambled test rows have other grades, weights and tasks, larger values, and a level of their own.

    That level sorts last, so that the other levels keep the codes under which the model stores them.
    """
    random, other = np.random.default_rng(0), TESTED & scrambled
    grades = np.arange(len(PARTS)) % 3
    columns = {
        "dose": np.where(other, 50, 1) * random.normal(grades, 0.7),
        "pulse": np.where(random.random(len(PARTS)) < 0.2, np.nan, random.normal(70 + 90 * other)),
        "smoker": np.where(other, "yes, once", random.choice(["no", "yes"], len(PARTS))),
        "site": np.where(other, "a", random.choice(["a", "b"], len(PARTS))),
        "weight": np.where(other, 100, random.integers(1, 5, len(PARTS))),
        "grade": np.where(other, 2, grades),
    }
    pd.DataFrame(columns | {"part": PARTS}).to_csv(folder / "data.csv", index=False)
    return ["--dataset=table", "--label=grade", "--task=site", "--sample_weight=weight"]


def write_images(folder, scrambled):
    """No training image has the top grade. Scrambled test images are inverted, and have other grades."""
    random, other = np.random.default_rng(0), TESTED & scrambled
    grades = np.arange(len(PARTS)) % np.where(PARTS == "train", 2, 3)
    for row, grade in enumerate(grades):
        pixels = random.integers(0, 60 * (grade + 1), (8, 8), np.uint8)
        Image.fromarray(~pixels if other[row] else pixels).save(folder / f"{row}.png")
    files = [f"{row}.png" for row in range(len(PARTS))]
    manifest = {"path": files, "label": np.where(other, grades % 2, grades), "part": PARTS}
    pd.DataFrame(manifest).to_csv(folder / "data.csv", index=False)
    return ["--dataset=images", "--image_size=8"]


RUNS = {
    "rmtor": (write_table, "--method=rmtor --cv_folds=2 --num_lams=3 --knots=2 --decision=own"),
    "rmtor_3_2": (write_table, "--method=rmtor --cv_folds=2 --num_lams=3 --knots=2 --protocol=3-2"),
    "dmtor": (write_table, "--method=dmtor --epochs=3 --shared_layers=4 --task_layers=2 --recall=0.9"),
    "corf": (write_images, "--method=corf --epochs=2 --augment= --class_weights=balanced --leaf_anchor=0"),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The workdir of one of `RUNS`, which is trained once."""

    def workdir(name, scrambled=False):
        folder = tmp_path_factory.getbasetemp() / f"held-out-{name}-{scrambled}"
        if not folder.exists():
            folder.mkdir()
            write, flags = RUNS[name]
            files = [f"--data={folder / 'data.csv'}", "--split_column=part", f"--workdir={folder / 'run'}"]
            assert train.main([*write(folder, scrambled), *flags.split(), *files]) == 0
        return folder / "run"

    return workdir


def arrays(workdir):
    return safetensors.numpy.load_file(workdir / "model/arrays.safetensors")


def metrics(workdir):
    return json.loads((workdir / "metrics.json").read_bytes())


@pytest.mark.parametrize(
    "name", ["rmtor", *(pytest.param(name, marks=pytest.mark.slow) for name in ("dmtor", "corf"))]
)
def test_scrambled_test_rows_leave_the_model_as_it_was(run, name):
    plain, scrambled = run(name), run(name, scrambled=True)
    assert metrics(plain)["test"]["log_loss"] != metrics(scrambled)["test"]["log_loss"]
    assert metrics(plain)["validation"] == metrics(scrambled)["validation"]
    np.testing.assert_equal(arrays(plain), arrays(scrambled))


@pytest.mark.slow
def test_each_epoch_ends_by_fitting_the_leaves_to_the_training_rows(run):
    leaves = arrays(run("corf"))["fit/forest/leaves"]
    assert leaves[..., 2].max() < 0.01  # one leaf of each tree starts with most of its mass there


@pytest.mark.slow
def test_the_tree_variance_of_a_part_is_the_mean_over_its_rows(run):
    variances = pd.read_csv(run("corf") / "predictions.csv").tree_variance
    assert metrics(run("corf"))["test"]["tree_variance"] == pytest.approx(variances.mean(), rel=1e-3)


@pytest.mark.slow
def test_the_end_grades_are_scored_by_the_likelier_one_and_strictly(run):
    rows = pd.read_csv(run("rmtor") / "predictions.csv")
    rows["weight"] = pd.read_csv(run("rmtor").parent / "data.csv").weight[TESTED].to_numpy()
    ends = rows[rows.label != 1]
    likelier = np.average(np.where(ends.p_2 > ends.p_0, 2, 0) == ends.label, weights=ends.weight)
    strict = np.average(ends.prediction == ends.label, weights=ends.weight)
    assert 0 < strict < likelier
    for figures in (metrics(run("rmtor"))["test_3_2"], metrics(run("rmtor_3_2"))["test"]):
        found = figures["n"], figures["accuracy"], figures["strict_accuracy"]
        assert found == pytest.approx((len(ends), likelier, strict))
        assert list(figures["per_class"]) == ["0", "2"]
