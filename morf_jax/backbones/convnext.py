"""ConvNeXt (Liu, Mao, Wu, Feichtenhofer, Darrell and Xie, 2022), and its weights in timm or transformers."""

import re
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from morf_jax.backbones.layers import Backbone, Dense, Patches, layer_norm, scaled
from morf_jax.kernels.convolution import depthwise
from morf_jax.kernels.gelu import gelu

RENAMED = {
    r"^convnext\.": "",
    r"^(head|classifier|layernorm)\..*": "",
    r"^embeddings\.patch_embeddings": "stem.0",
    r"^embeddings\.layernorm": "stem.1",
    r"^encoder\.": "",
    "downsampling_layer": "downsample",
    "layers": "blocks",
    "dwconv": "conv_dw",
    "layernorm": "norm",
    "pwconv": "mlp.fc",
    "layer_scale_parameter": "gamma",
}
"""From the names in a file to ours, which are timm's. What is left without a name is the classifier."""


class ConvNeXt(Backbone):
    """`depths` counts the blocks of each stage. The defaults are those of ConvNeXt-Tiny."""

    depths: tuple[int, ...] = (3, 3, 9, 3)
    widths: tuple[int, ...] = (96, 192, 384, 768)
    patch: int = 4

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = layer_norm(Patches(self.widths[0], self.patch, self.dtype, name="stem.0")(images), "stem.1")
        places = [(stage, block) for stage, depth in enumerate(self.depths) for block in range(depth)]
        for number, (stage, block) in enumerate(self.kept(places)):
            if stage and not block:
                x = layer_norm(x, f"stages.{stage}.downsample.0")
                x = Patches(self.widths[stage], 2, self.dtype, name=f"stages.{stage}.downsample.1")(x)
            branch = Branch(self.dtype, name=f"stages.{stage}.blocks.{block}")(x)
            x = x + self.sometimes(branch, number / len(places))
            self.sow("intermediates", "maps", x)
        return x


class Branch(nn.Module):
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        x = layer_norm(Depthwise(name="conv_dw")(x), "norm")
        x = gelu(Dense(4 * width, self.dtype, name="mlp.fc1")(x), self.dtype)
        x = Dense(width, self.dtype, name="mlp.fc2")(x)
        return scaled(x, self.param("gamma", nn.initializers.constant(1e-6), (width,), x.dtype))


class Depthwise(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (7, 7, 1, x.shape[-1]), x.dtype)
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:], x.dtype)
        return (depthwise(x, kernel) + bias).astype(x.dtype)


def adopt(tensors: dict[str, np.ndarray], config: Mapping[str, Any]) -> dict[str, Any]:
    """The sizes of the network in renamed `tensors`. A `KeyError` means that it is no ConvNeXt."""
    stages = [int(found[1]) for name in tensors if (found := re.match(r"stages\.(\d+).*dw\.bias", name))]
    depths = tuple(map(stages.count, range(max(stages, default=0) + 1)))
    widths = tuple(len(tensors[f"stages.{stage}.blocks.0.conv_dw.bias"]) for stage in range(len(depths)))
    return {"depths": depths, "widths": widths, "patch": tensors["stem.0.weight"].shape[-1]}
