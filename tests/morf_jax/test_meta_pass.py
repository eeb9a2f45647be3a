"""The look-ahead that forms no kernels, against a plain `jax.grad` through a one-step update."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from morf_jax import meta_pass
from morf_jax.backbones.layers import Conv
from morf_jax.kernels.convolution import by_lax

ROWS, WIDTH = 4, 6


@pytest.fixture(autouse=True)
def factored(monkeypatch, float64):
    """The input shapes of the layers that were factored. `lax.conv` compiles soonest."""
    shapes, by_factors = [], meta_pass._by_factors

    def recording(x, *arguments):
        shapes.append(x.shape[1:-1])
        return by_factors(x, *arguments)

    def plainly(x, kernel, windows, _):
        return by_lax(x, kernel[tuple(window.live for window in windows)], windows, x.dtype)

    monkeypatch.setattr(meta_pass, "_by_factors", recording)
    monkeypatch.setattr("morf_jax.backbones.layers.convolve", plainly)
    return shapes


class Net(nn.Module):
    """On images its first layer has too many pixels, and the last one has taps that only meet padding."""

    @nn.compact
    def __call__(self, x):
        for features, stride in (160, 2), (64, 1), (64, 2), (2, 1):
            x = jnp.tanh(Conv(features, 3, stride)(x))
        return x.mean(range(1, x.ndim - 1))


def problem(sides):
    random = np.random.default_rng(0)
    images, weights = random.normal(size=(ROWS, *sides, WIDTH)), random.random((ROWS, 2))
    like = jax.eval_shape(Net().init, jax.random.key(0), images)["params"]
    return jax.tree.map(lambda array: random.normal(size=array.shape) / 30, like), images, weights


def apply(params, images):
    return Net().apply({"params": params}, images)


def explicit(model, params, images, weights):
    def ahead(weights):
        inner = jax.grad(lambda params: jnp.mean(weights * model(params, images)))(params)
        return jnp.mean(model(jax.tree.map(jnp.subtract, params, inner), images) ** 2), inner

    return jax.value_and_grad(ahead, has_aux=True)(weights)


def by_pass(model, params, images, weights, axis_name=None):
    first = meta_pass.forward_pass(lambda params: (model(params, images), None), params, axis_name)

    def ahead(weights):
        value = first.ahead(lambda params: jnp.mean(model(params, images) ** 2), weights)
        return value, first.gradient(weights)

    return jax.value_and_grad(ahead, has_aux=True)(weights)


def assert_exact(model, *arguments):
    found, expected = (jax.jit(way, static_argnums=0)(model, *arguments) for way in (by_pass, explicit))
    assert np.abs(expected[1]).min() > 1e-6
    chex.assert_trees_all_close(found, expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(
    ("sides", "thin"),
    [
        ((4, 6), [(2, 3), (2, 3)]),
        pytest.param((4, 3, 4), [(4, 3, 4), (2, 2, 2), (2, 2, 2)], marks=pytest.mark.slow),
    ],
    ids=["images", "volumes"],
)
def test_thin_layers_are_factored_and_the_result_is_exact(sides, thin, factored):
    assert_exact(apply, *problem(sides))
    assert factored == thin


def test_two_devices_equal_one(factored):
    params, images, weights = problem((4, 6))
    (value, inner), slopes = jax.pmap(lambda *shares: by_pass(apply, params, *shares, "d"), "d")(
        images.reshape(2, -1, *images.shape[1:]), weights.reshape(2, -1, 2)
    )
    found = (value.mean(), jax.tree.map(lambda array: array[1], inner)), slopes.reshape(ROWS, 2) / 2
    expected = jax.jit(explicit, static_argnums=0)(apply, params, images, weights)
    chex.assert_trees_all_close(*jax.device_get((found, expected)), rtol=1e-9, atol=1e-14)
    assert len(factored) == 2


def twice(params, images):
    return apply(params, images) * apply(params, images[:, ::-1])


def in_a_loop(params, images):
    return jax.lax.map(jax.checkpoint(lambda views: apply(params, views)), images[None])[0]


def frozen(params, images):
    return apply(
        params | jax.lax.stop_gradient({name: params[name] for name in ("Conv_1", "Conv_2")}), images
    )


@pytest.mark.parametrize("model", [twice, in_a_loop, frozen])
def test_a_layer_whose_gradient_is_not_one_product_is_not_factored(model, factored):
    params, images, weights = problem((4, 6))
    jax.eval_shape(lambda *arrays: by_pass(model, *arrays), params, images, weights)
    assert not factored
