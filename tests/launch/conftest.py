import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from launch import train


@pytest.fixture(scope="session")
def crops_file(tmp_path_factory):
    """Made-up nodules, two to a patient: noisy balls that grow with the grade."""
    random, count = np.random.default_rng(0), 240
    scores = random.choice([1.5, 3.0, 4.5], count)
    distance = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)
    inside = distance < random.normal(2 + 2 * scores, 1)[:, None, None, None]
    path = tmp_path_factory.mktemp("data") / "crops.npz"
    np.savez(
        path,
        volume=(900 * inside - 850 + random.integers(-100, 100, inside.shape)).astype(np.int16),
        malignancy_mean=scores,
        nodule_id=[f"{row:03}" for row in range(count)],
        patient_id=[f"p{row // 2}" for row in range(count)],
    )
    return path


@pytest.fixture(scope="session")
def morf_flags(crops_file):
    return [
        "--method=morf",
        "--dataset=lidc",
        f"--data={crops_file}",
        "--planes=1",
        "--batch_size=16",
        "--epochs=4",
    ]


@pytest.fixture(scope="session")
def morf_run(morf_flags, tmp_path_factory):
    """A finished run, which no test may change."""
    workdir = tmp_path_factory.mktemp("runs") / "morf"
    assert train.main([*morf_flags, f"--workdir={workdir}"]) == 0
    return workdir


@pytest.fixture(scope="session")
def table_flags(tmp_path_factory):
    """A made-up table, two rows to a patient, whose grades a page, a plot or LaTeX could take for markup."""
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("data") / "table.csv"
    frame = pd.DataFrame(random.normal(size=(300, 2)), columns=["_dose", "<i>"])
    grades = np.digitize(3 * frame["_dose"] + random.logistic(size=300), [-1.5, 1.5])
    frame.assign(
        patient=np.arange(300) // 2,
        site=np.resize(["a&b", "$y$"], 300),
        grade=np.array(["<b>", "$x$", "50%"])[grades],
    ).to_csv(path, index=False)
    roles = ["--label=grade", "--classes=<b>,$x$,50%", "--task=site", "--group=patient"]
    return ["--dataset=table", f"--data={path}", *roles]


@pytest.fixture
def command():
    """Starts `python -m launch.<module>` in a process of its own, which ends with the test."""
    started = []

    def start(module, *flags, devices=1, **variables):
        started.append(
            subprocess.Popen(
                [sys.executable, "-m", f"launch.{module}", *flags],
                cwd=Path(__file__).parents[2],
                env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
