import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from morf_jax.kernels.convolution import attend, depthwise, depthwise_by_lax, multiply
from morf_jax.kernels.gelu import gelu
from tests.morf_jax.kernels.test_convolution import errors


def test_it_equals_laxs_up_to_second_derivatives_and_under_vmap(float64):
    random = np.random.default_rng(0)
    maps, kernel = random.normal(size=(2, 3, 2, 9, 4)), random.normal(size=(7, 7, 1, 4))

    def results(convolve):
        def first(maps):
            return jax.value_and_grad(lambda *both: jnp.sin(convolve(*both)).sum(), (0, 1))(maps, kernel)

        return jax.jit(lambda: jax.jvp(jax.vmap(first), (maps,), (maps[::-1],)))()

    chex.assert_trees_all_close(results(depthwise), results(depthwise_by_lax), atol=1e-9)


@pytest.mark.parametrize("dtype", [None, "bfloat16"])
def test_a_product_rounds_its_factors_alone(dtype):
    x, kernel = (np.random.default_rng(0).normal(size=shape).astype("f") for shape in [(2, 3, 8), (8, 5)])
    rounded = [np.asarray(jnp.asarray(factor, dtype), "f") for factor in (x, kernel)]
    np.testing.assert_allclose(multiply(x, kernel, dtype), rounded[0] @ rounded[1], atol=1e-5)


@pytest.mark.parametrize(("dtype", "most"), [(None, 1e-6), ("bfloat16", 6e-4)])
def test_gelu_and_its_slope_equal_jaxs_far_into_the_tails(dtype, most):
    x = np.r_[np.linspace(-6, 6, 999), -1e4, -50, 50].astype("f")
    found, expected = (
        jax.jit(jax.vmap(jax.value_and_grad(function)))(x)
        for function in (lambda x: gelu(x, dtype), lambda x: jax.nn.gelu(x, approximate=False))
    )
    np.testing.assert_allclose(found, expected, atol=most, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "most"), [(None, 1e-5), ("bfloat16", 2e-2)])
def test_attention_equals_jaxs_with_its_gradient(dtype, most):
    tokens = np.random.default_rng(0).normal(size=(2, 19, 3, 2, 16)).astype("f")

    def theirs(tokens):
        return jax.nn.dot_product_attention(*jnp.unstack(tokens, axis=2))

    assert errors([lambda tokens: attend(tokens, dtype)], theirs, tokens).max() < most
