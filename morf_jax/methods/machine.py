"""What a backbone's step costs, and how fast this machine works it off."""

import math
import time

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.backbones.convolution import convolve
from morf_jax.backbones.network import convolutions
from morf_jax.backbones.window import Window

_SIDE, _BATCH, _FEATURES = 16, 32, 128
_SECONDS = 0.4
# A whole step of ResNet-18 against this one layer, measured on a CPU. It only has to pick a size.
_EFFICIENCY = 0.5
_NARROW = 3.0


def multiply_adds(backbone: str, *size: int, channels: int = 3) -> int:
    """Of the convolutions, for one image or volume.

    >>> round(multiply_adds("resnet18", 224, 224) / 1e9, 2)  # as in He et al.'s Table 1
    1.81
    """
    return sum(
        math.prod(window.outputs * window.size for window in windows) * before * after
        for windows, before, after in convolutions(backbone, (*size, channels)).values()
    )


def cost(backbone: str, size: tuple[int, ...]) -> float:
    """The `multiply_adds` of ResNet-18 on images that take as long as this network on one input."""
    if len(size) == 2:
        return multiply_adds(backbone, *size)
    return multiply_adds(backbone, *size, channels=1) * (_NARROW if backbone == "small" else 1)


def training_speed(precision: str) -> float:
    """The `multiply_adds` that all devices train on in a second, from a few steps of one typical layer."""
    window = Window(_SIDE, 3, 1)

    def loss(maps: jax.Array, kernel: jax.Array) -> jax.Array:
        return jnp.square(convolve(maps, kernel, window, window, precision)).mean()

    step = jax.jit(jax.grad(loss, (0, 1)))
    shapes = (_SIDE, _SIDE, _BATCH, _FEATURES), (3, 3, _FEATURES, _FEATURES)
    arrays = jax.device_put([np.ones(shape, np.float32) for shape in shapes])
    jax.block_until_ready(step(*arrays))
    seconds: list[float] = []
    while sum(seconds) < _SECONDS or len(seconds) < 3:
        start = time.perf_counter()
        jax.block_until_ready(step(*arrays))
        seconds.append(time.perf_counter() - start)
    workers = jax.process_count() if jax.default_backend() == "cpu" else jax.device_count()
    undisturbed = float(np.quantile(seconds, 0.25))
    return workers * _EFFICIENCY * math.prod(shapes[0]) * 9 * _FEATURES / undisturbed
