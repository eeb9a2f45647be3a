"""Our training steps as a user waits for them: in the loop of a real fit, with augmentation, in turns."""

import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

import ordinal_jax as oj
from ordinal_jax.training.stepping import Stepper

TURNS = 5

Steps = Callable[[int], Any]
"""Makes so many steps, and returns once they are done."""


class Stop(BaseException):
    """Ends a fit that has shown what was wanted."""


def made_up(rows: int, side: int, channels: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Images of noise, and five grades."""
    images = np.random.default_rng(0).integers(0, 256, (rows, side, side, channels), np.uint8)
    return images, np.arange(rows) % 5


def our_steps(data: Any, method: str, **options: Any) -> Steps:
    """Those of a long `oj.fit`, compiled. Their time is what `history.csv` has as `train_seconds`."""
    options = {"epochs": 10_000, "fold": "all", "holdout": False, "keep": "last"} | options
    with (
        mock.patch("ordinal_jax.training.stepping.meanwhile"),  # it would compile prediction during the turns
        mock.patch.object(Stepper, "run", autospec=True, side_effect=Stop) as run,
        contextlib.suppress(Stop),
    ):
        oj.fit(data, method, **options)
    stepper, state, order, _, _ = run.call_args.args
    return lambda count: stepper.run(state, np.resize(order, (count, order.shape[1])), 0, lambda _: None)


def in_turns(sides: dict[str, Steps], seconds: float = 2.0) -> dict[str, float]:
    """Each side's median time for a step. A turn has as many steps as fill `seconds`, and two or more."""

    def timed(steps: Steps, count: int) -> float:
        start = time.perf_counter()
        steps(count)
        return (time.perf_counter() - start) / count

    for steps in sides.values():
        steps(2)  # it may compile, or choose its algorithms
    counts = {name: max(2, round(seconds / timed(steps, 2))) for name, steps in sides.items()}
    turns = [{name: timed(steps, counts[name]) for name, steps in sides.items()} for _ in range(TURNS)]
    return {name: statistics.median(turn[name] for turn in turns) for name in sides}
