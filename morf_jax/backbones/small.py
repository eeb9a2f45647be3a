"""A five-layer CNN that trains in minutes on a CPU."""

import jax

from morf_jax.backbones.layers import Unit


def small(unit: Unit, x: jax.Array) -> jax.Array:
    # Extra strided layers bring a larger image down to the 32 pixels that the rest is made for.
    stages = 0
    while max(x.shape[:2]) > 48:
        x = jax.nn.relu(unit(f"reduce{stages}", f"reduce_bn{stages}", x, 16, stride=2))
        stages += 1
    for i, (features, stride) in enumerate([(32, 2), (32, 1), (64, 2), (64, 1), (128, 2)], start=1):
        x = jax.nn.relu(unit(f"conv{i}", f"bn{i}", x, features, stride=stride))
    return x
