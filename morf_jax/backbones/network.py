"""A backbone, average pooling and one dense layer; and the trimming of its kernels."""

import pkgutil
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.backbones.layers import BatchNorm, Conv, Stride, Unit, windows_of
from morf_jax.backbones.window import Window
from morf_jax.options import BACKBONES, VOLUME_BACKBONES

_EARLY_LAYER = 3


class Network(nn.Module):
    """Maps `(batch, height, width, channels)` to `(batch, num_outputs)`.

    Given `(batch, depth, height, width, channels)`, it is the backbone's form for volumes.

    Its three stages can also be run apart, as in `network.apply(variables, images, method="feature_maps")`:
    the whole is `head(pool(feature_maps(images)))`.

    Attributes:
        axis_name: the `pmap` axis over which batch norm is synchronised in training.
        conv_dtype: the type that convolutions compute in; by default the input's.
        pooling: "whole" averages all of the last map, and "centre" the middle half of each side.
        frozen: the names of layers, from `first_layers`, that no gradient is carried back to.
    """

    backbone: str
    num_outputs: int
    axis_name: str | None = None
    conv_dtype: str | None = None
    pooling: str = "whole"
    frozen: tuple[str, ...] = ()

    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        return self.head(self.pool(self.feature_maps(images, train)))

    @nn.compact
    def feature_maps(self, images: jax.Array, train: bool = False) -> jax.Array:
        """The backbone's last maps, `(batch, rows, columns, features)`, or with slices before the rows."""

        def unit(
            conv: str, norm: str, x: jax.Array, features: int, size: int = 3, stride: Stride = 1
        ) -> jax.Array:
            x = Conv(features, size, stride, self.conv_dtype or x.dtype, name=conv)(x)
            x = BatchNorm(train, self.axis_name, name=norm)(x)
            self.sow("intermediates", "maps", x)
            return jax.lax.stop_gradient(x) if conv in self.frozen else x

        maps = _backbone(self.backbone, images.ndim - 2)(unit, jnp.moveaxis(images, 0, -2))
        return jnp.moveaxis(maps, -2, 0)

    def pool(self, maps: jax.Array) -> jax.Array:
        """Averages feature maps to `(batch, features)`. It needs no variables."""
        if self.pooling == "centre":
            maps = maps[:, *(slice(side // 4, side - side // 4) for side in maps.shape[1:-1])]
        return maps.mean(tuple(range(1, maps.ndim - 1)))

    def early_features(self) -> jax.Array:
        """The mean of an early layer's maps, after `feature_maps`. It needs "intermediates" to be mutable."""
        maps: jax.Array = self.get_variable("intermediates", "maps")[_EARLY_LAYER]
        return jax.nn.relu(maps).reshape(-1, *maps.shape[-2:]).mean(0)

    @nn.compact
    def head(self, features: jax.Array) -> jax.Array:
        """The dense layer, on the last axis."""
        return nn.Dense(self.num_outputs, param_dtype=features.dtype, name="output")(features)


def _backbone(name: str, axes: int) -> Callable[[Unit, jax.Array], jax.Array]:
    return pkgutil.resolve_name((VOLUME_BACKBONES if axes == 3 else BACKBONES)[name])


def convolutions(backbone: str, shape: tuple[int, ...]) -> dict[str, tuple[list[Window], int, int]]:
    """Each convolution's windows, channels and features, for one input of this shape. Nothing is computed."""
    return {conv: sizes for (conv, _), sizes in _units(backbone, shape).items()}


def first_layers(backbone: str, shape: tuple[int, ...], count: int | None) -> tuple[str, ...]:
    """The names of the first `count` convolutions, or of all, and of their batch norms.

    >>> first_layers("resnet18", (64, 64, 1), 2)
    ('conv1', 'bn1', 'layer1.0.conv1', 'layer1.0.bn1')
    """
    units = list(_units(backbone, shape))[:count] if count != 0 else []
    return tuple(name for names in units for name in names)


def _units(backbone: str, shape: tuple[int, ...]) -> dict[tuple[str, str], tuple[list[Window], int, int]]:
    found = {}

    def unit(
        conv: str, norm: str, x: jax.Array, features: int, size: int = 3, stride: Stride = 1
    ) -> jax.Array:
        windows = windows_of(x, size, stride)
        found[conv, norm] = windows, x.shape[-1], features
        return jnp.zeros((*(window.outputs for window in windows), 1, features))

    jax.eval_shape(lambda: _backbone(backbone, len(shape) - 1)(unit, jnp.zeros((*shape[:-1], 1, shape[-1]))))
    return found


def trim_kernels(params: dict[str, Any], windows: dict[str, Any]) -> dict[str, Any]:
    """Drops the taps that only meet padding. The function is the same, and the optimiser has less to do."""
    return params | {name: {"kernel": params[name]["kernel"][_live(windows[name])]} for name in windows}


def restore_kernels(
    trimmed: dict[str, Any], whole: dict[str, Any], windows: dict[str, Any]
) -> dict[str, Any]:
    """Undoes `trim_kernels`, taking the dropped taps from `whole`."""
    restored = dict(trimmed)
    for name in windows:
        kernel = np.array(whole[name]["kernel"])
        kernel[_live(windows[name])] = trimmed[name]["kernel"]
        restored[name] = {"kernel": kernel}
    return restored


def _live(layer: dict[str, Any]) -> tuple[slice, ...]:
    return tuple(window.live for window in layer["kernel"])
