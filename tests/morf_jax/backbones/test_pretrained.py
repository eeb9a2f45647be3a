import importlib
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

from morf_jax.backbones.network import Network
from morf_jax.backbones.pretrained import find_weights, read_weights
from ordinal_jax.errors import InputError


def features(path, backbone, images):
    """Our pooled features, read through a dense layer that is the identity."""
    network = Network(backbone, 512)
    variables = read_weights(path, jax.eval_shape(network.init, jax.random.key(0), images), backbone)
    variables["params"]["output"] = {"kernel": np.eye(512), "bias": np.zeros(512)}
    return jax.jit(network.apply)(variables, images)


@pytest.fixture
def peers(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return importlib.import_module("torch_morf")


def assert_equals_pytorch(peer, path, backbone, channels):
    import torch

    images = np.random.default_rng(0).normal(size=(2, 72, 61, channels if channels == 3 else 1)).astype("f")
    peer.output = torch.nn.Identity()
    with torch.no_grad():
        expected = peer.eval()(torch.tensor(images).permute(0, 3, 1, 2).expand(-1, 3, -1, -1)).numpy()
    assert expected.std() > 0.01
    found = features(path, backbone, np.broadcast_to(images, (2, 72, 61, channels)))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("channels", [3, 1, 32])
def test_imagenet_features_equal_pytorchs(peers, channels):
    import safetensors.torch

    path, peer = find_weights("timm/resnet18.a1_in1k"), peers.make_network("resnet18", 3, 1000)
    weights = safetensors.torch.load_file(path)
    peer.load_state_dict({name.replace("fc.", "output."): value for name, value in weights.items()})
    assert_equals_pytorch(peer, path, "resnet18", channels)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["resnet34", "vgg16"])
def test_a_local_file_gives_pytorchs_features(peers, backbone, tmp_path):
    import safetensors.torch
    import torch

    torch.manual_seed(0)
    peer = peers.Vgg16(3, 1, bias=True) if backbone == "vgg16" else peers.make_network(backbone, 3, 1)
    with torch.no_grad():
        for _ in range(25):  # so that the running statistics fit the weights
            peer(torch.randn(4, 3, 48, 48))
    safetensors.torch.save_file(peer.state_dict(), tmp_path / "weights")
    assert_equals_pytorch(peer, tmp_path / "weights", backbone, 3)
    with pytest.raises(InputError, match="--backbone=resnet18"):
        features(tmp_path / "weights", "resnet18", np.zeros((1, 32, 32, 3), "f"))


def test_files_that_do_not_fit_are_named(tmp_path):
    images, path = np.zeros((1, 32, 32, 1), "f"), tmp_path / "weights.safetensors"
    path.write_text("not weights")
    with pytest.raises(InputError, match="not a safetensors file"):
        features(path, "resnet18", images)
    safetensors.numpy.save_file({"conv1.weight": np.zeros((64, 3, 5, 5))}, path)
    with pytest.raises(InputError, match=r"no conv1\.weight that fits --backbone=resnet18"):
        features(path, "resnet18", images)
