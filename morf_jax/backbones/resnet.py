"""ResNet-18, ResNet-34 and ResNet-50 (He, Zhang, Ren and Sun, 2016)."""

import functools
from collections.abc import Callable, Sequence

import jax

from morf_jax.backbones.layers import Unit
from morf_jax.backbones.pooling import max_pool


def _basic(unit: Unit, name: str, x: jax.Array, width: int, stride: int) -> jax.Array:
    x = jax.nn.relu(unit(f"{name}.conv1", f"{name}.bn1", x, width, stride=stride))
    return unit(f"{name}.conv2", f"{name}.bn2", x, width)


def _bottleneck(unit: Unit, name: str, x: jax.Array, width: int, stride: int) -> jax.Array:
    """The stride is in the 3×3 layer, as in torchvision and timm."""
    x = jax.nn.relu(unit(f"{name}.conv1", f"{name}.bn1", x, width, size=1))
    x = jax.nn.relu(unit(f"{name}.conv2", f"{name}.bn2", x, width, stride=stride))
    return unit(f"{name}.conv3", f"{name}.bn3", x, 4 * width, size=1)


def _resnet(branch: Callable[..., jax.Array], blocks: Sequence[int], unit: Unit, x: jax.Array) -> jax.Array:
    x = jax.nn.relu(max_pool(unit("conv1", "bn1", x, 64, size=7, stride=2), size=3, padding=1))
    for stage, count in enumerate(blocks):
        for block in range(count):
            name, stride = f"layer{stage + 1}.{block}", 2 if stage > 0 and block == 0 else 1
            y = branch(unit, name, x, 64 * 2**stage, stride)
            if x.shape[-1] != y.shape[-1]:
                x = unit(f"{name}.downsample.0", f"{name}.downsample.1", x, y.shape[-1], 1, stride)
            x = jax.nn.relu(x + y)
    return x


resnet18 = functools.partial(_resnet, _basic, (2, 2, 2, 2))
resnet18_short = functools.partial(_resnet, _basic, (2, 2, 1))
"""The first five of ResNet-18's eight blocks, with a seventh of its weights."""
resnet34 = functools.partial(_resnet, _basic, (3, 4, 6, 3))
resnet50 = functools.partial(_resnet, _bottleneck, (3, 4, 6, 3))
