"""The time and the peak memory of the commands as a user meets them, from an empty cache. It needs Linux.

python benchmarks/commands.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

MORF = ["--method=morf", "--dataset=lidc"]
UNTIL_FIRST_STEP = """
import os, runpy, tqdm
tqdm.tqdm.update = lambda *_: os._exit(0)
runpy.run_module("launch.train", run_name="__main__")
"""


def run(name: str, folder: Path, *arguments: str, cache: str = "cache") -> None:
    start, environment = time.perf_counter(), os.environ | {"MORF_JAX_CACHE": str(folder / cache)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    with (folder / "log").open("w") as log:
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    print(f"| {name} | {time.perf_counter() - start:.1f} | {usage.ru_maxrss * 1024 / 1e9:.2f} |", flush=True)


def write_images(folder: Path) -> None:
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (60, 256, 256), np.uint8)):
        (folder / str(number % 3)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number % 3}/{number}.png")


def main(folder: Path) -> None:
    train = ["-m", "launch.train"]
    print("| command | seconds | peak GB |\n|---|--:|--:|")
    run("`--help`", folder, *train, "--help")
    run("`morf` on `lidc`, first run", folder, *train, *MORF)
    run("`corf` on `lidc`, first run", folder, *train, "--method=corf", "--dataset=lidc", cache="corf")
    run(
        "a second run of `morf`, until its first step",
        folder,
        "-c",
        UNTIL_FIRST_STEP,
        *MORF,
        "--workdir=second",
    )
    run("`rmtor` on `nhanes`, first run", folder, *train, "--method=rmtor", "--dataset=nhanes")

    write_images(folder / "images")
    own = ["--method=morf", "--dataset=images", "--data=images", "--epochs=1", "--workdir=own"]
    run("one epoch on 60 images", folder, *train, *own)
    predict = ["-m", "launch.predict", "--model=own", "--input=images/0/0.png", "--output=grade.csv"]
    run("`predict` for one of them, first run", folder, *predict)
    run("the same again", folder, *predict)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
