import functools

import jax
import numpy as np
import pytest

from morf_jax.kernels import cpu, winograd
from morf_jax.kernels.convolution import by_lax, convolve
from morf_jax.kernels.direct import directly
from morf_jax.kernels.pooling import max_pool
from morf_jax.kernels.window import Window

slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def layer(sides, channels, size, strides, dtype=float, rows=2, features=5):
    """Maps, a kernel, its windows, and `lax.conv` with PyTorch's padding."""
    random, axes = np.random.default_rng(0), "DHW"[-len(sides) :]
    maps = random.normal(size=(rows, *sides, channels))
    kernel = random.normal(size=(*[size] * len(sides), channels, features))
    strides = np.broadcast_to(strides, len(sides)).tolist()
    windows = [Window(side, size, stride) for side, stride in zip(sides, strides, strict=True)]

    def reference(maps, kernel):
        padding, numbers = [(size // 2,) * 2] * len(sides), (f"N{axes}C", f"{axes}IO", f"N{axes}C")
        return jax.lax.conv_general_dilated(maps, kernel, strides, padding, dimension_numbers=numbers)

    return maps.astype(dtype), kernel.astype(dtype), windows, reference


def with_gradients(function):
    def run(*arrays):
        outputs, pullback = jax.vjp(function, *arrays)
        return outputs, *pullback(np.random.default_rng(1).normal(size=outputs.shape).astype(outputs.dtype))

    return run


def errors(functions, reference, *arrays, transform=with_gradients):
    """Of each function's results against the reference's, as shares of their norms."""
    *found, expected = jax.jit(lambda *a: [transform(one)(*a) for one in (*functions, reference)])(*arrays)
    pairs = [pair for one in found for pair in zip(*map(jax.tree.leaves, (one, expected)), strict=True)]
    assert all((ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) for ours, theirs in pairs)
    return np.array([np.linalg.norm(np.subtract(*pair)) / np.linalg.norm(pair[1]) for pair in pairs])


@pytest.mark.parametrize(
    ("sides", "size", "stride"),
    [
        ((2, 5), 3, 1),
        ((9, 8), 3, 2),
        ((6, 7), 1, 2),
        ((21, 18), 7, 2),
        slow((1, 1), 3, 1),
        slow((70, 66), 7, 2),
        slow((2, 2), 3, 2),
        slow((13, 10), 3, 1),
        slow((3, 1), 7, 2),
    ],
)
def test_every_way_equals_lax_conv_with_its_gradients(float64, sides, size, stride):
    maps, kernel, windows, reference = layer(sides, 3, size, stride)
    ways = [by_lax, cpu.by_patches, directly, *[winograd.by_winograd] * ((size, stride) in [(3, 1), (7, 2)])]
    live = tuple(window.live for window in windows)
    functions = [lambda x, k, way=way: way(x, k[live], windows, x.dtype) for way in ways]
    assert errors(functions, reference, maps, kernel).max() < 1e-11


@pytest.mark.parametrize(
    ("sides", "channels", "size", "strides"),
    [
        ((5, 4, 7), 1, 3, (2, 2, 2)),
        ((3, 6, 5), 8, 3, (1, 2, 2)),
        ((9, 8, 10), 16, 3, (1, 1, 1)),
        slow((3, 5, 4), 16, 3, (1, 1, 1)),
        slow((1, 2, 1), 8, 3, (1, 1, 1)),
        slow((7, 4, 2), 8, 3, (2, 1, 1)),
        slow((4, 3, 5), 8, 1, (2, 1, 2)),
        slow((2, 9, 12), 1, 7, (2, 2, 2)),
        slow((3, 17, 16), 6, 7, (2, 2, 2)),
    ],
)
def test_volumes_equal_lax_conv_with_its_gradients(float64, sides, channels, size, strides):
    maps, kernel, windows, reference = layer(sides, channels, size, strides)
    live = tuple(window.live for window in windows)
    functions = [lambda x, k: convolve(x, k, windows), lambda x, k: by_lax(x, k[live], windows, x.dtype)]
    assert errors(functions, reference, maps, kernel).max() < 1e-12


@pytest.mark.parametrize(
    ("sides", "channels", "size", "stride"),
    [
        ((16, 16), 32, 3, 1),
        slow((16, 16), 32, 7, 2),
        slow((17, 17), 16, 3, 2),
        slow((4, 4), 256, 3, 1),
        slow((18, 18), 3, 7, 2),
        slow((8, 8, 8), 32, 3, 1),
    ],
    ids=["tiles", "phases", "patches", "small tiles", "first layer", "volumes"],
)
def test_the_ways_of_large_layers_stay_accurate(sides, channels, size, stride):
    maps, kernel, windows, reference = layer(sides, channels, size, stride, "f", rows=8, features=channels)
    functions = [functools.partial(convolve, windows=windows, dtype=name) for name in ("float32", "bfloat16")]
    exact, rounded = errors(functions, reference, maps, kernel).reshape(2, -1)
    assert exact.max() < 1e-5 and rounded.max() < 2e-2


def second_order(loss):
    return jax.grad(lambda x, k: (jax.grad(loss, 1)(x, k) ** 2).sum(), (0, 1))


def sharded(loss):
    mesh, specs = jax.sharding.Mesh(jax.devices()[:2], "d"), (jax.P("d"), jax.P())
    return jax.shard_map(jax.grad(loss, (0, 1)), mesh=mesh, in_specs=specs, out_specs=specs)


TRANSFORMS = {
    "jvp": lambda loss: lambda x, k: jax.jvp(loss, (x, k), (x, k)),
    "second order under vmap": lambda loss: jax.vmap(lambda x, k: second_order(loss)(x[None], k), (0, None)),
    "shard_map": sharded,
}


@pytest.mark.parametrize("name", TRANSFORMS)
@pytest.mark.parametrize(("channels", "least"), [(3, 0), (16, 1e-5)], ids=["direct", "rounded"])
def test_our_primitives_work_under_a_users_transforms(name, channels, least):
    maps, kernel, windows, reference = layer((5, 5), channels, 3, 1, "f")

    def transform(function):
        return TRANSFORMS[name](lambda x, k: (function(x, k) ** 2).sum())

    ours = functools.partial(convolve, windows=windows, dtype="bfloat16")
    found = errors([ours], reference, maps, kernel, transform=transform)
    assert least <= found.min() and found.max() < 2e-2


@pytest.mark.parametrize("name", ["gradients", *map(slow, TRANSFORMS)])
def test_a_batch_in_parts_gives_what_the_whole_does(float64, name, monkeypatch):
    monkeypatch.setattr(cpu, "CACHED", 100)
    maps, kernel, windows, reference = layer((5, 4), 16, 3, 1, rows=12, features=1)

    def ours(x, k):
        return cpu.convolve_planes(x, k, windows, x.dtype)

    def transform(function):
        return TRANSFORMS.get(name, with_gradients)(lambda x, k: (function(x, k) ** 2).sum())

    assert "scan" in str(jax.make_jaxpr(ours)(maps[:6], kernel))
    assert errors([ours], reference, maps, kernel, transform=transform).max() < 1e-11


@pytest.mark.parametrize("sides", [(8, 8), (8, 8, 8)])
def test_only_a_cpu_gets_our_kernels_and_an_export_does_not(sides):
    maps, kernel, windows, reference = layer(sides, 16, 3, 1, "f")
    function = jax.jit(functools.partial(convolve, windows=windows))
    traced = jax.jit(with_gradients(function)).trace(maps, kernel)
    on_cpu, on_gpu = (traced.lower(lowering_platforms=(name,)).as_text() for name in ("cpu", "cuda"))
    shapes = jax.export.symbolic_args_specs((maps, kernel), ("batch, ...", None))
    exported = jax.export.export(function, platforms=("cpu", "cuda"))(*shapes)
    assert "gather" in on_cpu and "stablehlo.convolution" not in on_cpu
    for text in (on_gpu, exported.mlir_module()):
        assert "stablehlo.convolution" in text and "gather" not in text and "dot_general" not in text
    np.testing.assert_allclose(exported.call(maps, kernel), reference(maps, kernel), atol=1e-4)


@pytest.mark.parametrize(("size", "padding"), [(2, 0), (3, 1)])
def test_pooling_equals_reduce_window(size, padding):
    def theirs(x):
        edges = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, size, size, 1), (1, 2, 2, 1), edges)

    maps = np.random.default_rng(0).normal(size=(2, 7, 6, 3)).astype("f")
    maps[0] = -1  # a plain background, where every window has a tie
    factor = np.array([2, -1, 0.5], "f")

    def ours(x, factor):
        return max_pool(x, size, padding, factor)

    assert errors([ours], lambda x, factor: theirs(x * factor), maps, factor).max() < 1e-6
    shapes = jax.export.symbolic_args_specs((maps, factor), ("batch, ...", None))
    exported = jax.export.export(jax.jit(ours))(*shapes)
    assert "gather" not in exported.mlir_module()
    np.testing.assert_array_equal(exported.call(maps, factor), theirs(maps * factor))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_pooling_works_under_a_users_transforms(name):
    maps, factor = (np.random.default_rng(0).normal(size=shape).astype("f") for shape in [(2, 4, 6, 3), 3])

    def transform(function):
        return TRANSFORMS[name](lambda x, k: (function(x, k) ** 2).sum())

    def theirs(x, k):
        return (x * k).reshape(-1, 2, 2, 3, 2, 3).max((2, 4))

    assert errors([lambda x, k: max_pool(x, 2, 0, k)], theirs, maps, factor, transform=transform).max() < 1e-6
