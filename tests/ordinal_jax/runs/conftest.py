import numpy as np
import pandas as pd
import pytest

import ordinal_jax as oj


@pytest.fixture(scope="session")
def clinic():
    """Makes a table with two rows to a patient. `shift` makes the patients sicker than their columns say."""

    def make(rows, seed=0, shift=0.0):
        random = np.random.default_rng(seed)
        dose, noise = random.normal(size=(2, rows)).round(6)
        grades = np.digitize(2 * dose + shift + random.logistic(size=rows), [-1, 2])
        return pd.DataFrame(
            {
                "visit": [f"{seed}{row:05}" for row in range(rows)],
                "patient": [f"p{seed}-{row // 2}" for row in range(rows)],
                "dose": dose,
                "noise": noise,
                "grade": np.array(["None", "=mild", "severe"])[grades],
            }
        )

    return make


@pytest.fixture(scope="session")
def options():
    roles = {"label": "grade", "id": "visit", "group": "patient"}
    return roles | {"classes": ["None", "=mild", "severe"], "lam": 0.001}


@pytest.fixture(scope="session")
def clinic_file(clinic, tmp_path_factory):
    path = tmp_path_factory.mktemp("clinic") / "clinic.csv"
    clinic(600).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def run(clinic_file, options, tmp_path_factory):
    """A finished run, which no test may change."""
    return oj.fit(clinic_file, workdir=tmp_path_factory.mktemp("run"), **options)
