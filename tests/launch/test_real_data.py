"""What the commands reach on public data."""

import pandas as pd
import pytest

from launch import sweep

pytestmark = pytest.mark.slow


def summary(workdir, *flags):
    assert sweep.main([*flags, f"--workdir={workdir}"]) == 0
    return pd.read_csv(workdir / "summary.csv").iloc[0]


@pytest.mark.parametrize("method", ["morf", "corf_gfs", "ce", "udm", "corn"])
def test_each_kind_of_image_method_beats_the_commonest_class_in_six_epochs(method, shared_data, tmp_path):
    data = ["--dataset=lidc", f"--data={shared_data / 'lidc/crops.npz'}"]
    found = summary(tmp_path, *data, f"--methods={method}", "--folds=0", "--epochs=6")
    labels = pd.read_csv(tmp_path / f"{method}-fold0/predictions.csv")["label"]
    assert found["accuracy_mean"] > labels.value_counts(normalize=True).max() + 0.03


def test_intervals_cover_nhanes_and_are_narrow(shared_data, tmp_path):
    data = ["--dataset=nhanes", f"--data={shared_data / 'tables/nhanes_2009_2018.csv.gz'}"]
    found = summary(tmp_path, *data, "--methods=rmtor", "--lam=0.001")
    assert found["n_folds"] == 5 and found["coverage_mean"] >= 0.88 and found["width_mean"] < 2.2
