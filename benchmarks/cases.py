"""What `case` and `tiles` reach.

    python benchmarks/cases.py made_up [option=value ...]  accuracy where one image sets the grade
    python benchmarks/cases.py tiles [option=value ...]    the same, where one spot of a large image does
    python benchmarks/cases.py dementia FOLDER             subjects as cases, and the mean of their slices
    python benchmarks/cases.py memory [option=value ...]   peak memory with a slide of 5,000 tiles

FOLDER holds subjects.csv and the unpacked slices. The memory needs Linux.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

import ordinal_jax as oj

SIDE, GRADES = 32, 4
TILE, SLIDE_TILES = 256, (50, 100)
DEMENTIA = {
    "method": "morf",
    "classes": ["none", "very_mild", "mild", "moderate"],
    "group": "subject",
    "pretrained": "timm/resnet18.a1_in1k",
    "blocks": 5,
    "frozen_blocks": "all",
    "fold": "cv",
}


def with_disc(random: np.random.Generator, radius: float, side: int = SIDE) -> np.ndarray:
    centre = random.uniform(radius, side - radius, (2, 1, 1))
    inside = np.hypot(*(np.indices((side, side)) - centre)) < radius
    return (100 + 80 * inside + random.normal(0, 20, inside.shape)).clip(0, 255).astype(np.uint8)


def write_cases(folder: Path, count: int = 300, seed: int = 0) -> Path:
    """A case has 2 to 6 images of a disc. The largest sets the grade, and the others are of lower grades."""
    random, rows = np.random.default_rng(seed), []
    for case in range(count):
        grade = case % GRADES
        grades = random.permutation([grade, *random.integers(max(grade, 1), size=random.integers(1, 6))])
        for number, own in enumerate(grades):
            Image.fromarray(with_disc(random, 3 * own)).save(folder / f"{case}-{number}.png")
            rows.append({"path": f"{case}-{number}.png", "label": grade, "patient_id": f"p{case}"})
    pd.DataFrame(rows).to_csv(folder / "cases.csv", index=False)
    return folder / "cases.csv"


def write_large_images(folder: Path, count: int = 300, seed: int = 0) -> Path:
    """White, with 36 tiles of tissue, of which one holds the disc."""
    random = np.random.default_rng(seed)
    for case in range(count):
        tiles = [with_disc(random, 3 * (case % GRADES) * (number == 0)) for number in random.permutation(36)]
        tissue = np.block([tiles[start : start + 6] for start in range(0, 36, 6)])
        (folder / str(case % GRADES)).mkdir(exist_ok=True)
        Image.fromarray(np.pad(tissue, 2 * SIDE, constant_values=255)).save(
            folder / f"{case % GRADES}/{case}.png"
        )
    return folder


def accuracy(kind: str, folder: Path, seed: str = "0", **options: str) -> None:
    """On the run's test fold, and on 400 new cases."""
    write, how = (
        (write_cases, {"case": "patient_id", "image_size": SIDE})
        if kind == "made_up"
        else (write_large_images, {"tiles": SIDE})
    )
    (folder / "new").mkdir(), (folder / "own").mkdir()
    run = oj.fit(write(folder / "own", seed=int(seed)), **{"method": "morf", "seed": seed, **how, **options})
    new = run.model.predict(write(folder / "new", 400, 1000))
    print(
        f"{kind} {options}: accuracy {run.metrics['test']['accuracy']:.3f} on "
        f"{len(run.predictions)} test cases, "
        f"{np.mean(new['label'] == new['prediction']):.3f} on {len(new)} new ones"
    )


def dementia(folder: Path) -> None:
    """Both sides have the same settings, and are scored on the subjects, each by a fold that never saw it."""
    manifest, classes, scores = folder / "subjects.csv", DEMENTIA["classes"], {}
    subjects, columns = (
        pd.read_csv(manifest, dtype=str).set_index("path")["subject"],
        [f"p_{c}" for c in classes],
    )
    for name, options in {"cases": {"case": "subject"}, "slices": {}}.items():
        found = oj.fit(manifest, **DEMENTIA, **options).predictions
        by = found.groupby(found["id"].astype(str) if options else found["id"].map(subjects))
        labels, below = by["label"].first().map(classes.index), by[columns].mean().cumsum(axis=1).iloc[:, :-1]
        scores[name] = ((below - (labels.to_numpy(int)[:, None] <= np.arange(3))) ** 2).mean(axis=1)
        right = np.mean((below < 0.5).sum(axis=1) == labels)
        print(f"{name}: RPS {scores[name].mean():.4f}, accuracy {right:.3f}, on {len(labels)} subjects")
    gaps = (scores["cases"] - scores["slices"]).to_numpy()
    low, high = np.quantile(np.random.default_rng(0).choice(gaps, (2000, len(gaps))).mean(1), (0.025, 0.975))
    print(f"cases less slices: {gaps.mean():.4f}, 95% confidence interval {low:.4f} to {high:.4f}")


def write_slide(path: Path, rows: int, columns: int, seed: int) -> None:
    """Tissue throughout, in JPEG tiles, which are made one at a time."""
    random = np.random.default_rng(seed)
    coarse = (random.integers(60, 220, (16, 16, 3), np.uint8) for _ in range(rows * columns))
    tiles = (np.asarray(Image.fromarray(one).resize((TILE, TILE))) for one in coarse)
    shape = rows * TILE, columns * TILE, 3
    tifffile.imwrite(path, tiles, shape=shape, dtype="uint8", tile=(TILE, TILE), compression="jpeg")


def memory(folder: Path, **options: str) -> dict[str, float]:
    """Each command runs in a process of its own. The large slide is among the training cases."""
    rows = [{"path": f"{number}.tif", "label": number % 2, "split": "train"} for number in range(52)]
    for number, row in enumerate(rows):
        write_slide(folder / row["path"], *(SLIDE_TILES if number == 0 else (5, 5)), seed=number)
        row["split"] = "train" if number < 40 else "validation" if number < 46 else "test"
    pd.DataFrame(rows).to_csv(folder / "slides.csv", index=False)
    settings = {"method": "morf", "tiles": TILE, "split_column": "split", "epochs": 1, **options}
    commands = {
        "train": [
            f"--workdir={folder}/run",
            f"--data={folder}/slides.csv",
            "--dataset=images",
            *(f"--{k}={v}" for k, v in settings.items()),
        ],
        "predict": [f"--model={folder}/run", f"--input={folder}/0.tif", f"--output={folder}/found.csv"],
    }
    peaks = {}
    for name, flags in commands.items():
        process = subprocess.Popen([sys.executable, "-m", f"launch.{name}", *flags])
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise SystemExit(f"launch.{name} failed.")
        peaks[name] = usage.ru_maxrss * 1024 / 1e9
        print(f"{name} {options}: peak memory {peaks[name]:.2f} GB, {usage.ru_utime:.0f} s of processor time")
    return peaks


if __name__ == "__main__":
    kind, *rest = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        if kind == "dementia":
            dementia(Path(rest[0]))
        elif kind == "memory":
            memory(Path(scratch), **dict(option.split("=") for option in rest))
        else:
            accuracy(kind, Path(scratch), **dict(option.split("=") for option in rest))
