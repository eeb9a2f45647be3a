import jax
import jax.numpy as jnp
import numpy as np
import pytest

from morf_jax import grouped_feature_selection

FEATURES = np.random.default_rng(0).normal(size=(5, 12)).astype(np.float32)
KEYS = jax.random.split(jax.random.key(0), 400)


def ranks_dealt(*arguments):
    dealt = jax.vmap(lambda key: grouped_feature_selection(key, FEATURES, *arguments))(KEYS)
    return (FEATURES[:, None, None, :] > np.asarray(dealt)[..., None]).sum(-1)


def test_each_group_of_ranks_goes_to_one_node_in_a_draw_that_the_batch_shares():
    ranks = ranks_dealt(4)
    assert (ranks == ranks[:, :1]).all()
    assert (np.sort(ranks, axis=2) == np.arange(12).reshape(3, 4).T).all()


def test_the_groups_are_dealt_evenly_and_independently():
    first_tree = ranks_dealt(4)[:, 0, 0] % 4
    pairs = np.bincount(4 * first_tree[:, 0] + first_tree[:, 1], minlength=16)
    assert pairs.min() > 10 and pairs.max() < 45


def test_with_replacement_each_node_draws_from_all_of_its_near_equal_group():
    ranks = ranks_dealt(2, 5)
    groups = [np.unique(ranks[..., node]).tolist() for node in range(5)]
    assert groups == [[0, 1], [2, 3], [4, 5, 6], [7, 8], [9, 10, 11]]
    assert (ranks[:, :, 0] == ranks[:, :, 1]).any()


def test_gradients_flow_through_the_values():
    gradient = jax.grad(lambda f: jnp.sum(grouped_feature_selection(KEYS[0], f, 4) ** 2))(FEATURES)
    np.testing.assert_allclose(gradient, 2 * FEATURES)


def test_features_that_cannot_be_dealt_are_refused():
    with pytest.raises(ValueError, match="evenly"):
        grouped_feature_selection(KEYS[0], FEATURES, 5)
