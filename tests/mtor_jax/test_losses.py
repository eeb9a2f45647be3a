import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from mtor_jax import threshold_class, threshold_loss, threshold_probabilities

THRESHOLDS = np.array([-1.0, 0.5, 2.0])


def sp(x):
    return np.logaddexp(0, x)


@pytest.mark.parametrize(
    ("label", "settings", "expected"),
    [
        (0, {"loss": "immediate"}, sp(1.3)),
        (1, {"loss": "immediate"}, sp(-1.3) + sp(-0.2)),
        (3, {"loss": "immediate"}, sp(1.7)),
        (1, {"loss": "all"}, sp(-1.3) + sp(-0.2) + sp(-1.7)),
        (3, {"loss": "mixed", "rho": 0.25}, sp(1.7) + 0.25 * (sp(0.2) + sp(-1.3))),
        (0, {"loss": "immediate", "outer_thresholds": (-4, 5)}, sp(-4.3) + sp(1.3)),
        (3, {"loss": "immediate", "outer_thresholds": (-4, 5)}, sp(1.7) + sp(-4.7)),
    ],
)
def test_losses_equal_values_worked_out_by_hand(label, settings, expected):
    value = threshold_loss(0.3, THRESHOLDS, label, **settings)
    assert value.shape == ()
    np.testing.assert_allclose(value, expected, rtol=1e-6)


@pytest.mark.parametrize(("rho", "loss"), [(0.0, "immediate"), (1.0, "all")])
def test_the_mixed_loss_spans_the_other_two(rho, loss):
    scores, labels = np.linspace(-3, 3, 8), np.arange(8) % 4
    mixed = threshold_loss(scores, THRESHOLDS, labels, "mixed", rho)
    np.testing.assert_array_equal(mixed, threshold_loss(scores, THRESHOLDS, labels, loss))


def test_gradients_equal_finite_differences(float64):
    loss = jax.jit(lambda scores, thresholds: threshold_loss(scores, thresholds, np.arange(4), "mixed"))
    check_grads(loss, (np.linspace(-2, 2, 4), THRESHOLDS), order=2)


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True)
    def test_huge_scores_do_not_overflow(self):
        scores, labels = np.array([-1e30, -1e4, 1e4, 1e30], np.float32), np.array([3, 0, 3, 0])
        total = self.variant(jax.value_and_grad(lambda s: threshold_loss(s, THRESHOLDS, labels).sum()))
        value, gradient = total(scores)
        np.testing.assert_allclose(value, 6e30, rtol=1e-6)
        np.testing.assert_array_equal(gradient, [-3, 0, 0, 3])
        probabilities = self.variant(threshold_probabilities)(scores, THRESHOLDS)
        np.testing.assert_array_equal(probabilities, np.eye(4)[[0, 0, 3, 3]])


def test_probabilities_are_a_distribution_whose_median_is_the_class():
    random = np.random.default_rng(0)
    scores, thresholds = 5 * random.normal(size=500), np.sort(random.integers(-3, 3, (500, 4))) * 1.0
    probabilities = np.asarray(threshold_probabilities(jnp.array(scores), thresholds))
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-6)
    np.testing.assert_array_equal((probabilities.cumsum(1) < 0.5).sum(1), threshold_class(scores, thresholds))


def test_an_unknown_loss_is_named():
    with pytest.raises(ValueError, match="'hinge'"):
        threshold_loss(0.0, THRESHOLDS, 0, "hinge")
