"""ResNet-18 and ResNet-34 (He, Zhang, Ren and Sun, 2016)."""

import functools
from collections.abc import Sequence

import jax

from morf_jax.backbones.layers import Unit, max_pool


def _resnet(blocks: Sequence[int], unit: Unit, x: jax.Array) -> jax.Array:
    x = jax.nn.relu(max_pool(unit("conv1", "bn1", x, 64, size=7, stride=2), size=3, padding=1))
    for stage, count in enumerate(blocks):
        for block in range(count):
            name, features = f"layer{stage + 1}.{block}", 64 * 2**stage
            stride = 2 if stage > 0 and block == 0 else 1
            y = jax.nn.relu(unit(f"{name}.conv1", f"{name}.bn1", x, features, stride=stride))
            y = unit(f"{name}.conv2", f"{name}.bn2", y, features)
            if stride == 2:
                x = unit(f"{name}.downsample.0", f"{name}.downsample.1", x, features, size=1, stride=2)
            x = jax.nn.relu(x + y)
    return x


resnet18 = functools.partial(_resnet, (2, 2, 2, 2))
resnet34 = functools.partial(_resnet, (3, 4, 6, 3))
