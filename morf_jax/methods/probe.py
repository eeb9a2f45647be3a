"""The first model of `preset=auto`: a frozen network, a ridge regression, and a method's head on its scores.

The regression predicts whether the grade lies above each cut. The head learns from the scores that each
patient gets from a regression without them, so it is as sure of itself as new patients warrant. Both are
linear, and are stored as one dense layer.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from morf_jax.backbones.network import Network, layers
from morf_jax.backbones.weights import describe, find_weights, read_weights
from morf_jax.methods import depths, features, ridge
from morf_jax.methods.score_recipe import ScoreSource
from morf_jax.methods.start import weights_scale
from morf_jax.methods.stored_network import NetworkSpec
from morf_jax.methods.training_rows import even_sample, training_targets
from morf_jax.options import ImageOptions
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import JoinedSource, image_part, table_part
from ordinal_jax.data.sources import ImageSource
from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError
from ordinal_jax.method import Diagnostics, Fitted
from ordinal_jax.options import FOLDS
from ordinal_jax.uncertainty import familiarity

Fit = Callable[..., tuple[Fitted, Diagnostics]]
"""A method's own `fit(dataset, split, options, workdir)`."""

_MIDDLE = 2 / 3
"""The share of a network's blocks that is probed. The later ones know ImageNet's classes and little else."""
_GAIN = 4.0
"""It brings the scores, which are changes of a probability, to the scale of logits."""
_FAMILIAR_IMAGES = 512


class Probe(NamedTuple):
    """
    Attributes:
        fitted: its regression also learned from the rows that the run itself held out.
        stand_in: the arrays that differ without those rows.
        errors: for each depth that was tried, in blocks, the regression's error for left-out patients.
    """

    fitted: Fitted
    stand_in: dict[str, Any]
    errors: dict[int, float]


def fit_probe(fit: Fit, dataset: Dataset, split: Split, options: ImageOptions) -> Probe:
    source = image_part(dataset).source
    if not isinstance(source, ImageSource):
        raise InputError("`probe` takes images, and no volumes. Drop it.")
    spec, backbone, widths = _frozen_network(source, options)
    trained, held = _rows(dataset, split, options)
    rows, count = np.concatenate([trained, held]), len(trained)
    wanted = np.concatenate([rows, split.validation, split.calibration, split.test])  # all in one pass
    found = features.of_rows(spec, backbone, features.with_features(spec, backbone, dataset, wanted), rows)

    mean, deviation = found.pooled[:count].mean(0), found.pooled[:count].std(0)
    deviation += 0.1 * np.median(deviation) + 1e-6
    design, weights = (found.pooled - mean) / deviation, dataset.row_weights(rows)
    weights, targets = weights / weights[:count].mean(), _above_cuts(dataset, rows)
    targets -= np.average(targets[:count], 0, weights[:count])
    groups = dataset.groups[trained] if len(set(dataset.groups[trained].tolist())) >= FOLDS else trained
    tried = ridge.cross_validated(design[:count], widths[1:], targets[:count], weights[:count], groups)
    best = min(tried, key=lambda one: one.error)

    scored = _with_scores(dataset, trained, _GAIN * best.scores, spec)
    head = fit(scored, Split(trained, *[trained[:0]] * 3), options, None)[0]
    dense = head.arrays["params"]["output"]

    def dense_layer(count: int) -> dict[str, Any]:
        kernel, bias = ridge.coefficients(best, design[:count], targets[:count], weights[:count])
        kernel = _GAIN * kernel / deviation[:, None] @ dense["kernel"]
        bias = _GAIN * bias @ dense["kernel"] + dense["bias"] - mean @ kernel
        return {"output": {"kernel": kernel.astype(np.float32), "bias": bias.astype(np.float32)}}

    arrays = head.arrays | backbone | {"params": backbone["params"] | dense_layer(len(rows))}
    if options.flag_unfamiliar:
        arrays["familiar"] = familiarity.fit_features(even_sample(found.early[:count], _FAMILIAR_IMAGES))
    assert spec.blocks
    errors: dict[int, float] = {}
    for quarters, one in enumerate(tried, 2):
        blocks = math.ceil(spec.blocks * quarters / depths.DEPTHS)
        errors[blocks] = min(one.error, errors.get(blocks, math.inf))
    return Probe(Fitted(head.spec, arrays), {"params": dense_layer(count)}, errors)


def probed_blocks(weights: str, options: ImageOptions) -> tuple[int, float]:
    """How many blocks of these weights are probed, and their multiply-adds for one pixel."""
    record = describe(weights)
    found = layers(record.backbone, (record.size, record.size, 3), record.sizes)
    blocks = math.ceil(_MIDDLE * found[-1].block)
    if options.blocks and options.pretrained == weights:
        blocks = min(options.blocks, found[-1].block)
    return blocks, sum(layer.multiply_adds for layer in found if layer.block <= blocks) / record.size**2


def probed_size(size: tuple[int, ...], side: int) -> tuple[int, int]:
    """At most about `side²` pixels.

    >>> probed_size((224, 224), 128), probed_size((96, 384), 128), probed_size((40, 40), 128)
    ((128, 128), (64, 256), (40, 40))
    """
    factor = side / math.sqrt(size[0] * size[1])
    height, width = (min(length, 16 * max(2, round(factor * length / 16))) for length in size[:2])
    return (height, width) if factor < 1 else (size[0], size[1])


def _frozen_network(
    source: ImageSource, options: ImageOptions
) -> tuple[NetworkSpec, dict[str, Any], list[int]]:
    """Its spec, its arrays, and the number of features up to each depth."""
    assert options.probe
    weights, size = describe(options.probe), probed_size(source.shape, options.probe_size)
    mean, deviation = weights_scale(weights, source.shape[-1])
    views = tuple(kind for kind in ("mirror", "flip", "rotate") if kind in options.augment)
    spec = NetworkSpec(
        backbone=weights.backbone,
        pooling="depths",
        num_outputs=1,
        range=source.range,
        mean=mean,
        deviation=deviation,
        views=views[: options.probe_views * options.average_views],
        sizes=weights.sizes,
        blocks=probed_blocks(options.probe, options)[0],
        frozen=True,
        shrunk=None if size == source.shape[:2] else size,
    )
    changed = find_weights(options.probe).stat().st_mtime_ns
    return spec, *_read(options.probe, changed, spec, (*size, source.shape[-1]))


@functools.lru_cache(maxsize=1)
def _read(
    name: str, changed: int, spec: NetworkSpec, shape: tuple[int, ...]
) -> tuple[dict[str, Any], list[int]]:
    """Once for all folds."""
    network = Network(spec.backbone, 1, sizes=spec.sizes, blocks=spec.blocks)
    initialise = functools.partial(network.init, method="feature_maps", mutable=True)
    like = jax.eval_shape(initialise, jax.random.key(0), jax.ShapeDtypeStruct((1, *shape), "float32"))
    arrays = read_weights(find_weights(name), like, describe(name))
    widths = [depths.STATISTICS * maps.shape[-1] for maps in depths.tapped(like["intermediates"]["maps"])]
    return jax.tree.map(np.float32, arrays), np.cumsum(widths).tolist()


def _rows(dataset: Dataset, split: Split, options: ImageOptions) -> tuple[np.ndarray, np.ndarray]:
    """The training rows that it learns from and, while there is room, the held-out rows that join them.

    Folds draw their samples in one order, so that they share features. A user's own held-out rows stay out.
    """
    held = np.concatenate([split.validation, split.calibration])
    held = held if dataset.parts is None else held[dataset.parts[held] == "train"]
    order = np.random.default_rng(options.seed).permutation(len(dataset))
    order = order[dataset.row_weights(order) > 0]
    trained = np.sort(order[np.isin(order, split.train)][: options.probe_rows])
    return trained, order[np.isin(order, held)][: options.probe_rows - len(trained)]


def _above_cuts(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """The share of each row's readers whose grade lies above each cut."""
    labels = training_targets(dataset, rows, balanced=False)[0]
    shares = np.eye(len(dataset.classes))[labels] if labels.ndim == 1 else labels
    return 1 - shares.cumsum(1)[:, :-1]


def _with_scores(dataset: Dataset, rows: np.ndarray, scores: np.ndarray, spec: NetworkSpec) -> Dataset:
    """The dataset with the `scores` of these rows in place of their images."""
    every = np.zeros((len(dataset), scores.shape[1]), np.float32)
    every[rows] = scores
    if not isinstance(dataset.source, JoinedSource):
        return replace(dataset, take=every.__getitem__, source=ScoreSource(network=spec), cases=None)
    table, source = table_part(dataset), replace(dataset.source, image=ScoreSource(network=spec))
    return replace(
        dataset, take=lambda some: table.take(some) | {"image": every[some]}, source=source, cases=None
    )
