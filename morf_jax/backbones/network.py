"""A backbone, average pooling and one dense layer; the list of its kernels, and their trimming."""

import functools
import math
import pkgutil
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from morf_jax.kernels.convolution import as_maps
from morf_jax.kernels.primitives import widened
from morf_jax.options import BACKBONES

_EARLY_MAPS = 4

Sizes = tuple[tuple[str, bool | int | float | tuple[int, ...]], ...]
"""The names and values of a backbone's own fields, as pretrained weights set them."""


class Network(nn.Module):
    """Maps `(batch, height, width, channels)`, or volumes, to `(batch, num_outputs)`.

    Its three stages can also be run apart, as in `network.apply(variables, images, method="feature_maps")`:
    the whole is `head(pool(feature_maps(images)))`. The backbone's layers lie beside the dense layer
    "output" in the variables.

    Attributes:
        axis_name: the `pmap` axis over which batch norm is synchronised in training.
        conv_dtype: of the factors of the backbone's products, and on an accelerator of the maps between its
            layers too; by default the input's. Parameters, statistics and features stay in float32 or more.
        pooling: "whole" averages all of the last map, and "centre" the middle half of each side.
        blocks: how many of the backbone's blocks to keep; by default all.
    """

    backbone: str
    num_outputs: int
    axis_name: str | None = None
    conv_dtype: str | None = None
    pooling: str = "whole"
    sizes: Sizes | None = None
    blocks: int | None = None

    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        return self.head(self.pool(self.feature_maps(images, train)))

    @nn.compact
    def feature_maps(self, images: jax.Array, train: bool = False) -> jax.Array:
        """The backbone's last maps, `(batch, rows, columns, features)`, or with slices before the rows."""
        make = pkgutil.resolve_name(BACKBONES[self.backbone])
        sizes = dict(self.sizes or ())
        backbone = make(
            train=train, axis_name=self.axis_name, dtype=self.conv_dtype, blocks=self.blocks, **sizes
        )
        nn.share_scope(self, backbone)
        maps = backbone(images if self.is_initializing() else as_maps(images, self.conv_dtype))
        self.sow("intermediates", "maps", maps)
        return widened(maps)

    def pool(self, maps: jax.Array) -> jax.Array:
        """Averages feature maps to `(batch, features)`. It needs no variables."""
        if self.pooling == "centre":
            maps = maps[:, *(slice(side // 4, side - side // 4) for side in maps.shape[1:-1])]
        return maps.mean(tuple(range(1, maps.ndim - 1)))

    def early_features(self) -> jax.Array:
        """The mean of an early layer's maps, after `feature_maps`. It needs "intermediates" to be mutable."""
        maps: jax.Array = self.get_variable("intermediates", "maps")[:_EARLY_MAPS][-1]
        return nn.relu(widened(maps)).reshape(maps.shape[0], -1, maps.shape[-1]).mean(1)

    @nn.compact
    def head(self, features: jax.Array) -> jax.Array:
        """The dense layer, on the last axis."""
        return nn.Dense(self.num_outputs, param_dtype=features.dtype, name="output")(features)


class Layer(NamedTuple):
    """A module of a backbone that has parameters. `kernel` is the shape of its kernel, or else empty.

    `block` counts from 1, and is 0 in the stem.
    """

    path: tuple[str, ...]
    kernel: tuple[int, ...]
    multiply_adds: int
    block: int

    @property
    def convolves(self) -> bool:
        return len(self.kernel) > 3


@functools.cache
def layers(
    backbone: str, shape: tuple[int, ...], sizes: Sizes | None = None, blocks: int | None = None
) -> tuple[Layer, ...]:
    """A backbone's layers in the order of their use, for one input of this shape. Nothing is computed."""
    found, block = [], 0

    def record(call: Any, arguments: Any, keywords: Any, context: Any) -> Any:
        nonlocal block
        result, module = call(*arguments, **keywords), context.module
        block += context.method_name == "begin_block"
        if module.path and module.has_variable("params", "kernel"):
            kernel = module.get_variable("params", "kernel").shape
            found.append(Layer(module.path, kernel, math.prod(kernel) * result.size // kernel[-1], block))
        elif module.path and "params" in module.variables:
            found.append(Layer(module.path, (), 0, block))
        return result

    initialise = functools.partial(
        Network(backbone, 1, sizes=sizes, blocks=blocks).init, method="feature_maps"
    )
    with nn.intercept_methods(record):
        jax.eval_shape(lambda: initialise(jax.random.key(0), jnp.zeros((1, *shape))))
    return tuple(found)


def first_layers(found: tuple[Layer, ...], count: int) -> tuple[str, ...]:
    """The names of the layers before the one that holds the convolution after the first `count`.

    >>> first_layers(layers("small", (8, 8, 1)), 2)
    ('conv1', 'bn1', 'conv2', 'bn2')
    """
    if not count:
        return ()
    names = list(dict.fromkeys(layer.path[0] for layer in found))
    later = [layer.path[0] for layer in found if layer.convolves][count:]
    return tuple(names[: names.index(later[0])] if later else names)


def trim_kernels(params: dict[str, Any], windows: dict[str, Any]) -> dict[str, Any]:
    """Drops the taps that only meet padding. The function is the same, and the optimiser has less to do."""
    arrays = flatten_dict(params)
    return unflatten_dict(arrays | {path: arrays[path][live] for path, live in _live_taps(windows).items()})


def restore_kernels(
    trimmed: dict[str, Any], whole: dict[str, Any], windows: dict[str, Any]
) -> dict[str, Any]:
    """Undoes `trim_kernels`, taking the dropped taps from `whole`."""
    arrays, first = flatten_dict(trimmed), flatten_dict(whole)
    for path, live in _live_taps(windows).items():
        kernel = np.array(first[path])
        kernel[live] = arrays[path]
        arrays[path] = kernel
    return unflatten_dict(arrays)


def _live_taps(windows: dict[str, Any]) -> dict[tuple[str, ...], tuple[slice, ...]]:
    return {path: tuple(window.live for window in axes) for path, axes in flatten_dict(windows).items()}
