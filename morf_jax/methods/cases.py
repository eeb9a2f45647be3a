"""Training on cases: the network sees some images of each, and attention pools them for the head."""

from typing import Any

import jax
import numpy as np

from morf_jax.attention import attention_weights, init_attention, weighted_mean
from morf_jax.methods.recipe import Recipe
from morf_jax.methods.training_rows import Drawn, drawing
from morf_jax.options import ImageOptions
from ordinal_jax import notes
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_of, with_image
from ordinal_jax.data.splits import Split

_MOST_IMAGES = 64
"""That the network sees of one case in a step, unless the user asks for more."""
_BATCH_BYTES = 2**27
"""Of one step's drawn images or features. A few steps' are read ahead."""
_WHOLE_CASES = 0.95
"""The share of the cases that are drawn whole, if the bounds allow it."""
_GAIN = 8.0
"""On the scores. At the head's own pace they stay too small to set one image apart from dozens."""


class CaseRecipe(Recipe):
    """It trains the attention with the network, as `params["attention"]`.

    The network runs on one image of each case at a time, and again in the backward pass. So its memory is
    that of a step on single images, however many are drawn, and any backbone serves unchanged.
    """

    def __init__(self, dataset: Dataset, split: Split, options: ImageOptions, num_outputs: int) -> None:
        super().__init__(dataset, split, options, num_outputs)
        cases, kernel = self._inputs.cases, self.params["output"]["kernel"]
        assert cases
        self.params["attention"] = init_attention(options.seed, len(kernel), kernel.dtype)
        each = sum(leaf.nbytes for leaf in jax.tree.leaves(cases.images.take(cases.covers(split.train[:1]))))
        most = max(2, _BATCH_BYTES // (each * options.batch_size))
        usual = int(np.quantile(cases.sizes[split.train], _WHOLE_CASES, method="higher"))
        count = cases.drawn or min(usual, most if self.spec.frozen else min(most, _MOST_IMAGES))
        self._batches = drawing(self._batches, self._inputs, split.train, count)
        self._notes = (*self._notes, _drawn_note(count, cases.sizes[split.train], bool(self.spec.frozen)))

    def prepare(self, batch: Batch, key: jax.Array) -> Batch:
        """Only hands the key on, since all the drawn images as floats would fill the memory."""
        return batch._replace(inputs=with_image(batch.inputs, image_of(batch.inputs)._replace(key=key)))

    def hidden(
        self, params: Any, batch_stats: Any, inputs: Drawn, key: jax.Array | None = None
    ) -> tuple[Any, Any]:
        prepare, hidden = super().prepare, super().hidden

        def one_of_each(batch_stats: Any, place: jax.Array) -> tuple[Any, jax.Array]:
            batch = prepare(Batch(inputs.images[:, place], None), jax.random.fold_in(inputs.key, place))
            own_key = None if key is None else jax.random.fold_in(key, place)
            return hidden(params, batch_stats, batch.inputs, own_key)[::-1]

        if self.spec.frozen:
            features, batch_stats = hidden(params, batch_stats, inputs.images)
        else:
            places = np.arange(inputs.copies.shape[1])
            batch_stats, features = jax.lax.scan(jax.checkpoint(one_of_each), batch_stats, places)
            features = features.swapaxes(0, 1)
        weights = attention_weights(with_gain(params["attention"]), features, inputs.copies)
        return weighted_mean(weights, features), batch_stats

    def _as_stored(self, arrays: dict[str, Any]) -> dict[str, Any]:
        params = dict(arrays["params"])
        attention, scale = jax.device_get((params.pop("attention"), arrays["batch_stats"].get("pooled")))
        attention = with_gain(attention)
        if scale:
            gates = attention["gates"] / scale["deviation"][:, None]
            attention |= {"gates": gates, "offsets": attention["offsets"] - scale["mean"] @ gates}
        return super()._as_stored(arrays | {"params": params, "attention": attention})


def with_gain(attention: dict[str, Any]) -> dict[str, Any]:
    """From the trained arrays to those that pool."""
    return attention | {"score": _GAIN * attention["score"]}


def _drawn_note(count: int, sizes: np.ndarray, frozen: bool) -> notes.Note:
    text = "A training step sees up to {count:,} images of a case, and a prediction sees all."
    if (share := np.minimum(count / sizes, 1).mean()) >= 0.5:
        return notes.info("drawn_images", text, count=count)
    text += " That is {share:.0%} of a usual case, so a finding in a few of its images is hard to learn. "
    text += "Raise `images_per_case`" + ("." if frozen else ", or use `pretrained` with `frozen_blocks=all`.")
    return notes.warning("drawn_images", text, count=count, share=share)
