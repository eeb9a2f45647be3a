from math import e, log

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from morf_jax import make_head
from morf_jax.options import HEADS

SOFT = np.array([1 / e, 1, 1 / e]) / (1 + 2 / e)

# For three classes and the middle label: outputs, probabilities up to a factor, the loss, the prediction.
BY_HAND = {
    "ce": ([0, log(2), log(5)], [1, 2, 5], log(4), 2),
    "sord": ([0, log(2), log(5)], [1, 2, 5], SOFT @ np.log([8, 4, 8 / 5]), 2),
    "poisson": ([log(e**4 - 1)], [4, 16 / 2, 64 / 6], log(68 / 24), 2),  # λ = 4
    "binomial": ([log(3)], [1, 6, 9], log(16 / 6), 2),  # σ(f) = 3/4
    "nsb": ([log(2 / 3), log(1 / 1.2)], [22, 15, 18], log(55 / 15), 0),  # v = 2/5, 5/11
    "corn": ([log(3 / 2), log(1.2)], [22, 15, 18], log(55 / 15), 1),
    "coral": ([log(3)], [5, 9, 21], -log(6 / 7) - log(2 / 5), 2),  # biases ±log 2
    "udm": ([log(1.8)], [95, 135, 207], log(437 / 135), 2),  # cuts ∓log 2; the median would be 1
}


@pytest.mark.parametrize("name", HEADS)
def test_values_worked_out_by_hand(name):
    outputs, odds, loss, prediction = BY_HAND[name]
    head, outputs = make_head(name, 3), jnp.array([outputs])
    np.testing.assert_allclose(head.probabilities(head.params, outputs)[0], np.divide(odds, sum(odds)), 1e-5)
    np.testing.assert_allclose(head.loss(head.params, outputs, jnp.array([1])), [loss], 1e-5)
    assert head.predict(head.params, outputs).tolist() == [prediction]


def test_the_temperature_divides_the_logits():
    probabilities = make_head("binomial", 3).probabilities(
        {"log_temperature": -log(2)}, jnp.array([[log(3)]])
    )
    np.testing.assert_allclose(probabilities[0], np.array([1, 36, 81]) / 118, 1e-5)


@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize("name", HEADS)
def test_any_outputs_and_parameters_give_a_distribution_and_finite_gradients(name, classes):
    head, random = make_head(name, classes), np.random.default_rng(0)
    outputs = random.choice([-1e4, -1.0, 0.0, 1.0, 1e4], (50, head.num_outputs))
    params = jax.tree.map(lambda value: value + random.normal(size=value.shape), head.params)
    loss = jax.value_and_grad(lambda *a: head.loss(*a, jnp.arange(50) % classes).sum(), (0, 1))
    probabilities, *rest = jax.jit(lambda *a: (head.probabilities(*a), loss(*a)))(params, outputs)
    chex.assert_tree_all_finite(rest)
    assert probabilities.shape == (50, classes) and probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-6)
