"""The network and the optimiser that every image method trains: their making, and the forward pass."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from morf_jax.augment import augment, check_augmentations
from morf_jax.backbones.network import Network, layers, trim_kernels
from morf_jax.backbones.weights import describe
from morf_jax.methods.averaging import lag_of, with_average
from morf_jax.methods.features import with_features
from morf_jax.methods.layer_rules import frozen_layers, rate_shares
from morf_jax.methods.optimizer import among, make_optimizer
from morf_jax.methods.start import brightness, first_variables, weights_scale
from morf_jax.methods.stored_network import (
    NetworkSpec,
    in_range,
    standardised,
)
from morf_jax.methods.training import Training
from morf_jax.methods.training_rows import SAMPLED_IMAGES, even_sample, training_batches
from morf_jax.options import ImageOptions
from ordinal_jax import notes
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_of, image_part, with_image
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.training.devices import AXIS
from ordinal_jax.training.loop import Learner

_OUTPUT_PRIOR = 2.0
"""On frozen features, the prior deviation of all the standardised features' effects on an output together."""
_GUESSED = notes.info(
    "guessed_scale",
    "No configuration beside the `pretrained` weights gave the scale of their pixels, so it is ImageNet's.",
)


class Recipe:
    """One fit's network and optimiser. A method adds its loss, and calls `run`.

    On a frozen network, or a pretrained ConvNeXt or ViT, the dense layer learns from standardised features.
    Their scale is trained state, `batch_stats["pooled"]`, and is folded into the layer when that is stored.

    Attributes:
        params, batch_stats: the network's first values, with trimmed kernels.
        spec: of the network, with one view.
        key: for the method's own first draws.
    """

    def __init__(self, dataset: Dataset, split: Split, options: ImageOptions, num_outputs: int) -> None:
        images = image_part(dataset)
        source = images.source if isinstance(images.source, VolumeSource) else images.source_as(ImageSource)
        self._spacing = source.spacing if isinstance(source, VolumeSource) else None
        check_augmentations(options.augment, source.shape, self._spacing)
        if (options.frozen_layers or options.frozen_blocks) and not options.pretrained:
            name = "frozen_blocks" if options.frozen_blocks else "frozen_layers"
            raise InputError(f"`{name}` needs `pretrained`, since random weights are not worth keeping.")
        self._dataset, self._split, self._options = dataset, split, options
        self._batches = training_batches(lambda rows: self._inputs.take(rows), dataset, split.train, options)
        weights = describe(options.pretrained, options.backbone) if options.pretrained else None
        backbone, sizes = (weights.backbone, weights.sizes) if weights else (options.backbone, None)
        self._notes: tuple[notes.Note, ...] = (_GUESSED,) if weights and weights.is_guessed else ()
        conv_dtype = None if options.precision == "float32" else options.precision
        self._network = Network(
            backbone, num_outputs, AXIS, conv_dtype, options.pooling, sizes, options.blocks
        )
        found = layers(backbone, source.shape, sizes, options.blocks)
        self._frozen, all_frozen = frozen_layers(found, options), options.frozen_blocks == "all"
        self._start, self.key = first_variables(self._network, source.shape, options, weights)
        if weights and (all_frozen or not self._start["batch_stats"]):  # only a live batch norm adapts
            mean, deviation = weights_scale(weights, source.shape[-1])
        else:
            mean, deviation = brightness(images, split.train, source.range, rounded=options.paced)
        self.spec = NetworkSpec(
            backbone=backbone,
            pooling=options.pooling,
            num_outputs=num_outputs,
            range=source.range,
            mean=mean,
            deviation=deviation,
            sizes=sizes,
            blocks=options.blocks,
            frozen=all_frozen or None,
        )
        self._viewed = replace(self.spec, views=options.augment if options.average_views else ())
        self._inputs, self._shares = (
            dataset,
            rate_shares(found, backbone) if sizes and not all_frozen else None,
        )
        self.optimizer, self.schedule = make_optimizer(
            options, self._batches.steps, self._frozen, self._shares
        )
        self.params = trim_kernels(self._start["params"], self._start["windows"])
        self.batch_stats = self._start["batch_stats"]
        if all_frozen:
            rows = np.concatenate([split.train, split.validation, split.calibration, split.test])
            self._inputs = with_features(self._viewed, self._start, dataset, rows)
            self.params, self.batch_stats = {"output": self.params["output"]}, {}
            precision = len(self.params["output"]["kernel"]) / _OUTPUT_PRIOR**2 / len(split.train)
            prior = optax.add_decayed_weights(float(f"{precision:.1g}"), among("kernel"))
            self.optimizer = optax.chain(prior, self.optimizer)
        if all_frozen or sizes:
            pooled = self._training().features(self._start, even_sample(split.train, SAMPLED_IMAGES)).pooled
            floor = 0.1 * np.median(pooled.std(0)) + 1e-6
            self.batch_stats = {"pooled": {"mean": pooled.mean(0), "deviation": pooled.std(0) + floor}}
            self.params["output"] = jax.tree.map(lambda array: array / 10, self.params["output"])

    def prepare(self, batch: Batch, key: jax.Array) -> Batch:
        """Scales and augments a device's share of a batch."""
        if self.spec.frozen:
            return batch
        pixels = in_range(self.spec.range, image_of(batch.inputs))
        images = augment(key, pixels, self._options.augment, AXIS, self._spacing)
        return batch._replace(inputs=with_image(batch.inputs, standardised(self.spec, images)))

    def forward(
        self, params: Any, batch_stats: Any, inputs: Any, key: jax.Array | None = None
    ) -> tuple[jax.Array, Any]:
        """The network in training mode: its outputs, and the new batch statistics."""
        hidden, batch_stats = self.hidden(params, batch_stats, inputs, key)
        return self.last_layer(params, hidden), batch_stats

    def hidden(
        self, params: Any, batch_stats: Any, inputs: Any, key: jax.Array | None = None
    ) -> tuple[Any, Any]:
        """The part of `forward` that comes before `last_layer`. Only a fine-tuning draws from `key`."""
        if self.spec.frozen:
            pooled = inputs.pooled
        else:
            frozen = jax.lax.stop_gradient({name: params[name] for name in self._frozen})
            variables = {"params": params | frozen, "batch_stats": batch_stats}
            rngs = {"depth": key} if self._shares and key is not None else None
            maps, changed = self._network.apply(
                variables, inputs, train=True, method="feature_maps", mutable=["batch_stats"], rngs=rngs
            )
            pooled, batch_stats = self._network.pool(maps), changed["batch_stats"]
        if scale := batch_stats.get("pooled"):
            pooled = (pooled - scale["mean"]) / scale["deviation"]
        return pooled, batch_stats

    def last_layer(self, params: Any, hidden: Any) -> Any:
        return self._network.apply({"params": params}, hidden, method="head")

    def run(
        self,
        learner: Learner,
        state: Any,
        apply: Callable[..., Outputs],
        workdir: Path | None,
        spec: NetworkSpec,
    ) -> tuple[Fitted, Diagnostics]:
        """Trains, and returns the model with whole kernels. `spec` is the method's, with one view."""
        if lag := lag_of(self._options.weight_lag, bool(self._shares)):
            learner, state = with_average(learner, state, lag)
        storing = learner._replace(arrays=lambda state: self._as_stored(learner.arrays(state)))
        fitted, diagnostics = self._training().run(storing, state, apply, workdir, spec)
        return fitted, replace(diagnostics, notes=(*self._notes, *diagnostics.notes))

    def _training(self) -> Training:
        return Training(self._inputs, self._split, self._options, self._batches, self._viewed, self._start)

    def _as_stored(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """From the arrays that a learner trains to those that `apply` takes."""
        if "pooled" not in arrays["batch_stats"]:
            return arrays
        dense, scale = jax.device_get((arrays["params"]["output"], arrays["batch_stats"]["pooled"]))
        kernel = dense["kernel"] / scale["deviation"][:, None]
        output = {"kernel": kernel, "bias": dense["bias"] - scale["mean"] @ kernel}
        return arrays | {"params": arrays["params"] | {"output": output}, "batch_stats": {}}
