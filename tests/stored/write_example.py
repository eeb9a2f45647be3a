"""Writes the example of today's formats, from made-up data. Run it once for each new format version.

PYTHONPATH=. python tests/stored/write_example.py tests/stored/v3.tar.xz
"""

import contextlib
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import probes

import ordinal_jax as oj
from launch import predict, prepare, sweep, train
from mtor_jax.options import METHODS
from ordinal_jax.runs.storage import load_model, save_model
from tests.morf_jax.backbones import tiny

TABLE = ["--dataset=table", "--data=table.csv", "--label=grade", "--task=age", "--task_bins=50"]
IMAGES = ["--dataset=images", "--data=images", "--image_size=8", "--epochs=3", "--batch_size=8"]
LIDC = ["--dataset=lidc", "--data=crops.npz", "--planes=3", "--epochs=3", "--batch_size=8"]
JOINED = ["--dataset=volumes", "--data=volumes.csv", "--label=one,two", "--features=age", "--task=site"]
FROZEN = ["--pretrained=weights/model.safetensors", "--frozen_blocks=all"]
NARROW = {"dmtor": ["--shared_layers=8", "--task_layers=4"], "dstor": ["--hidden_layers=8"]}
MODELS = {
    "morf": (LIDC, "crops.npz"),
    "coral": (IMAGES, "images"),
    "corf": ([*JOINED, "--epochs=3", "--batch_size=8"], "volumes.csv"),
    "blend": (["--method=morf", *IMAGES, "--probe=weights/model.safetensors", "--fine_tunings=0"], "images"),
    "tiles": (["--method=ce", *IMAGES, *FROZEN, "--tiles=8", "--refer=0.2"], "images"),
    "formula": (["--method=polr", *TABLE[:2], "--formula=grade ~ site * dose + rcs(age, 3)"], "table.csv"),
    "ensemble": (["--method=nnrank", "--hidden_layers=8", "--fold=cv", *TABLE], "table.csv"),
    **{method: (TABLE + NARROW.get(method, []), "table.csv") for method in METHODS},
}


def write_data():
    random = np.random.default_rng(0)
    table = probes.write_table_and_images(random, images=30)
    grades = table["grade"].to_numpy()
    tiny.write(Path("weights"), "convnext")
    Path("volumes").mkdir()
    paths = [f"volumes/{number}.npy" for number in range(60)]
    for path, grade in zip(paths, grades, strict=True):
        np.save(path, random.integers(0, 80 * (grade + 1), (6, 6, 6), np.uint8))
    readers = {"one": grades, "two": np.maximum(grades, random.integers(0, 2, 60))}
    sites = np.repeat(["north", "south"], 30)
    pd.DataFrame({"path": paths, **readers, "age": table.age, "site": sites}).to_csv(
        "volumes.csv", index=False
    )
    radius = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0)
    volume = np.where(radius < 3 + 3 * grades[:30, None, None, None], 40, -850).astype(np.int16)
    names = {"nodule_id": [f"n{row}" for row in range(30)], "patient_id": [f"p{row}" for row in range(30)]}
    np.savez("balls.npz", volume=volume, malignancy_mean=1 + 2 * grades[:30], **names)
    assert prepare.main(["--dataset=lidc", "--data=balls.npz", "--output=crops.npz"]) == 0
    Path("balls.npz").unlink()


def coarsen(folder):
    """Zeroes the smaller half of each kernel and rounds the rest, so that the archive stays small."""
    model = load_model(folder)
    for name, layer in model.arrays["fit"]["params"].items():
        if name.startswith("conv"):
            size = np.abs(layer["kernel"]).mean()
            layer["kernel"] = 1.5 * size * np.sign(layer["kernel"]) * (np.abs(layer["kernel"]) > size)
    save_model(folder, model)


def write_models():
    for method, (flags, data) in MODELS.items():
        with tempfile.TemporaryDirectory(dir=".") as workdir:
            assert train.main([f"--method={method}", *flags, f"--workdir={workdir}"]) == 0
            oj.load(workdir).save(folder := Path("models", method), with_patient_rows=True)
        if method in ("morf", "coral", "corf"):
            coarsen(folder)
        assert predict.main([f"--model={folder}", f"--input={data}", f"--output={folder}.csv"]) == 0
    return {method: data for method, (_, data) in MODELS.items()}


def write_runs():
    """A run that stopped after its second epoch, what it would have predicted, and half of a sweep."""
    flags = ["--method=dmtor", *MODELS["dmtor"][0], "--epochs=4"]
    assert train.main([*flags, "--workdir=finished"]) == 0
    with probes.stopping_after_two_epochs():
        assert train.main([*flags, "--workdir=stopped"]) == 130
    of_sweep = ["--methods=rmtor", *TABLE, "--lam=0.05"]
    assert sweep.main([*of_sweep, "--folds=0", "--workdir=sweep"]) == 0
    return {"train": flags, "sweep": of_sweep}


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x:xz") as archive, tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            write_data()
            Path("contents.json").write_text(json.dumps({"models": write_models(), **write_runs()}))
            shutil.rmtree("weights")
            probes.make_paths_relative()
        archive.add(scratch, ".", filter=lambda member: member.replace(uname="", gname="", deep=False))
