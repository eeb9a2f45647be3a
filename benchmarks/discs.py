"""Whether a method reaches every grade: noisy discs that grow with the grade, of which the top one is rare.

python benchmarks/discs.py GRADES METHOD [option=value ...]
"""

import sys

import numpy as np

import ordinal_jax as oj

SIDE = 32


def discs(grades: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    labels = np.repeat(np.arange(grades), [100] * (grades - 1) + [40])
    distance = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2))
    inside = distance < np.linspace(3, 14, grades)[labels, None, None]
    return (60 + 120 * inside + random.normal(0, 20, inside.shape)).clip(0, 255).astype(np.uint8), labels


if __name__ == "__main__":
    grades, method, *options = sys.argv[1:]
    run = oj.fit(discs(int(grades)), method, image_size=SIDE, **dict(option.split("=") for option in options))
    test = run.metrics["test"]
    recalls = [round(figures["recall"], 2) for figures in test["per_class"].values()]
    print(f"{method} {' '.join(options)}: accuracy {test['accuracy']:.3f}, recall of each grade {recalls}")
