"""The convolution and the networks for volumes."""

import functools
import importlib
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

from morf_jax.backbones import convolution3d
from morf_jax.backbones.network import Network, convolutions, restore_kernels, trim_kernels
from morf_jax.backbones.pretrained import find_backbone, find_weights, read_weights
from morf_jax.backbones.window import Window
from morf_jax.options import BACKBONES
from ordinal_jax.errors import InputError

AXES = ("DHWNC", "DHWIO", "DHWNC")
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def layer(sides, channels, size, strides, dtype=float):
    """Maps, a kernel, its windows, and `lax.conv` with PyTorch's padding."""
    random = np.random.default_rng(0)
    maps, kernel = random.normal(size=(*sides, 2, channels)), random.normal(size=(*[size] * 3, channels, 5))
    windows = [Window(side, size, stride) for side, stride in zip(sides, strides, strict=True)]

    def reference(maps, kernel):
        padding = [(size // 2, size // 2)] * 3
        return jax.lax.conv_general_dilated(maps, kernel, strides, padding, dimension_numbers=AXES)

    return maps.astype(dtype), kernel.astype(dtype), windows, reference


def derivatives(convolve, maps, kernel):
    """The outputs and both gradients."""

    @jax.jit
    def run(*arrays):
        outputs, pullback = jax.vjp(convolve, *arrays)
        return outputs, *pullback(np.random.default_rng(1).normal(size=outputs.shape).astype(outputs.dtype))

    return run(maps, kernel)


def errors(found, expected):
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True)
    return [np.linalg.norm(np.subtract(ours, theirs)) / np.linalg.norm(theirs) for ours, theirs in pairs]


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("sides", "channels", "size", "strides"),
    [
        ((5, 4, 7), 1, 3, (2, 2, 2)),
        ((3, 6, 5), 8, 3, (1, 2, 2)),
        ((9, 8, 10), 16, 3, (1, 1, 1)),
        slow((4, 5, 3), 16, 3, (1, 1, 1)),
        slow((1, 2, 1), 8, 3, (1, 1, 1)),
        slow((7, 4, 2), 8, 3, (2, 1, 1)),
        slow((4, 3, 5), 8, 1, (2, 2, 2)),
        slow((2, 9, 12), 1, 7, (2, 2, 2)),
        slow((17, 16, 3), 4, 7, (2, 2, 2)),
    ],
)
def test_values_and_gradients_equal_lax_conv(float64, monkeypatch, backend, sides, channels, size, strides):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    maps, kernel, windows, reference = layer(sides, channels, size, strides)
    found = derivatives(functools.partial(convolution3d.convolve_3d, windows=windows), maps, kernel)
    assert max(errors(found, derivatives(reference, maps, kernel))) < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "least", "most"), [("float32", 0, 1e-5), ("bfloat16", 1e-4, 2e-2)])
def test_a_large_layer_stays_accurate(dtype, least, most):
    maps, kernel, windows, reference = layer((8, 8, 8), 32, 3, (1, 1, 1), "f")
    found = derivatives(lambda x, k: convolution3d.convolve_3d(x, k, windows, dtype), maps, kernel)
    assert all(least < error < most for error in errors(found, derivatives(reference, maps, kernel)))


@pytest.mark.slow
@pytest.mark.parametrize(("channels", "stride"), [(1, 2), (16, 1)])
def test_second_derivatives_work_under_vmap(channels, stride):
    maps, kernel, windows, reference = layer((8, 8, 8), channels, 3, (stride,) * 3, "f")

    def results(convolve):
        gradient = jax.grad(lambda x, k: (convolve(x[..., None, :], k) ** 2).mean(), 1)
        second = jax.grad(lambda x, k: (gradient(x, k) ** 2).sum(), (0, 1))
        return jax.jit(jax.vmap(second, (3, None)))(maps, kernel)

    found = results(functools.partial(convolution3d.convolve_3d, windows=windows))
    assert max(errors(found, results(reference))) < 1e-4


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_takes_any_number_of_volumes(backbone):
    network, (batch,) = Network(backbone, 3), jax.export.symbolic_shape("batch")
    volumes = jax.ShapeDtypeStruct((batch, 5, 4, 3, 2), "float32")
    outputs, variables = jax.eval_shape(network.init_with_output, jax.random.key(0), volumes)
    assert outputs.shape == (batch, 3)
    assert {variables["params"][name]["kernel"].ndim for name in variables["windows"]} == {5}


def test_the_small_backbone_halves_the_long_axes_first():
    windows, *_ = convolutions("small", (20, 160, 90, 1))["conv1"]
    assert [window.length for window in windows] == [20, 40, 45]


def test_centre_pooling_takes_the_middle_of_all_three_axes():
    maps = np.random.default_rng(0).normal(size=(2, 4, 8, 4, 3)).astype("f")
    found = Network("small", 3, pooling="centre").pool(maps)
    np.testing.assert_allclose(found, maps[:, 1:3, 2:6, 1:3].mean((1, 2, 3)), atol=1e-6)


def test_the_small_backbone_for_images_does_not_fit_volumes(tmp_path):
    safetensors.numpy.save_file({"conv1.weight": np.zeros((32, 1, 3, 3))}, tmp_path / "weights")
    like = jax.eval_shape(Network("small", 2).init, jax.random.key(0), np.zeros((1, 2, 2, 2, 1), "f"))
    with pytest.raises(InputError, match=r"no conv1\.weight that fits `backbone=small`"):
        read_weights(tmp_path / "weights", like, "small")


@pytest.mark.slow
def test_inflated_weights_give_equal_slices_the_features_of_the_image():
    network, path = Network("resnet18", 1), find_weights("timm/resnet18.a1_in1k")

    def feature_maps(inputs):
        variables = read_weights(path, jax.eval_shape(network.init, jax.random.key(0), inputs), "resnet18")
        return jax.jit(functools.partial(network.apply, method="feature_maps"))(variables, inputs)

    image = np.random.default_rng(0).normal(size=(1, 40, 33, 1)).astype("f")
    expected, found = feature_maps(image), feature_maps(np.stack([image] * 448, axis=1))
    assert expected.std() > 0.01
    # The last map's slice 7 lies at voxel 224, and sees 217 voxels to either side.
    np.testing.assert_allclose(found[:, 7], expected, atol=1e-3 * expected.max())
    assert not np.allclose(found[:, 0], expected, atol=0.1 * expected.max())


@pytest.mark.slow
@pytest.mark.parametrize(("backbone", "shape"), [("small", (12, 50, 17, 2)), ("resnet18", (9, 34, 12, 1))])
def test_a_networks_values_and_gradients_equal_pytorchs(float64, monkeypatch, tmp_path, backbone, shape):
    import safetensors.torch
    import torch

    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    torch.manual_seed(0)
    peer = importlib.import_module("torch_volumes").make_network(backbone, shape, 3).double()
    safetensors.torch.save_file(peer.state_dict(), tmp_path / "weights")
    volumes, network = np.random.default_rng(0).normal(size=(3, *shape)), Network(backbone, 3)
    expected = peer(torch.tensor(volumes).movedim(-1, 1))
    expected.square().sum().backward()

    like = jax.eval_shape(network.init, jax.random.key(0), volumes)
    variables = read_weights(tmp_path / "weights", like, backbone)
    dense = {"kernel": peer.output.weight.detach().numpy().T, "bias": peer.output.bias.detach().numpy()}
    whole = variables["params"] | {"output": dense}

    def loss(params):
        outputs, _ = network.apply(variables | {"params": params}, volumes, True, mutable="batch_stats")
        return (outputs**2).sum(), outputs

    gradients, found = jax.jit(jax.grad(loss, has_aux=True))(trim_kernels(whole, like["windows"]))
    np.testing.assert_allclose(found, expected.detach(), atol=1e-9)
    gradients = restore_kernels(gradients, jax.tree.map(np.zeros_like, whole), like["windows"])
    theirs = [peer.get_submodule(name).weight.grad.permute(2, 3, 4, 1, 0).numpy() for name in like["windows"]]
    assert max(errors([gradients[name] for name in like["windows"]], theirs)) < 1e-8
    assert backbone == "small" or find_backbone(tmp_path / "weights") == backbone
