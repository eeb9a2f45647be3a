"""Processor seconds to fit and to predict with a column of 1,000 levels, compiling included.

python benchmarks/many_levels.py [rmtor dmtor polr formula]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import ordinal_jax as oj

LEVELS, ROWS = 1000, 20_000
MODELS = {method: {"method": method, "label": "grade"} for method in ("rmtor", "dmtor", "polr")}
MODELS["formula"] = {"method": "polr", "formula": "grade ~ rcs(x0, 4) + x1 + x2 + site"}


def made_up(seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    site, numbers = random.permutation(ROWS) % LEVELS, random.normal(size=(ROWS, 5))
    score = numbers @ [1, 0.5, 0.3, 0, 0] + np.sin(site) + random.logistic(size=ROWS)
    return pd.DataFrame(numbers).add_prefix("x").assign(site=site, grade=np.digitize(score, [-1, 0.5, 2]))


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    fit, training, new = oj.fit, made_up(0), made_up(1)
    for name in names:
        start = time.process_time()
        model = fit(training, categorical="site", **MODELS[name]).model
        fitted = time.process_time()
        model.predict(new)
        print(f"{name}: fit {fitted - start:.1f} s, predict {time.process_time() - fitted:.1f} s", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(MODELS))
