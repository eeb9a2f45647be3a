"""Sets an ONNX export beside `predict`, on real files that are saved again at other sizes.

    python -m venv bare && bare/bin/pip install onnxruntime pillow
    python benchmarks/exported.py bare/bin/python RUN FOLDER [--as_they_are]

It takes up to 100 of the folder's images. Each side gets a length from half to four times its own.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import ordinal_jax as oj

CALLER = """
import json, sys, time
import numpy as np, onnxruntime
from PIL import Image

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session, found, seconds = onnxruntime.InferenceSession(sys.argv[1], options), [], []
for path in sys.argv[2:]:
    image = np.atleast_3d(Image.open(path))[None]
    start = time.process_time()
    found.append(session.run(["probabilities", "prediction", "lower", "upper"], {"image": image}))
    seconds.append(time.process_time() - start)
print(json.dumps([onnxruntime.__version__, seconds, *(np.concatenate(one).tolist() for one in zip(*found))]))
"""


def resized(paths: list[Path], folder: Path) -> list[Path]:
    rng = np.random.default_rng(0)
    for number, path in enumerate(paths):
        with Image.open(path) as image:
            size = np.multiply(image.size, 2 ** rng.uniform(-0.7, 1.7) * rng.uniform(0.8, 1.25, 2))
            image.resize(size.astype(int).tolist(), Image.Resampling.LANCZOS).save(folder / f"{number}.png")
    return [folder / f"{number}.png" for number in range(len(paths))]


def main(python: str, run: str, images: str, *flags: str) -> None:
    model = oj.load(run)
    paths = sorted(one for one in Path(images).rglob("*.[jp][pn]g") if "_mask" not in one.name)
    paths = paths[:: -(-len(paths) // 100)]
    with tempfile.TemporaryDirectory() as folder:
        paths = paths if "--as_they_are" in flags else resized(paths, Path(folder))
        start, file = time.process_time(), Path(folder, "model.onnx")
        model.export(file)
        print(f"{file.stat().st_size / 1e6:.1f} MB, written in {time.process_time() - start:.0f} s of CPU")
        expected = model.predict(paths)
        called = subprocess.check_output([python, "-I", "-c", CALLER, file, *paths])
    version, seconds, probabilities, *grades = json.loads(called)
    gaps = np.abs(probabilities - expected.filter(regex="^p_").to_numpy()).max(1)
    differing = expected[["prediction", "lower", "upper"]].to_numpy() != np.array(model.classes)[grades].T
    print(
        f"onnxruntime {version}, {len(paths)} files: probabilities differ by up to {gaps.max():.1e} (median "
        f"{np.median(gaps):.1e}), grades or grade intervals in {differing.any(1).sum()}; "
        f"{1000 * np.median(seconds):.1f} ms of one core for the median file"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
