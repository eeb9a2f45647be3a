"""Frozen layers keep their weights, and the other layers learn as they would have."""

import chex
import jax
import numpy as np
import pytest

from morf_jax.backbones.network import Network, first_layers
from morf_jax.methods.optimizer import make_optimizer
from morf_jax.options import ImageOptions
from ordinal_jax import InputError, fit


def test_only_the_frozen_layers_lose_their_gradient():
    images = np.random.default_rng(0).normal(size=(4, 4, 4, 1)).astype(np.float32)
    frozen = first_layers("small", images.shape[1:], 2)
    shapes = jax.eval_shape(Network("small", 2).init, jax.random.key(0), images)
    random = np.random.default_rng(1)
    variables = jax.tree.map(lambda like: random.normal(size=like.shape).astype(np.float32), shapes)

    def gradient(frozen):
        def loss(params):
            network = Network("small", 2, frozen=frozen)
            outputs, _ = network.apply(variables | {"params": params}, images, True, mutable="batch_stats")
            return (outputs**2).sum()

        return jax.device_get(jax.jit(jax.grad(loss))(variables["params"]))

    whole, part = gradient(()), gradient(frozen)
    assert len(frozen) == 4 and all(leaf.any() for leaf in jax.tree.leaves(whole))
    expected = whole | {name: jax.tree.map(np.zeros_like, whole[name]) for name in frozen}
    chex.assert_trees_all_close(part, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("decoupled", [False, True])
def test_decay_leaves_them_alone(decoupled):
    options = ImageOptions(decoupled_decay=decoupled, weight_decay=0.5)
    params = {"params": {name: {"kernel": np.ones((1, 1), np.float32)} for name in ("conv1", "conv2")}}
    optimizer, _ = make_optimizer(options, 5, frozen=("conv1",))
    moves = optimizer.update(jax.tree.map(np.zeros_like, params), optimizer.init(params), params)[0]["params"]
    assert moves["conv1"]["kernel"] == 0 > moves["conv2"]["kernel"]


def test_random_weights_are_not_frozen():
    images = np.random.default_rng(0).integers(0, 256, (30, 8, 8), np.uint8)
    with pytest.raises(InputError, match="needs `pretrained`"):
        fit((images, np.arange(30) % 2), "ce", frozen_layers=1)
