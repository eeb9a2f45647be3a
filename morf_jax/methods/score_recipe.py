"""Training of a method's head alone, on a few scores for each row in place of its image."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from morf_jax.methods.optimizer import among, make_optimizer
from morf_jax.methods.recipe import Recipe
from morf_jax.methods.stored_network import NetworkSpec
from morf_jax.methods.training_rows import training_batches
from morf_jax.options import ImageOptions
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset, Source
from ordinal_jax.data.joined.source import image_part
from ordinal_jax.data.splits import Split
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.training.loop import Learner, train

_STEPS, _BATCH = 128, 64
"""Of an epoch, however many rows there are, so that all folds run one program."""
_TRAINING: dict[str, Any] = {
    "epochs": 4,
    "learning_rate": 0.1,
    "schedule": "cosine",
    "weight_decay": 0.0,
    "paced": False,
}
_PRIOR = 3.0
"""The prior deviation of a score's effect on an output."""


@dataclass(frozen=True, kw_only=True)
class ScoreSource(Source):
    """`take` gives `(rows, scores)`, which the frozen `network` led to."""

    network: NetworkSpec


class ScoreRecipe(Recipe):
    """The model that it stores has no backbone yet, and its dense layer takes the scores."""

    def __init__(self, dataset: Dataset, split: Split, options: ImageOptions, num_outputs: int) -> None:
        batch = _BATCH + -_BATCH % jax.device_count()
        self._dataset, self._split = dataset, split
        self._options = replace(options, batch_size=batch, **_TRAINING)
        steps = max(_STEPS, -(-len(split.train) // batch))
        repeated = training_batches(dataset.take, dataset, split.train, replace(self._options, repeats=batch))
        self._batches = replace(repeated, rows=steps * batch)
        scores = image_part(dataset)
        self.spec = replace(scores.source_as(ScoreSource).network, num_outputs=num_outputs)
        shape = scores.take(split.train[:1]).shape[1], num_outputs
        kernel = np.random.default_rng(options.seed).normal(0, 0.01, shape).astype(np.float32)
        self.params = {"output": {"kernel": kernel, "bias": np.zeros(num_outputs, np.float32)}}
        self.batch_stats, self.key = {}, jax.random.key(options.seed)
        optimizer, self.schedule = make_optimizer(self._options, steps)
        precision = 2.0 ** round(-np.log2(_PRIOR**2 * len(split.train)))  # rounded, for the same reason
        self.optimizer = optax.chain(optax.add_decayed_weights(precision, among("kernel")), optimizer)

    def prepare(self, batch: Batch, key: jax.Array) -> Batch:
        return batch

    def hidden(
        self, params: Any, batch_stats: Any, inputs: Any, key: jax.Array | None = None
    ) -> tuple[Any, Any]:
        return inputs, batch_stats

    def last_layer(self, params: Any, hidden: Any) -> Any:
        return hidden @ params["output"]["kernel"] + params["output"]["bias"]

    def run(
        self,
        learner: Learner,
        state: Any,
        apply: Callable[..., Outputs],
        workdir: Path | None,
        spec: NetworkSpec,
    ) -> tuple[Fitted, Diagnostics]:
        trained = train(learner, state, self._batches, self._options)
        return Fitted(spec, self._as_stored(trained.arrays)), Diagnostics()
