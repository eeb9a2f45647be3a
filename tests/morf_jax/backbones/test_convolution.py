import functools

import jax
import numpy as np
import pytest

from morf_jax.backbones import convolution, winograd
from morf_jax.backbones.layers import max_pool
from morf_jax.backbones.window import Window

# height, width, kernel size, stride
SHAPES = [
    (1, 1, 3, 1),
    (2, 2, 3, 2),
    (2, 5, 3, 1),
    (8, 8, 3, 1),
    (13, 10, 3, 1),
    (9, 8, 3, 2),
    (6, 7, 1, 2),
    (3, 1, 7, 2),
    (21, 18, 7, 2),
]


def with_gradients(function, *arrays):
    @jax.jit
    def run(*arrays):
        outputs, pullback = jax.vjp(function, *arrays)
        return outputs, *pullback(np.random.default_rng(1).normal(size=outputs.shape).astype(outputs.dtype))

    return run(*arrays)


def reference(maps, kernel, stride):
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(
        maps, kernel, (stride, stride), padding, dimension_numbers=("HWNC", "HWIO", "HWNC")
    )


@pytest.mark.parametrize(("height", "width", "size", "stride"), SHAPES)
def test_every_way_equals_lax_conv_with_its_gradients(float64, height, width, size, stride):
    random = np.random.default_rng(0)
    maps, kernel = random.normal(size=(height, width, 2, 3)), random.normal(size=(size, size, 3, 5))
    rows, columns = Window(height, size, stride), Window(width, size, stride)
    expected = with_gradients(functools.partial(reference, stride=stride), maps, kernel)
    ways = [convolution.by_lax, convolution.by_patches]
    if (size, stride) in [(3, 1), (7, 2)]:
        ways.append(winograd.by_winograd)
    for way in ways:
        found = with_gradients(
            lambda x, k, way=way: way(x, k[rows.live, columns.live], rows, columns), maps, kernel
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-10, err_msg=way.__name__)


@pytest.mark.parametrize(
    ("side", "channels", "size", "stride"),
    [(16, 32, 3, 1), (16, 32, 7, 2), (17, 16, 3, 2), (16, 192, 3, 1), (4, 512, 3, 1)],
    ids=["tiles", "phases", "slices", "shared tiles", "shared small tiles"],
)
def test_the_ways_of_large_layers_stay_accurate_in_float32(side, channels, size, stride):
    random = np.random.default_rng(0)
    maps = random.normal(size=(side, side, 8, channels)).astype("f")
    kernel = random.normal(size=(size, size, channels, channels)).astype("f")
    window = Window(side, size, stride)
    found = with_gradients(lambda x, k: convolution.convolve(x, k, window, window), maps, kernel)
    expected = with_gradients(functools.partial(reference, stride=stride), maps, kernel)
    for ours, theirs in zip(found, expected, strict=True):
        assert np.linalg.norm(ours - theirs) < 1e-5 * np.linalg.norm(theirs)


@pytest.mark.parametrize(("size", "padding"), [(2, 0), (3, 1)])
def test_pooling_equals_reduce_window(size, padding):
    def theirs(x):
        edges = [(padding, padding)] * 2 + [(0, 0)] * 2
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (size, size, 1, 1), (2, 2, 1, 1), edges)

    maps = np.random.default_rng(0).normal(size=(7, 6, 2, 3)).astype("f")
    found = with_gradients(lambda x: max_pool(x, size, padding), maps)
    for ours, expected in zip(found, with_gradients(theirs, maps), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-6)
