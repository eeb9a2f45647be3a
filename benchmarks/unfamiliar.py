"""How often a model warns of its own kind of image, and of others.

python benchmarks/unfamiliar.py RUN FOLDER [FOLDER ...]

RUN is a finished run on images. Its own test rows give the false alarms. Up to 200 images of each FOLDER
stand for another kind, and so do noise and black images.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import ordinal_jax as oj


def show(name: str, rows: pd.DataFrame) -> None:
    flagged = rows.warning.fillna("").str.contains("unlike the training data")
    print(f"{name}: {flagged.sum()} of {len(flagged)}")


def main(run: str, *folders: str) -> None:
    model, random = oj.load(run), np.random.default_rng(0)
    show("its own test rows", pd.read_csv(Path(run) / "predictions.csv", dtype=str))
    for folder in folders:
        files = sorted(str(file) for file in Path(folder).glob("*/*.*") if "_mask" not in file.name)
        show(folder, model.predict(random.permutation(files)[:200].tolist()))
    show("noise", model.predict(random.integers(0, 256, (20, 128, 128), np.uint8)))
    show("black", model.predict(np.zeros((1, 128, 128), np.uint8)))


if __name__ == "__main__":
    main(*sys.argv[1:])
