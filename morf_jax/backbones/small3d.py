"""A four-layer CNN for volumes that trains in minutes on a CPU."""

import jax

from morf_jax.backbones.layers import Unit
from morf_jax.backbones.pooling import max_pool

_LONGEST_SIDE = 48


def small(unit: Unit, x: jax.Array) -> jax.Array:
    """It pools where the one for images strides, since Winograd's method saves most at a stride of 1."""
    # Extra layers halve only the long axes, so that a stack of a few thick slices keeps them.
    stages = 0
    while max(x.shape[:3]) > _LONGEST_SIDE:
        strides = tuple(2 if side > _LONGEST_SIDE else 1 for side in x.shape[:3])
        x = jax.nn.relu(unit(f"reduce{stages}", f"reduce_bn{stages}", x, 8, stride=strides))
        stages += 1
    x = jax.nn.relu(max_pool(unit("conv1", "bn1", x, 16, stride=2), size=2, padding=0))
    x = jax.nn.relu(unit("conv2", "bn2", x, 32))
    x = jax.nn.relu(max_pool(unit("conv3", "bn3", x, 64), size=2, padding=0))
    return jax.nn.relu(unit("conv4", "bn4", x, 128))
