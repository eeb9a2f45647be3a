"""What training is for every image method: the network's start, the optimiser and the batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.augment import augment, check_augmentations, mean_over_views
from morf_jax.backbones.network import Network, first_layers, restore_kernels, trim_kernels
from morf_jax.methods import timing
from morf_jax.methods.optimizer import make_optimizer
from morf_jax.methods.targets import training_targets
from morf_jax.methods.texture import texture
from morf_jax.options import ImageOptions
from ordinal_jax.batch import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_of, image_part, with_image
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.progress import log
from ordinal_jax.training.batches import Batches
from ordinal_jax.training.devices import AXIS
from ordinal_jax.training.inference import apply_to_rows, make_validate, rows_per_batch
from ordinal_jax.training.loop import Learner, train
from ordinal_jax.training.pacing import current_clock
from ordinal_jax.uncertainty import familiarity

_SAMPLED_IMAGES = 256
_FAMILIAR_IMAGES = 512
_HINT = "This network starts from scratch. `preset=auto` fine-tunes ImageNet weights for a given time."


@dataclass(frozen=True, kw_only=True)
class NetworkSpec:
    """What every image method stores; its own spec adds to it.

    Attributes:
        range: the stored values that mean black and white.
        mean, deviation: of the training pixels, where black is 0 and white is 1.
        views: the augmentations whose mirrors and turns a prediction is averaged over.
    """

    backbone: str
    pooling: str
    num_outputs: int
    range: tuple[int, int]
    mean: float
    deviation: float
    views: tuple[str, ...] = ()


def network_outputs(
    spec: NetworkSpec, arrays: dict[str, Any], images: jax.Array
) -> tuple[jax.Array, jax.Array | None]:
    """The stored network's outputs for images as a dataset gives them, and `Outputs.distance`."""
    outputs, features = _outputs_and_features(spec, arrays, images)
    return outputs, familiarity.distance(arrays["familiar"], features) if "familiar" in arrays else None


def _outputs_and_features(spec: NetworkSpec, arrays: dict[str, Any], images: jax.Array) -> list[jax.Array]:
    """The features tell one kind of image from another. The last layer's do not: it has learned the grade."""
    network = Network(spec.backbone, spec.num_outputs, pooling=spec.pooling)
    variables = {"params": arrays["params"], "batch_stats": arrays["batch_stats"]}
    pixels = _in_range(spec.range, images)
    images = _standardised(spec, pixels)

    def both(network: Network, view: jax.Array) -> jax.Array:
        return jnp.concatenate([network(view), network.early_features()], axis=1)

    def of_view(view: jax.Array) -> jax.Array:
        return network.apply(variables, view, method=both, mutable="intermediates")[0]

    with jax.default_matmul_precision("highest"):  # so that a GPU predicts what a CPU does
        joined = mean_over_views(of_view, images, spec.views)
    return jnp.split(jnp.concatenate([joined, texture(pixels)], axis=1), [spec.num_outputs], axis=1)


def _in_range(limits: tuple[int, int], images: Any) -> Any:
    black, white = limits
    return ((images - float(black)) / (white - black)).clip(0, 1)


def _standardised(spec: NetworkSpec, images: jax.Array) -> jax.Array:
    return (images - spec.mean) / spec.deviation


class Recipe:
    """One fit's network and optimiser. A method adds its loss, and calls `run`.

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
        if options.frozen_layers and not options.pretrained:
            raise InputError(
                "`frozen_layers` needs `pretrained`, since random weights are not worth keeping."
            )
        backbone = _backbone(options)
        self._dataset, self._split, self._options = dataset, split, options
        self._batches = _batches(dataset, split.train, options)
        mean, deviation = _brightness(images, split.train, source.range)
        if options.paced:  # they are compiled in, and folds with equal ones share their cached programs
            mean, deviation = round(mean, 1), float(f"{deviation:.1g}")
        self.spec = NetworkSpec(
            backbone=backbone,
            pooling=options.pooling,
            num_outputs=num_outputs,
            range=source.range,
            mean=mean,
            deviation=deviation,
        )
        conv_dtype = None if options.precision == "float32" else options.precision
        frozen = first_layers(backbone, source.shape, options.frozen_layers)
        self._network = Network(backbone, num_outputs, AXIS, conv_dtype, options.pooling, frozen)
        self._start, self.key = _first_variables(self._network, source.shape, options)
        self.params = trim_kernels(self._start["params"], self._start["windows"])
        self.batch_stats = self._start["batch_stats"]
        self.optimizer, self.schedule = make_optimizer(options, self._batches.steps, frozen)

    def prepare(self, batch: Batch, key: jax.Array) -> Batch:
        """Scales and augments a device's share of a batch."""
        pixels = _in_range(self.spec.range, image_of(batch.inputs))
        images = augment(key, pixels, self._options.augment, AXIS, self._spacing)
        return batch._replace(inputs=with_image(batch.inputs, _standardised(self.spec, images)))

    def forward(
        self, params: Any, batch_stats: Any, inputs: Any, key: jax.Array | None = None
    ) -> tuple[jax.Array, Any]:
        """The network in training mode: its outputs, and the new batch statistics. It draws nothing."""
        hidden, batch_stats = self.hidden(params, batch_stats, inputs)
        return self.last_layer(params, hidden), batch_stats

    def hidden(
        self, params: Any, batch_stats: Any, inputs: Any, key: jax.Array | None = None
    ) -> tuple[Any, Any]:
        """The part of `forward` that comes before `last_layer`."""
        variables = {"params": params, "batch_stats": batch_stats}
        maps, changed = self._network.apply(
            variables, inputs, train=True, method="feature_maps", mutable=["batch_stats"]
        )
        return self._network.pool(maps), changed["batch_stats"]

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
        dataset, options = self._dataset, self._options
        viewed = replace(spec, views=options.augment if options.average_views else ())
        sample = _even_sample(self._split.train, _FAMILIAR_IMAGES)
        needed = slice(0 if options.paced else 1, None)  # the pace comes from timing the whole network
        forward = jax.jit(lambda *args: _outputs_and_features(viewed, *args)[needed])

        def features(arrays: dict[str, Any], rows: np.ndarray) -> np.ndarray:
            variables = {name: arrays[name] for name in ("params", "batch_stats")}
            return apply_to_rows(forward, variables, image_part(dataset), rows)[-1]

        pacer = None
        if options.paced:
            cost = timing.time_prediction(
                lambda rows: features(self._start, rows), sample, rows_per_batch(dataset)
            )
            pacer = timing.make_pacer(
                options, self._batches, self._split, cost, len(sample) * options.flag_unfamiliar
            )
        elif (
            not options.pretrained
            and options.minutes is None
            and current_clock().fits_left == current_clock().fits
        ):
            log.info(_HINT)
        validate = make_validate(lambda *args: apply(spec, *args), dataset, self._split.validation)
        trained = train(learner._replace(validate=validate), state, self._batches, options, workdir, pacer)
        params = restore_kernels(trained.arrays["params"], self._start["params"], self._start["windows"])
        arrays = trained.arrays | {"params": params}
        if options.flag_unfamiliar:
            arrays["familiar"] = familiarity.fit_features(features(arrays, sample))
        paced = timing.notes(int(trained.history["steps"].sum()), self._batches, options) if pacer else ()
        return Fitted(viewed, arrays), Diagnostics({"history": trained.history}, (trained.note, *paced))


def _even_sample(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]


def _batches(dataset: Dataset, rows: np.ndarray, options: ImageOptions) -> Batches:
    labels, weights = training_targets(dataset, rows, options.balances_classes)

    def take(positions: np.ndarray) -> Batch:
        positions = positions % len(rows)
        return Batch(dataset.take(rows[positions]), labels[positions], weights[positions])

    return Batches(take, len(rows) * options.repeats, options.batch_size, drop_last=True)


def _brightness(dataset: Dataset, rows: np.ndarray, limits: tuple[int, int]) -> tuple[float, float]:
    """The mean and the deviation of the pixels in an even sample of the training rows."""
    sample = _even_sample(rows, _SAMPLED_IMAGES)
    images = (_in_range(limits, dataset.take(row)) for row in sample[:, None])
    mean, square = np.mean([(image.mean(), np.mean(image**2)) for image in images], axis=0)
    return float(mean), max(float(square - mean**2), 1e-6) ** 0.5


def run_once(function: Callable) -> Callable:
    """`jit` without LLVM's optimisation, which spends many seconds on a few random draws."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def _backbone(options: ImageOptions) -> str:
    if options.backbone == "auto" and options.pretrained:
        from morf_jax.backbones import pretrained  # the hub's client is slow to import

        return pretrained.find_backbone(pretrained.find_weights(options.pretrained))
    assert options.backbone is not None
    return options.backbone


def _first_variables(
    network: Network, shape: tuple[int, ...], options: ImageOptions
) -> tuple[dict[str, Any], jax.Array]:
    def initialise(seed: int) -> tuple[Any, jax.Array]:
        network_key, method_key = jax.random.split(jax.random.key(seed))
        return network.init(network_key, jnp.zeros((1, *shape))), method_key

    if not options.pretrained:
        variables, key = run_once(initialise)(options.seed)
        return jax.device_get(variables), key

    from morf_jax.backbones import pretrained

    def dense_layer(seed: int) -> tuple[Any, jax.Array]:
        variables, key = initialise(seed)
        return variables["params"]["output"], key

    like = jax.eval_shape(initialise, 0)[0]
    loaded = pretrained.read_weights(pretrained.find_weights(options.pretrained), like, network.backbone)
    loaded["params"]["output"], key = run_once(dense_layer)(options.seed)
    variables = loaded | {"windows": like["windows"]}
    return jax.tree.map(lambda shaped, array: np.asarray(array, shaped.dtype), like, variables), key
