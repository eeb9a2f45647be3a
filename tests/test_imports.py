import subprocess
import sys

import pytest


def loaded_by(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split())


def test_help_loads_no_jax():
    commands = "train, predict, evaluate, prepare, sweep, export, recalibrate, compare"
    loaded = loaded_by(f"from launch import {commands}\nfor c in ({commands}): c.main(['--help'])")
    assert not {"jax", "pandas"} & loaded


@pytest.mark.parametrize(
    "code",
    [
        "import morf_jax\nfor name in set(morf_jax.__all__) - {'MORF'}: getattr(morf_jax, name)",
        "from mtor_jax import fista, fit_rmtor, l21_prox, threshold_loss",
    ],
)
def test_the_maths_loads_nothing_heavy(code):
    assert not {"pandas", "sklearn", "pydicom", "matplotlib", "tensorflow_datasets"} & loaded_by(code)
