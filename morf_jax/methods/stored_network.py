"""A trained network as a model holds it: its record, and its outputs for new images."""

import functools
import math
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from morf_jax.attention import pool
from morf_jax.augment import mean_over_views
from morf_jax.backbones.network import Network, Sizes
from morf_jax.kernels.parts import CACHED, in_parts
from morf_jax.kernels.primitives import widened
from morf_jax.methods import depths
from ordinal_jax.data.cases import Bag
from ordinal_jax.uncertainty import familiarity

_SCALES = 4
_FLAT = 1e-3
_AT_ONCE = 4


@dataclass(frozen=True, kw_only=True)
class NetworkSpec:
    """What every image method stores; its own spec adds to it.

    Attributes:
        range: the stored values that mean black and white.
        mean, deviation: of all pixels or of each channel, where black is 0 and white is 1.
        views: the augmentations whose mirrors and turns a prediction is averaged over.
        frozen: True if training left the backbone as it was, so that its features may be in the cache.
        shrunk: the size at which the network sees the images, if it is not theirs.
        precision: as `Network.conv_dtype`, if it scores in less than float32. An export never does.
    """

    backbone: str
    pooling: str
    num_outputs: int
    range: tuple[int, int]
    mean: float | tuple[float, ...]
    deviation: float | tuple[float, ...]
    views: tuple[str, ...] = ()
    sizes: Sizes | None = None
    blocks: int | None = None
    frozen: bool | None = None
    shrunk: tuple[int, int] | None = None
    precision: str | None = None

    def in_precision(self, precision: str) -> Self:
        return replace(self, precision=None if precision == "float32" else precision)

    def of_backbone(self) -> "NetworkSpec":
        """Only what decides the `Features`, so that all heads share one program and one cache."""
        own = {field.name: getattr(self, field.name) for field in fields(NetworkSpec)}
        return replace(NetworkSpec(**own), num_outputs=1)


class Features(NamedTuple):
    """A backbone's means over the views of each image.

    Attributes:
        pooled: what the dense layer sees.
        early: what tells one kind of image from another. The last layer cannot: it has learned the grade.
    """

    pooled: Any
    early: Any


def network_outputs(
    spec: NetworkSpec, arrays: dict[str, Any], images: Any
) -> tuple[jax.Array, jax.Array | None]:
    """The stored network's outputs, and `Outputs.distance`, for images, a `Bag` or their `Features`."""
    found = images if isinstance(images, Features) else _pooled(spec, arrays, images)
    dense = arrays["params"]["output"]
    outputs = jnp.matmul(found.pooled, dense["kernel"], precision="highest") + dense["bias"]
    return outputs, familiarity.distance(arrays["familiar"], found.early) if "familiar" in arrays else None


def _pooled(spec: NetworkSpec, arrays: dict[str, Any], images: Any) -> Features:
    forward = functools.partial(features_of, spec.of_backbone(), backbone_of(arrays))
    if isinstance(images, Bag):
        each = _in_turns(forward, jax.lax.collapse(images.images, 0, 2))
        by_case = Features(*(array.reshape(*images.images.shape[:2], array.shape[1]) for array in each))
        with jax.default_matmul_precision("highest"):
            return pool(arrays.get("attention"), by_case)[0]
    if "attention" in arrays:
        raise TypeError("This model grades cases. Give it a Bag of each one's images.")
    return forward(images)


def _in_turns(forward: Any, images: jax.Array) -> Features:
    """A few images at a time, since an exported model may get thousands."""
    count = images.shape[0]
    size, rows = jax.core.min_dim(count, _AT_ONCE), jnp.arange(count)
    turns = jnp.arange(jax.core.max_dim(-(-count // size), 1))[:, None] * size + jnp.arange(size)
    found = jax.lax.map(lambda own: forward(jnp.take(images, own, 0, mode="clip")), turns)
    return Features(*(array[rows // size, rows % size] for array in found))


def backbone_of(arrays: dict[str, Any]) -> dict[str, Any]:
    params = {name: layer for name, layer in arrays["params"].items() if name != "output"}
    return {"params": params, "batch_stats": arrays.get("batch_stats", {})}


@functools.partial(jax.jit, static_argnums=0)
def features_of(spec: NetworkSpec, variables: dict[str, Any], images: jax.Array) -> Features:
    is_export = jax.export.is_symbolic_dim(images.shape[0])
    dtype = None if is_export else spec.precision
    network = Network(spec.backbone, 1, None, dtype, spec.pooling, spec.sizes, spec.blocks)
    pixels = in_range(spec.range, images)

    def both(network: Network, view: jax.Array) -> Features:
        maps = network.feature_maps(view)
        sown = jax.tree.map(widened, network.get_variable("intermediates", "maps"))
        pooled = depths.pooled_depths(sown) if spec.pooling == "depths" else network.pool(maps)
        return Features(pooled, network.early_features())

    def of_part(part: jax.Array) -> Any:
        return network.apply(variables, part, method=both, mutable="intermediates")[0]

    def of_view(view: jax.Array) -> Any:
        if is_export or jax.default_backend() != "cpu":
            return of_part(view)
        return in_parts(of_part, view, CACHED / math.prod(view.shape[1:-1]))

    with jax.default_matmul_precision("highest"):  # so that a GPU predicts what a CPU does
        seen = depths.shrunk(pixels, spec.shrunk) if spec.shrunk else pixels
        pooled, early = mean_over_views(of_view, standardised(spec, seen), spec.views)
    return Features(pooled, jnp.concatenate([early, texture(pixels)], axis=1))


def in_range(limits: tuple[int, int], images: Any) -> Any:
    black, white = limits
    return ((images - float(black)) / (white - black)).clip(0, 1)


def standardised(spec: NetworkSpec, images: jax.Array) -> jax.Array:
    mean, deviation = (jnp.asarray(values, images.dtype) for values in (spec.mean, spec.deviation))
    return (images - mean) / deviation


def texture(images: jax.Array) -> jax.Array:
    """Each channel's mean, and the logarithm of the contrast along each axis, at sizes that halve.

    A backbone may have learned to ignore these, and they give away noise.
    `images` is `(batch, height, width, channels)`, or volumes, where black is 0 and white is 1.

    >>> stripes = jnp.tile(jnp.array([0.0, 1.0]), (1, 4, 2))[..., None]
    >>> [round(value) for value in texture(stripes)[0, 1:].tolist()]
    [-7, 0, -7, -7]
    """
    images = jnp.moveaxis(images, -1, 1)  # a CPU sums slowly where the last axis is short
    axes = tuple(range(2, images.ndim))
    figures = list(images.mean(axes).T)
    for _ in range(_SCALES):
        if min(images.shape[2:]) < 2:
            break
        figures += [jnp.log(jnp.abs(jnp.diff(images, axis=axis)).mean((1, *axes)) + _FLAT) for axis in axes]
        for axis in axes:
            end = images.shape[axis] // 2 * 2
            even, odd = (jax.lax.slice_in_dim(images, first, end, 2, axis) for first in (0, 1))
            images = (even + odd) / 2
    return jnp.stack(figures, axis=1)
