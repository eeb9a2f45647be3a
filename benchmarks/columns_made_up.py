"""Made-up discs whose grade hangs on the image, the age and the site: what each added input gains.

    python benchmarks/columns_made_up.py METHOD [INPUTS ...]

INPUTS are any of image, age and site, each of which adds to those before it. By default all three are run.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.special
from PIL import Image

import ordinal_jax as oj

SIDE = 16
SITES = {"north": -1.0, "south": 0.0, "west": 1.0}
CUTS = np.array([-1.2, 0.0, 1.2])
NOISE = 0.25
INPUTS = {"image": {}, "age": {"features": "age"}, "site": {"features": "age", "task": "site"}}
RECIPE = {"image_size": SIDE, "epochs": 12, "fold": "all", "flag_unfamiliar": False}


def cases(folder: Path, count: int, seed: int, sites: dict[str, float] = SITES) -> pd.DataFrame:
    """A manifest. The grade is cut from the sum of its columns `of_*`, which are hidden, and normal noise."""
    random = np.random.default_rng(seed)
    size, age = random.uniform(-1.5, 1.5, count), random.uniform(40, 80, count).round()
    site = random.choice(list(sites), count)
    distance = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2))
    inside = (4.5 + 2 * size[:, None, None] - distance).clip(0, 1)
    pixels = (60 + 120 * inside + random.normal(0, 10, inside.shape)).clip(0, 255).astype(np.uint8)
    paths = [folder / f"{seed}-{row}.png" for row in range(count)]
    for path, image in zip(paths, pixels, strict=True):
        Image.fromarray(image).save(path)
    parts = {"of_image": size, "of_age": (age - 60) / 15, "of_site": np.array([sites[name] for name in site])}
    label = np.searchsorted(CUTS, sum(parts.values()) + random.normal(0, NOISE, count))
    return pd.DataFrame({"path": list(map(str, paths)), "label": label, "age": age, "site": site, **parts})


def best_accuracy(manifest: pd.DataFrame, inputs: str) -> float:
    """On these rows, of the likeliest grade under the true model, for one who knows only these inputs."""
    count = list(INPUTS).index(inputs) + 1
    parts = manifest[[f"of_{name}" for name in INPUTS]].to_numpy()
    scores = parts[:, :count].sum(1)[:, None] + parts[:500, count:].sum(1)  # the rest, as it is distributed
    below = np.stack([scipy.special.ndtr((cut - scores) / NOISE).mean(1) for cut in CUTS], axis=1)
    return float(np.mean(np.diff(below, prepend=0, append=1).argmax(1) == manifest["label"]))


def main(method: str, *chosen: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        training, test = cases(Path(folder), 1500, seed=0), cases(Path(folder), 3000, seed=1)
        for inputs in chosen or INPUTS:
            run = oj.fit(training, method, **RECIPE, **INPUTS[inputs]).model.evaluate(test)
            accuracy = run.metrics["test"]["accuracy"]
            print(
                f"{method}, up to {inputs}: accuracy {accuracy:.3f}, best {best_accuracy(test, inputs):.3f}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
