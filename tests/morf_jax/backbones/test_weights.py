import functools
import importlib
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

from morf_jax.backbones.network import Network
from morf_jax.backbones.weights import (
    SIZED,
    WEIGHTS,
    as_in_pytorch,
    describe,
    find_backbone,
    find_weights,
    read_weights,
)
from morf_jax.methods.start import first_variables
from morf_jax.options import BACKBONES, ImageOptions
from ordinal_jax.errors import InputError


def feature_maps(path, backbone, images):
    network = Network(backbone, 1)
    variables = read_weights(
        path, jax.eval_shape(network.init, jax.random.key(0), images), describe("", backbone)
    )
    return jax.jit(functools.partial(network.apply, method="feature_maps"))(variables, images)


@pytest.fixture
def peers(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return importlib.import_module("torch_morf")


@pytest.mark.slow
@pytest.mark.parametrize(("backbone", "channels"), [("resnet18", 32), ("resnet50", 3)])
def test_imagenet_features_equal_timms(peers, backbone, channels):
    import torch

    name = f"timm/{backbone}.a1_in1k"
    path = find_weights(name)
    assert find_backbone(path) == backbone
    peer = importlib.import_module("timm_models").create_model(f"hf-hub:{name}", pretrained=True).eval()
    images = np.random.default_rng(0).normal(size=(2, 72, 61, channels if channels == 3 else 1)).astype("f")
    with torch.no_grad():
        expected = peer.forward_features(torch.tensor(images).permute(0, 3, 1, 2).expand(-1, 3, -1, -1))
    assert expected.std() > 0.01
    found = feature_maps(path, backbone, np.broadcast_to(images, (2, 72, 61, channels)))
    np.testing.assert_allclose(found, expected.permute(0, 2, 3, 1), atol=1e-3 * expected.max().item())


@pytest.mark.slow
def test_each_record_is_timms_own(peers):
    importlib.import_module("timm_models")
    for name, record in WEIGHTS.items():
        if record.backbone in SIZED:
            continue
        theirs = importlib.import_module("timm").get_pretrained_cfg(name.removeprefix("timm/"))
        assert (record.mean, record.deviation, record.size) == (theirs.mean, theirs.std, theirs.input_size[1])


@pytest.mark.slow
def test_the_short_resnet_equals_the_first_five_blocks_of_timms(peers):
    import torch

    name = "timm/resnet18.a1_in1k"
    peer = importlib.import_module("timm_models").create_model(f"hf-hub:{name}", pretrained=True).eval()
    peer.layer3, peer.layer4 = peer.layer3[:1], torch.nn.Identity()
    images = np.random.default_rng(0).normal(size=(2, 72, 61, 3)).astype("f")
    with torch.no_grad():
        expected = peer.forward_features(torch.tensor(images).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    assert expected.std() > 0.01
    found = feature_maps(find_weights(name), "resnet18_short", images)
    np.testing.assert_allclose(found, expected, atol=1e-3 * expected.max().item())


@pytest.mark.slow
def test_a_local_vgg_with_biases_gives_pytorchs_features(peers, tmp_path):
    import safetensors.torch
    import torch

    torch.manual_seed(0)
    backbone, peer = "vgg16", peers.Vgg16(3, 1, bias=True)
    with torch.no_grad():
        for _ in range(25):  # so that the running statistics fit the weights
            peer(torch.randn(4, 3, 32, 32))
    safetensors.torch.save_file(peer.state_dict(), tmp_path / "weights")
    assert find_backbone(tmp_path / "weights") == backbone
    images, peer.output = (
        np.random.default_rng(0).normal(size=(2, 72, 61, 3)).astype("f"),
        torch.nn.Identity(),
    )
    with torch.no_grad():
        expected = peer.eval()(torch.tensor(images).permute(0, 3, 1, 2))
    assert expected.std() > 0.01
    found = feature_maps(tmp_path / "weights", backbone, images).mean((1, 2))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("backbone", ["resnet18", "resnet18_short"])
def test_the_weights_of_a_deeper_network_are_not_cut_to_fit(backbone, tmp_path):
    images = np.zeros((1, 32, 32, 3), "f")
    deeper, like = (
        jax.eval_shape(Network(name, 1).init, jax.random.key(0), images) for name in ("resnet34", backbone)
    )
    arrays = flatten_dict(deeper["params"]) | flatten_dict(deeper["batch_stats"])
    tensors = {as_in_pytorch(path): np.zeros(array.shape[::-1], np.int8) for path, array in arrays.items()}
    safetensors.numpy.save_file(tensors, tmp_path / "weights")
    with pytest.raises(InputError, match=f"has layer1.2.conv1.weight, which `backbone={backbone}` lacks"):
        read_weights(tmp_path / "weights", like, describe("", backbone))


def test_files_that_do_not_fit_are_named(tmp_path):
    images, path = np.zeros((1, 32, 32, 1), "f"), tmp_path / "weights.safetensors"
    path.write_text("not weights")
    with pytest.raises(InputError, match="not a safetensors file"):
        feature_maps(path, "resnet18", images)
    safetensors.numpy.save_file({"conv1.weight": np.zeros((64, 3, 5, 5))}, path)
    with pytest.raises(InputError, match=r"no conv1\.weight that fits `backbone=resnet18"):
        feature_maps(path, "resnet18", images)
    with pytest.raises(InputError, match="a network that we cannot read"):
        describe(str(path))


@pytest.mark.parametrize("backbone", [name for name in BACKBONES if name not in SIZED])
def test_the_backbone_is_found_from_its_kernels(backbone, tmp_path):
    like = jax.eval_shape(Network(backbone, 2).init, jax.random.key(0), np.zeros((1, 32, 32, 3), "f"))
    kernels = {
        f"{name}.weight": np.zeros(like["params"][name]["kernel"].shape[::-1], np.int8)
        for name in like["windows"]
    }
    classifier = {"pre_logits.fc1.weight": np.zeros((4, 512, 7, 7), np.int8)}  # as in timm's VGG
    safetensors.numpy.save_file(kernels | classifier, tmp_path / "weights")
    assert find_backbone(tmp_path / "weights") == backbone


def test_a_download_that_breaks_off_gets_a_message(monkeypatch):
    class RemoteProtocolError(Exception):
        """As in httpx, it is no OSError."""

    def broken_off(*arguments, **options):
        raise RemoteProtocolError("peer closed connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", broken_off)
    with pytest.raises(InputError, match=r"peer closed connection.*try again"):
        find_weights("timm/resnet18.a1_in1k")


def test_training_starts_from_the_weights_in_their_own_backbone(tmp_path):
    shape, random = (32, 32, 3), np.random.default_rng(0)
    like = jax.eval_shape(Network("small", 2).init, jax.random.key(0), np.zeros((1, *shape), "f"))
    tensors = {
        f"{name}.weight": random.random(like["params"][name]["kernel"].shape[::-1])
        for name in like["windows"]
    }
    for name, layer in like["batch_stats"].items():
        for part in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{name}.{part}"] = random.random(layer["mean"].shape)
    safetensors.numpy.save_file(tensors, tmp_path / "weights")
    options = ImageOptions(pretrained=str(tmp_path / "weights"))
    record = describe(options.pretrained)
    assert record.backbone == "small"

    variables, _ = first_variables(Network("small", 2), shape, options, record)
    assert jax.tree.structure(variables) == jax.tree.structure(like)
    kernel = variables["params"]["conv2"]["kernel"]
    np.testing.assert_allclose(kernel.transpose(3, 2, 0, 1), tensors["conv2.weight"], 1e-6)
    assert kernel.dtype == np.float32 and variables["params"]["output"]["kernel"].std() > 0
