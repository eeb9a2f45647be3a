import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

from morf_jax.backbones.layers import BatchNorm
from morf_jax.backbones.network import Network, restore_kernels, trim_kernels
from morf_jax.options import BACKBONES


def size(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


@pytest.mark.parametrize(
    ("backbone", "count"),
    # torchvision's published counts. Its VGG has dense layers of 123,642,856 parameters, and 4,224 biases.
    [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
        ("vgg16", 138_365_992 - 123_642_856 - 4_224 + 513_000),
    ],
)
def test_the_backbones_are_the_standard_ones(backbone, count):
    like = jax.eval_shape(Network(backbone, 1000).init, jax.random.key(0), np.zeros((1, 32, 32, 3), "f"))
    assert size(like["params"]) == count


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(4, 7, 1), (70, 2, 3)])
def test_trimming_changes_nothing_and_can_be_undone(shape):
    network, images = Network("small", 3), np.random.default_rng(0).normal(size=(2, *shape)).astype("f")
    whole = jax.jit(network.init)(jax.random.key(0), images)
    trimmed = trim_kernels(whole["params"], whole["windows"])
    assert size(trimmed) < size(whole["params"]) / 2
    apply = jax.jit(network.apply)
    np.testing.assert_allclose(apply(whole | {"params": trimmed}, images), apply(whole, images), atol=1e-6)
    restored = restore_kernels(trimmed, whole["params"], whole["windows"])
    chex.assert_trees_all_equal(restored, whole["params"])


@pytest.mark.parametrize(("pooling", "kept"), [("whole", np.s_[:, :]), ("centre", np.s_[:, 1:3, 2:6])])
def test_pooling_averages_its_part_of_the_map(pooling, kept, monkeypatch):
    monkeypatch.setattr("morf_jax.backbones.small.small", lambda unit, maps: maps)
    images = np.random.default_rng(0).normal(size=(2, 4, 8, 3)).astype("f")
    identity = {"params": {"output": {"kernel": np.eye(3), "bias": np.zeros(3)}}}
    found = Network("small", 3, pooling=pooling).apply(identity, images)
    np.testing.assert_allclose(found, images[kept].mean((1, 2)), atol=1e-6)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_no_layer_needs_to_know_the_batch_size(backbone):
    network, (batch,) = Network(backbone, 3), jax.export.symbolic_shape("batch")
    images = jax.ShapeDtypeStruct((batch, 64, 64, 16), "float32")
    outputs, _ = jax.eval_shape(network.init_with_output, jax.random.key(0), images)
    assert outputs.shape == (batch, 3)


@pytest.mark.slow
def test_the_stages_make_up_the_whole():
    network, images = Network("small", 3), np.random.default_rng(0).normal(size=(2, 16, 24, 1)).astype("f")
    whole, variables = jax.jit(network.init_with_output)(jax.random.key(0), images)
    maps = jax.jit(lambda images: network.apply(variables, images, method="feature_maps"))(images)
    assert maps.shape == (2, 2, 3, 128)
    np.testing.assert_allclose(network.apply(variables, network.pool(maps), method="head"), whole, atol=1e-6)


@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_equals_flaxs(train):
    random = np.random.default_rng(0)
    maps, theirs = random.normal(2, 3, (4, 5, 2, 3)).astype("f"), nn.BatchNorm(not train, momentum=0.9)
    start = theirs.init(jax.random.key(0), maps)
    chex.assert_trees_all_equal(BatchNorm(train, None).init(jax.random.key(0), maps), start)
    variables = jax.tree.map(lambda array: random.uniform(0.5, 2, array.shape).astype("f"), start)
    found, expected = (
        norm.apply(variables, maps, mutable="batch_stats") for norm in (BatchNorm(train, None), theirs)
    )
    chex.assert_trees_all_close(found, expected, atol=1e-5)
