import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

from morf_jax.backbones.layers import Backbone, BatchNorm
from morf_jax.backbones.network import Network, first_layers, layers, restore_kernels, trim_kernels
from morf_jax.methods import stored_network
from morf_jax.options import BACKBONES

KEY = jax.random.key(0)


def drawn(network, images):
    like, random = jax.eval_shape(network.init, jax.random.key(0), images), np.random.default_rng(1)
    return jax.tree.map(lambda array: random.uniform(-0.2, 0.3, array.shape).astype("f"), like)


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


def test_trimming_changes_nothing_and_can_be_undone():
    network, images = Network("small", 3), np.random.default_rng(0).normal(size=(2, 70, 2, 3)).astype("f")
    whole = drawn(network, images)
    trimmed = trim_kernels(whole["params"], whole["windows"])
    assert size(trimmed) < size(whole["params"]) / 2
    apply = jax.jit(lambda params: network.apply(whole | {"params": params}, images, True, mutable=True)[0])
    np.testing.assert_allclose(apply(trimmed), apply(whole["params"]), atol=1e-5)
    restored = restore_kernels(trimmed, whole["params"], whole["windows"])
    chex.assert_trees_all_equal(restored, whole["params"])


class Identity(Backbone):
    def __call__(self, images):
        return images


@pytest.mark.parametrize(("pooling", "kept"), [("whole", np.s_[:, :]), ("centre", np.s_[:, 1:3, 2:6])])
def test_pooling_averages_its_part_of_the_map(pooling, kept, monkeypatch):
    monkeypatch.setitem(BACKBONES, "small", f"{__name__}:Identity")
    images = np.random.default_rng(0).normal(size=(2, 4, 8, 3)).astype("f")
    identity = {"params": {"output": {"kernel": np.eye(3), "bias": np.zeros(3)}}}
    found = Network("small", 3, pooling=pooling).apply(identity, images)
    np.testing.assert_allclose(found, images[kept].mean((1, 2)), atol=1e-6)


@pytest.mark.parametrize("shape", [(64, 64, 16), (5, 4, 3, 2)], ids=["images", "volumes"])
@pytest.mark.parametrize("backbone", ["small", "resnet18_short", "vgg16"])
def test_no_layer_needs_to_know_the_batch_size(backbone, shape):
    network, (batch,) = Network(backbone, 3), jax.export.symbolic_shape("batch")
    images = jax.ShapeDtypeStruct((batch, *shape), "float32")
    variables = jax.eval_shape(network.init, jax.random.key(0), images)
    assert jax.eval_shape(network.apply, variables, images).shape == (batch, 3)
    assert {variables["params"][name]["kernel"].ndim for name in variables["windows"]} == {len(shape) + 1}


def test_resnet18s_first_five_convolutions_are_its_stem_and_first_stage():
    names = {layer.path[0] for layer in layers("resnet18", (64, 64, 1))}
    expected = {name for name in names if name.startswith(("conv1", "bn1", "layer1"))}
    assert set(first_layers(layers("resnet18", (64, 64, 1)), 5)) == expected and len(expected) == 10
    assert set(first_layers(layers("resnet18", (64, 64, 1)), 99)) == names


@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_equals_flaxs(train):
    random = np.random.default_rng(0)
    maps, theirs = random.normal(2, 3, (4, 5, 2, 3)).astype("f"), nn.BatchNorm(not train, momentum=0.9)
    start = theirs.init(jax.random.key(0), maps)
    chex.assert_trees_all_equal(BatchNorm(train, None).init(jax.random.key(0), maps), start)
    variables = jax.tree.map(lambda array: random.uniform(0.5, 2, array.shape).astype("f"), start)
    ((factor, offset), changed), expected = (
        norm.apply(variables, maps, mutable="batch_stats") for norm in (BatchNorm(train, None), theirs)
    )
    chex.assert_trees_all_close((maps * factor + offset, changed), expected, atol=1e-5)


SMALL_SIZES = {
    "resnet18": None,
    "convnext": (("depths", (1, 1)), ("widths", (8, 16))),
    "vit": (("depth", 1), ("width", 8), ("heads", 2), ("hidden", 16), ("patch", 4), ("scaled", True)),
}


@pytest.mark.parametrize("backbone", SMALL_SIZES)
def test_an_accelerator_keeps_maps_in_bfloat16_and_all_else_in_float32(backbone, monkeypatch):
    images = np.random.default_rng(0).normal(size=(4, 16, 16, 3)).astype("f")
    exact = Network(backbone, 3, sizes=SMALL_SIZES[backbone], blocks=1)
    rounded = exact.clone(conv_dtype="bfloat16")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    variables = drawn(rounded, images)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(jax.eval_shape(rounded.init, KEY, images))} == {
        "float32"
    }

    def run(network):
        return network.apply(variables, images, True, mutable=True, rngs={"depth": KEY})

    (expected, _), (found, changed) = jax.jit(lambda: (run(exact), run(rounded)))()
    assert {maps.dtype.name for maps in changed.pop("intermediates")["maps"]} == {"bfloat16"}
    assert {leaf.dtype.name for leaf in jax.tree.leaves((found, changed))} == {"float32"}
    assert 0 < np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)


def test_a_prediction_in_parts_keeps_its_rows_in_order(monkeypatch):
    images = np.random.default_rng(0).uniform(0, 255, (6, 8, 8, 1)).astype("f")
    variables = jax.tree.map(abs, drawn(Network("small", 1, blocks=1), images))
    scale = {"range": (0, 255), "mean": 0.5, "deviation": 0.2}
    spec = stored_network.NetworkSpec(backbone="small", pooling="whole", num_outputs=1, blocks=1, **scale)

    def traced():
        return jax.jit(lambda x: stored_network.features_of.__wrapped__(spec, variables, x)).trace(images)

    whole = traced()
    monkeypatch.setattr(stored_network, "CACHED", 2 * 8 * 8)
    in_parts = traced()
    assert "scan" in str(in_parts.jaxpr) and "scan" not in str(whole.jaxpr)
    chex.assert_trees_all_close(*(one.lower().compile()(images) for one in (whole, in_parts)), atol=1e-5)
