"""The README's main command beside an earlier release's, in turns, each time from an empty cache.

python benchmarks/main_command.py CHECKOUT [TURNS]

Each turn tests another fold, so that five turns also compare the two sides' accuracy on all nodules.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from machine import processor

COMMAND = [sys.executable, "-m", "launch.train", "--method=morf", "--dataset=lidc"]


def run(tree: Path, fold: int) -> dict[str, float]:
    variables = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    with tempfile.TemporaryDirectory() as folder:
        variables |= {"MORF_JAX_CACHE": f"{folder}/cache", "PYTHONPATH": str(tree)}
        command, start = [*COMMAND, f"--fold={fold}", f"--workdir={folder}/run"], time.monotonic()
        subprocess.run(command, cwd=tree, env=variables, check=True, capture_output=True)
        seconds, history = time.monotonic() - start, pd.read_csv(f"{folder}/run/history.csv")
        scores = json.loads(Path(folder, "run/metrics.json").read_text())["test"]
    times = {"seconds": seconds, "train_seconds": history["train_seconds"].sum()}
    return times | {name: scores[name] for name in ("accuracy", "mae", "rps")}


def main(release: str, turns: str = "5") -> None:
    trees, lines = {"this": Path(__file__).resolve().parents[1], "release": Path(release).resolve()}, []
    print(processor())
    for turn in range(int(turns)):
        for side, tree in trees.items():
            lines.append({"side": side, **run(tree, turn % 5)})
            print(lines[-1], flush=True)
    means = pd.DataFrame(lines).groupby("side").mean()
    print(means.round(3), f"{means.seconds.this / means.seconds.release:.2f} of the release's time", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
