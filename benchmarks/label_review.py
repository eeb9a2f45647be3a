"""How many wrong labels `review.csv` finds: 5% are moved by two grades, and as many first rows are read.

python benchmarks/label_review.py MANIFEST.csv normal,light,moderate,severe,in_situ DRAWS FLAG...

The manifest has `path` and `label`. Each draw moves other labels, and trains five folds with the flags.
A label that is wrong already counts as a false alarm.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from launch import train


def moved(labels: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray:
    """Up or down at random, where the scale allows both."""
    labels = labels.copy()
    for row in random.choice(
        np.flatnonzero((labels >= 2) | (labels < size - 2)), round(len(labels) / 20), False
    ):
        labels[row] = random.choice([new for new in (labels[row] - 2, labels[row] + 2) if 0 <= new < size])
    return labels


def found(manifest: Path, classes: list[str], draw: int, flags: list[str]) -> float:
    rows = pd.read_csv(manifest, dtype=str)
    truth = pd.Index(classes).get_indexer(rows["label"])
    labels = moved(truth, len(classes), np.random.default_rng(draw))
    rows = rows.assign(
        path=[str(manifest.parent / path) for path in rows["path"]], label=np.array(classes)[labels]
    )
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(f"{folder}/moved.csv", index=False)
        files = [f"--data={folder}/moved.csv", f"--workdir={folder}/run", f"--classes={','.join(classes)}"]
        assert train.main([*files, "--fold=cv", *flags]) == 0
        ids = pd.read_csv(f"{folder}/run/review.csv", dtype=str)["id"]
    assert set(ids) <= set(rows["path"])
    wrong = rows["path"][labels != truth]
    first, twice = (wrong.isin(ids[: times * len(wrong)]) for times in (1, 2))
    print(f"Draw {draw}: {first.sum()} of {len(wrong)} in as many rows, and {twice.sum()} in twice as many.")
    return first.mean()


if __name__ == "__main__":
    path, names, draws, *flags = sys.argv[1:]
    shares = [found(Path(path).resolve(), names.split(","), draw, flags) for draw in range(int(draws))]
    print(f"Found {np.mean(shares):.0%} on average, from {min(shares):.0%} to {max(shares):.0%}.")
