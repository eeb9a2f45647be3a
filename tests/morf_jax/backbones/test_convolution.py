import functools

import jax
import numpy as np
import pytest

from morf_jax.backbones import convolution, winograd
from morf_jax.backbones.pooling import max_pool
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
    ways = [convolution.by_lax, convolution.by_patches, convolution.directly]
    if (size, stride) in [(3, 1), (7, 2)]:
        ways.append(winograd.by_winograd)
    for way in ways:
        found = with_gradients(
            lambda x, k, way=way: way(x, k[rows.live, columns.live], rows, columns, x.dtype), maps, kernel
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-10, err_msg=way.__name__)


@pytest.mark.parametrize(
    ("side", "channels", "size", "stride"),
    [(16, 32, 3, 1), (16, 32, 7, 2), (17, 16, 3, 2), (4, 256, 3, 1), (18, 3, 7, 2)],
    ids=["tiles", "phases", "patches", "small tiles", "first layer"],
)
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-5), ("bfloat16", 2e-2)])
def test_the_ways_of_large_layers_stay_accurate(side, channels, size, stride, dtype, error):
    random = np.random.default_rng(0)
    maps = random.normal(size=(side, side, 8, channels)).astype("f")
    kernel = random.normal(size=(size, size, channels, channels)).astype("f")
    window = Window(side, size, stride)
    found = with_gradients(lambda x, k: convolution.convolve(x, k, window, window, dtype), maps, kernel)
    expected = with_gradients(functools.partial(reference, stride=stride), maps, kernel)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == np.float32
        assert np.linalg.norm(ours - theirs) < error * np.linalg.norm(theirs)


def second_order(loss):
    return jax.grad(lambda x, k: (jax.grad(loss, 1)(x, k) ** 2).sum(), (0, 1))


def sharded(loss):
    mesh, whole, parts = jax.sharding.Mesh(jax.devices()[:2], "d"), jax.P(), jax.P(None, None, "d")
    return jax.shard_map(jax.grad(loss, (0, 1)), mesh=mesh, in_specs=(parts, whole), out_specs=(parts, whole))


def exported(loss):
    def run(x, k):
        shapes = jax.export.symbolic_args_specs((x, k), ("_, _, batch, _", None))
        return jax.export.export(jax.jit(jax.value_and_grad(loss, (0, 1))))(*shapes).call(x, k)

    return run


TRANSFORMS = {
    "jvp": lambda loss: lambda x, k: jax.jvp(loss, (x, k), (x, k)),
    "vmap": lambda loss: jax.vmap(lambda x, k: jax.grad(loss, (0, 1))(x[:, :, None], k), (2, None)),
    "second order": second_order,
    "shard_map": sharded,
    "export": exported,
}


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize(
    ("channels", "errors"), [(3, (0, 2e-2)), (16, (1e-5, 2e-2))], ids=["direct", "rounded"]
)
def test_our_primitives_work_under_a_users_transforms(name, channels, errors):
    random, window = np.random.default_rng(0), Window(5, 3, 1)
    maps, kernel = (
        random.normal(size=(5, 5, 2, channels)).astype("f"),
        random.normal(size=(3, 3, channels, 4)).astype("f"),
    )

    def results(convolve):
        return jax.jit(TRANSFORMS[name](lambda x, k: (convolve(x, k) ** 2).sum()))(maps, kernel)

    found = results(lambda x, k: convolution.convolve(x, k, window, window, "bfloat16"))
    expected = results(functools.partial(reference, stride=1))
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert errors[0] <= np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < errors[1]


@pytest.mark.parametrize(("size", "padding"), [(2, 0), (3, 1)])
def test_pooling_equals_reduce_window(size, padding):
    def theirs(x):
        edges = [(padding, padding)] * 2 + [(0, 0)] * 2
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (size, size, 1, 1), (2, 2, 1, 1), edges)

    maps = np.random.default_rng(0).normal(size=(7, 6, 2, 3)).astype("f")
    maps[:, :, 0] = -1  # a plain background, where every window has a tie
    found = with_gradients(lambda x: max_pool(x, size, padding), maps)
    for ours, expected in zip(found, with_gradients(theirs, maps), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-6)
