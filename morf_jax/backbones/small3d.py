"""A five-layer CNN for volumes that trains in minutes on a CPU."""

import jax

from morf_jax.backbones.layers import Unit

_LONGEST_SIDE = 48


def small(unit: Unit, x: jax.Array) -> jax.Array:
    """It is narrower than the one for images, and strides sooner, since each kernel has 27 taps."""
    # Extra layers halve only the long axes, so that a stack of a few thick slices keeps them.
    stages = 0
    while max(x.shape[:3]) > _LONGEST_SIDE:
        strides = tuple(2 if side > _LONGEST_SIDE else 1 for side in x.shape[:3])
        x = jax.nn.relu(unit(f"reduce{stages}", f"reduce_bn{stages}", x, 8, stride=strides))
        stages += 1
    for i, (features, stride) in enumerate([(16, 2), (32, 2), (32, 1), (64, 2), (64, 1)], start=1):
        x = jax.nn.relu(unit(f"conv{i}", f"bn{i}", x, features, stride=stride))
    return x
