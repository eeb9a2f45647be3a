"""The time and the peak memory of `morf` with its defaults on 300 volumes of 32³, from an empty cache.

python benchmarks/volume_command.py [--flag=value ...]

Each volume is noise with a ball whose size is its grade. It needs Linux.
"""

import json
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from commands import run

COUNT, SIDE, RADII = 300, 32, (2.5, 4.0, 5.5)


def write_scans(folder: Path) -> None:
    random, places = np.random.default_rng(0), np.moveaxis(np.indices((SIDE,) * 3), 0, -1)
    for number in range(COUNT):
        grade = number % len(RADII)
        ball = np.linalg.norm(places - random.uniform(8, SIDE - 8, 3), axis=-1) < RADII[grade]
        values = (random.normal(-800, 60, ball.shape) + 850 * ball).astype(np.int16)
        (folder / str(grade)).mkdir(parents=True, exist_ok=True)
        nibabel.Nifti1Image(values, np.eye(4)).to_filename(folder / f"{grade}/{number}.nii.gz")


def main(folder: Path) -> None:
    write_scans(folder / "scans")
    flags = ["--method=morf", "--dataset=volumes", "--data=scans", "--workdir=run", *sys.argv[1:]]
    print("| command | seconds | peak GB |\n|---|--:|--:|")
    run(f"{COUNT} volumes of {SIDE}³", folder, "-m", "launch.train", *flags)
    print((folder / "log").read_text())
    print("Test accuracy:", json.loads((folder / "run/metrics.json").read_bytes())["test"]["accuracy"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
