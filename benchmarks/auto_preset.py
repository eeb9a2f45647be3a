"""`--preset=auto` beside an earlier release and a timm script, with the same minutes and the same folds.

python benchmarks/auto_preset.py --data=FOLDER --release=CHECKOUT --workdir=runs/auto

FOLDER holds herlev/manifest.csv, busi/Dataset_BUSI_with_GT, knee/train and knee/val, and
dementia/slices.tar.xz with dementia/subjects.csv. The knees' val/ is only ever scored. It needs PyTorch and
timm, the weights in the hub's cache, and a quiet machine; `--list` says for how long.

Each fit is a process with an empty cache, and adds a line to fits.csv. The same command goes on where it
stopped. `--sets`, `--sides`, `--minutes` and `--folds` take a part, and `--scale=0.1` shortens every fit.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

HERE = Path(__file__).resolve().parent
SIDES = ("morf", "release", "script", "ce")
PLAN = (
    ("herlev", 1, ("morf",)),
    ("busi", 1, ("morf",)),
    ("herlev", 5, SIDES),
    ("busi", 5, SIDES),
    ("knees", 30, SIDES),
    ("dementia", 1, ("morf",)),
    ("dementia_random", 1, ("morf",)),
    ("herlev", 1, ("ce", "script")),
    ("busi", 1, ("ce", "script")),
)
"""Each set, the minutes of one fit, and the sides. The release runs `morf`."""
GRADES = {
    "herlev": ("normal", "light", "moderate", "severe", "in_situ"),
    "busi": ("normal", "benign", "malignant"),
    "dementia": ("none", "very_mild", "mild", "moderate"),
}


class Job(NamedTuple):
    data: str
    minutes: float
    side: str
    fold: int

    @property
    def name(self) -> str:
        return f"{self.data}-{self.minutes:g}-{self.side}-{self.fold}"


def jobs(given: argparse.Namespace) -> Iterator[Job]:
    """The sides take turns within a fold, so that a change of the machine's pace meets them all."""
    for data, minutes, sides in PLAN:
        for fold in range(1 if data == "knees" else 5):
            for side in sides:
                asked = (given.sets, data), (given.sides, side), (given.minutes, minutes), (given.folds, fold)
                if all(not wanted or str(value) in wanted.split(",") for wanted, value in asked):
                    yield Job(data, minutes * given.scale, side, fold)


def manifest(job: Job, data: Path, workdir: Path) -> Path:
    """With the columns path, label (a number), group and part. The folds are those of `--fold=cv`."""
    paths = [workdir / f"{job.data}-{fold}.csv" for fold in range(5)]
    if paths[job.fold].exists():
        return paths[job.fold]
    if job.data == "knees":  # a file's name starts with the patient's seven digits
        rows = [
            (file, file.parent.name, file.name[:7], part)
            for name, part in (("train", "train"), ("val", "test"))
            for file in sorted((data / "knee" / name).glob("*/*.*"))
        ]
        pd.DataFrame(rows, columns=["path", "label", "group", "part"]).to_csv(paths[0], index=False)
        return paths[0]
    from ordinal_jax.runs import settings, splitting, starting

    name, _, random = job.data.partition("_")
    source = {"herlev": data / "herlev/manifest.csv", "busi": data / "busi/Dataset_BUSI_with_GT"}.get(name)
    source = source or dementia(data / "dementia", workdir / "dementia")
    options = {"method": "ce", "data": source, "classes": GRADES[name], "split": random or "grouped"}
    chosen = settings.resolve(options | {"fold": "cv"})
    dataset, splits = splitting.cut(starting.load_dataset(chosen), chosen)
    files = [(source if source.is_dir() else source.parent) / one for one in dataset.ids]
    groups = np.arange(len(dataset)) if random else np.unique(dataset.groups, return_inverse=True)[1]
    table = pd.DataFrame({"path": files, "label": dataset.labels, "group": groups})
    for path, split in zip(paths, splits, strict=True):
        table.assign(part=np.where(split.parts(len(table)) == "test", "test", "train")).to_csv(
            path, index=False
        )
    return paths[job.fold]


def dementia(source: Path, folder: Path) -> Path:
    with tarfile.open(source / "slices.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    table = pd.read_csv(source / "subjects.csv").rename(columns={"subject": "group"})
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def measure(job: Job, rows: Path, folder: Path, release: Path | None) -> dict[str, float]:
    """It leaves the test rows' grades and probabilities in the folder's predictions.csv."""
    shutil.rmtree(folder, ignore_errors=True)
    (cache := folder / "cache").mkdir(parents=True)
    command = [str(HERE / "timm_script.py"), str(rows), str(job.minutes), str(folder / "predictions.csv")]
    if job.side != "script":
        flags = {"method": "ce" if job.side == "ce" else "morf", "preset": "auto", "minutes": job.minutes}
        flags |= {"data": rows, "split_column": "part", "workdir": (folder := folder / "run")}
        flags |= {"split": "random"} if job.data.endswith("_random") else {}
        command = ["-m", "launch.train", *(f"--{name}={value}" for name, value in flags.items())]
    tree = release if job.side == "release" else HERE.parent
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "OPENBLAS"))
    }
    variables |= {"MORF_JAX_CACHE": str(cache), "PYTHONPATH": str(tree), "HF_HUB_OFFLINE": "1"}
    start = time.monotonic()
    with subprocess.Popen([sys.executable, *command], env=variables, cwd=tree) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{job.name} failed.")
    taken = {"seconds": time.monotonic() - start, "peak_gb": usage.ru_maxrss * 1024 / 1e9}
    taken["train_seconds"] = sum(
        pd.read_csv(path)["train_seconds"].sum() for path in folder.glob("*history.csv")
    )
    shutil.rmtree(cache)
    found = pd.read_csv(folder / "predictions.csv")
    labels, probabilities = found["label"].to_numpy(), found.filter(regex=r"^p_\d+$").to_numpy()
    at_most, top = (
        labels[:, None] <= np.arange(probabilities.shape[1] - 1),
        labels == probabilities.shape[1] - 1,
    )
    return taken | {
        "rows": len(found),
        "rps": np.mean((probabilities.cumsum(1)[:, :-1] - at_most) ** 2),
        "mae": np.abs(found["prediction"] - labels).mean(),
        "accuracy": np.mean(found["prediction"] == labels),
        "top_rows": top.sum(),
        "top_found": np.sum(top & (found["prediction"] == labels)),
    }


def summary(fits: pd.DataFrame) -> pd.Series:
    """On the folds' pooled test rows. The time and the memory are the worst fold's."""
    means = {name: np.average(fits[name], weights=fits["rows"]) for name in ("rps", "mae", "accuracy")}
    top = fits["top_found"].sum() / max(1, fits["top_rows"].sum())
    means |= {"top_recall": top, "share_of_steps": fits["train_seconds"].sum() / fits["seconds"].sum()}
    return pd.Series({"folds": len(fits), **means, **fits[["seconds", "peak_gb"]].max()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "data", "release", "workdir":
        parser.add_argument(f"--{name}", type=lambda text: Path(text).resolve(), required=name != "release")
    for name in "sets", "sides", "minutes", "folds":
        parser.add_argument(f"--{name}", help="a list with commas")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--list", action="store_true", help="name the fits that are left, and run none")
    given = parser.parse_args()
    results = given.workdir / "fits.csv"
    done = set(pd.read_csv(results)["name"]) if results.exists() else set()
    left = [job for job in jobs(given) if job.name not in done]
    print(*(job.name for job in left), f"At most {sum(job.minutes for job in left):g} minutes are left.")
    if given.list:
        return
    if not given.release and any(job.side == "release" for job in left):
        sys.exit("Give --release, or leave that side out of --sides.")
    given.workdir.mkdir(parents=True, exist_ok=True)
    for job in left:
        found = measure(
            job, manifest(job, given.data, given.workdir), given.workdir / job.name, given.release
        )
        line = pd.DataFrame([{"name": job.name, **job._asdict(), **found}])
        line.to_csv(results, mode="a", header=not results.exists(), index=False)
    table = pd.read_csv(results).groupby(["data", "minutes", "side"]).apply(summary).round(4)
    table.to_csv(given.workdir / "table.csv")
    print(table.to_string())


if __name__ == "__main__":
    main()
