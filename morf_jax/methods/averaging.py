"""A learner whose model is the moving average of another's weights."""

from typing import Any, NamedTuple

import jax
import numpy as np

from ordinal_jax.batch import Batch
from ordinal_jax.training.loop import Learner, StepRecord

_AVERAGED = ("params", "batch_stats", "head")
"""Of the model's arrays. A forest's leaves are fitted to a whole epoch, and stay as they are."""
_FINE_TUNING_LAG = 0.1


class Averaged(NamedTuple):
    own: Any
    steps: Any
    mean: dict[str, Any]


def lag_of(given: float | None, fine_tunes: bool) -> float:
    """The `weight_lag` in force. `fine_tunes` is for a pretrained ConvNeXt or ViT that is not frozen.

    >>> lag_of(None, True), lag_of(None, False), lag_of(0.0, True), lag_of(0.25, False)
    (0.1, 0.0, 0.0, 0.25)
    """
    return _FINE_TUNING_LAG * fine_tunes if given is None else given


def with_average(learner: Learner, state: Any, lag: float) -> tuple[Learner, Averaged]:
    """However many steps are made, the average lags by the share `lag` of them, which is at most a half.

    Step `t` enters it with the weight `k / (t + k - 1)`, where `k = 1 / lag - 1`.
    """
    pull = 1 / lag - 1

    def weights(own: Any) -> dict[str, Any]:
        return {name: arrays for name, arrays in learner.arrays(own).items() if name in _AVERAGED}

    def step(state: Averaged, batch: Batch, key: jax.Array) -> tuple[Averaged, StepRecord]:
        own, record = learner.step(state.own, batch, key)
        share = pull / (state.steps + pull)
        mean = jax.tree.map(
            lambda old, new: old + share.astype(old.dtype) * (new - old), state.mean, weights(own)
        )
        return Averaged(own, state.steps + 1, mean), record

    def end_epoch(state: Averaged, rows: Any) -> Averaged:
        return state._replace(own=learner.end_epoch(state.own, rows)) if learner.end_epoch else state

    def arrays(state: Averaged) -> dict[str, Any]:
        return learner.arrays(state.own) | state.mean

    start = Averaged(state, np.int32(0), weights(state))
    return Learner(step, arrays, end_epoch=learner.end_epoch and end_epoch), start
