import subprocess
import sys

import numpy as np
from PIL import Image

LOAD = """
import sys
from ordinal_jax.runs.catalogue import DATASETS

for name, options in {
    "lidc": {"data": "crops.npz"},
    "images": {"data": "images"},
    "table": {"data": "table.csv", "label": "y"},
}.items():
    DATASETS[name].load().load(DATASETS[name].options(**options))
print(*sys.modules)
"""


def test_plain_files_load_none_of_the_slow_libraries(tmp_path):
    volume = np.zeros((1, 32, 32, 32), np.int16)
    np.savez(tmp_path / "crops.npz", volume=volume, nodule_id=["n"], patient_id=["p"], malignancy_mean=[1])
    for grade in "01":
        (tmp_path / "images" / grade).mkdir(parents=True)
        Image.new("L", (8, 8)).save(tmp_path / "images" / grade / "a.png")
    (tmp_path / "table.csv").write_text("x,y\n1,0\n2,1\n")
    loaded = subprocess.check_output([sys.executable, "-c", LOAD], cwd=tmp_path, text=True).split()
    slow = {"joblib", "nibabel", "openpyxl", "pydicom", "scipy", "sklearn", "tensorflow_datasets"}
    assert "morf_jax.datasets.lidc.crops" in loaded and not slow & set(loaded)
