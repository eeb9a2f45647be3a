import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize

import morf_jax
from morf_jax import Forest

KEY = jax.random.key(0)
SHAPES = [(2, 1, 2), (3, 4, 3), (5, 2, 5)]  # classes, trees, depth


def problem(classes, trees, depth, rows=40, seed=0):
    random = np.random.default_rng(seed)
    forest = morf_jax.init_forest(jax.random.key(seed), classes, trees, depth)
    features = 2 * random.normal(size=(rows, forest.nodes.size))
    return forest, jnp.asarray(features), jnp.asarray(random.integers(classes, size=rows))


def walk(forest, features):
    """Each leaf's probability, by following its path from the root."""
    trees, splits = forest.nodes.shape
    reach = np.ones((len(features), trees, splits + 1))
    for tree, leaf in np.ndindex(trees, splits + 1):
        node = splits + leaf
        while node:
            parent = (node - 1) // 2
            left = 1 / (1 + np.exp(-np.asarray(features)[:, int(forest.nodes[tree, parent])]))
            reach[:, tree, leaf] *= left if node == 2 * parent + 1 else 1 - left
            node = parent
    return reach


@pytest.mark.parametrize("shape", SHAPES)
def test_loss_probabilities_and_votes_follow_the_formulas(shape, float64):
    forest, features, labels = problem(*shape)
    classes, leaves = shape[0], np.asarray(forest.leaves)
    pi = np.stack([leaves[..., k + 1 :].sum(-1) for k in range(classes - 1)], -1)
    g = np.einsum("itl,tlk->itk", walk(forest, features), pi)
    d = np.asarray(labels)[:, None, None] > np.arange(classes - 1)
    loss = -(d * np.log(g) + ~d * np.log(1 - g)).sum(-1)
    np.testing.assert_allclose(morf_jax.forest_loss(forest, features, labels), loss)
    probabilities = -np.diff(g.mean(1), prepend=1, append=0)
    np.testing.assert_allclose(morf_jax.forest_probabilities(forest, features), probabilities)
    np.testing.assert_allclose(morf_jax.tree_votes(forest, features), g.sum(-1))


def test_one_leaf_update_follows_the_formula(float64):
    forest, features, labels = problem(4, 2, 3)
    reach, q = walk(forest, features), np.asarray(forest.leaves)
    above = np.arange(4)[:, None] > np.arange(3)
    g = np.einsum("itl,tlc,ck->itk", reach, q, above)
    d = np.asarray(labels)[:, None, None] > np.arange(3)
    counts = q * np.einsum("itl,itc->tlc", reach, (d / g) @ above.T + (~d / (1 - g)) @ ~above.T)
    updated = morf_jax.update_leaves(forest, jnp.asarray(reach), labels, iterations=1)
    np.testing.assert_allclose(updated.leaves, counts / counts.sum(-1, keepdims=True))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_leaf_update_never_raises_its_loss(shape, float64):
    @jax.jit
    def update(forest, features, labels):
        routing = morf_jax.forest_routing(forest, features)
        before = morf_jax.forest_loss(forest, features, labels).sum(0)
        return morf_jax.update_leaves(forest, routing, labels, iterations=1), before

    for seed in range(5):
        forest, features, labels = problem(*shape, seed=seed)
        losses = []
        for _ in range(20):
            forest, loss = update(forest, features, labels)
            losses.append(loss)
        assert np.diff(losses, axis=0).max() < 1e-9
        assert (losses[-1] < losses[0]).all()


def test_whole_number_weights_are_repeated_rows(float64):
    forest, features, labels = problem(3, 2, 3)
    routing, counts = morf_jax.forest_routing(forest, features), np.arange(40) % 3
    repeated = morf_jax.update_leaves(forest, routing.repeat(counts, 0), labels.repeat(counts))
    chex.assert_trees_all_close(morf_jax.update_leaves(forest, routing, labels, counts), repeated)


def test_the_leaf_update_sums_over_devices(float64):
    forest, features, labels = problem(3, 2, 3)
    routing = morf_jax.forest_routing(forest, features)
    update = jax.pmap(lambda *rows: morf_jax.update_leaves(forest, *rows, axis_name="d").leaves, "d")
    shared = update(routing.reshape(2, 20, 2, 4), labels.reshape(2, 20))
    np.testing.assert_allclose(shared[1], morf_jax.update_leaves(forest, routing, labels).leaves)


@pytest.mark.parametrize("shape", SHAPES)
def test_huge_outputs_keep_everything_finite(shape):
    forest, features, labels = problem(*shape)
    features = 1e4 * jnp.sign(features)

    @jax.jit
    def outcome(forest):  # after an update that never sees most leaves or classes
        forest = morf_jax.update_leaves(forest, morf_jax.forest_routing(forest, features[:1]), labels[:1])
        loss = jax.value_and_grad(lambda f: morf_jax.forest_loss(forest, f, labels).sum())(features)
        return morf_jax.forest_probabilities(forest, features), loss

    probabilities, loss = outcome(forest)
    chex.assert_tree_all_finite(loss)
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-6)


def test_nodes_read_distinct_features_and_the_first_leaves_give_a_gradient():
    forest = morf_jax.init_forest(KEY, 3, num_features=256)
    assert len(np.unique(forest.nodes)) == 12
    gradient = jax.grad(lambda f: morf_jax.forest_loss(forest, f, jnp.array([0])).sum())(jnp.zeros((1, 256)))
    assert (np.abs(gradient[0, forest.nodes]) > 1e-3).all()


def test_too_few_features_are_not_read_as_the_last_one():
    forest = Forest(jnp.array([[5]]), jnp.array([[[0.9, 0.1], [0.1, 0.9]]]))
    assert np.isnan(morf_jax.forest_probabilities(forest, jnp.zeros((1, 2)))).all()


@pytest.mark.parametrize("arguments", [(1, 4, 3), (3, 0, 3), (3, 4, 1), (3, 4, 3, 11)])
def test_an_impossible_forest_is_refused(arguments):
    with pytest.raises(ValueError, match="need"):
        morf_jax.init_forest(KEY, *arguments)


@pytest.mark.parametrize(("classes", "depth"), [(3, 3), (10, 5)])
def test_every_class_keeps_a_leaf_though_no_sample_has_the_top_one(classes, depth):
    forest, features, labels = problem(classes, 2, depth)
    forest, labels = morf_jax.anchor_leaves(forest, 0.9), jnp.minimum(labels, classes - 2)
    routing = walk(forest, np.asarray(features))
    leaves = np.asarray(morf_jax.update_leaves(forest, routing, labels, anchor=0.9).leaves)
    np.testing.assert_allclose(leaves.sum(-1), 1, 1e-5)
    assert leaves.max(1).min() > 0.8999 and (np.diff(leaves.argmax(-1)) >= 0).all()


def test_anchored_em_finds_the_best_leaves_under_the_bound():
    forest, _, labels = problem(3, 1, 3, rows=200)
    random = np.random.default_rng(1)
    routing = np.array([random.dirichlet(0.1 + 3 * (np.array([0, 1, 1, 2]) == y)) for y in np.array(labels)])
    code, own = np.array(labels)[:, None] > np.arange(2), np.eye(3)[[0, 1, 1, 2]]

    def loss(leaves):
        below = (routing @ leaves.reshape(4, 3)).cumsum(1)[:, :2]
        return -np.log(np.where(code, 1 - below, below).clip(1e-9)).mean()

    sums = scipy.optimize.LinearConstraint(np.kron(np.eye(4), np.ones(3)), 1, 1)
    bounds = scipy.optimize.Bounds(0.98 * own.ravel(), 1)
    best = scipy.optimize.minimize(loss, own.ravel(), bounds=bounds, constraints=sums, tol=1e-10)
    found = morf_jax.update_leaves(
        morf_jax.anchor_leaves(forest, 0.98), routing[:, None], labels, iterations=300, anchor=0.98
    )
    assert loss(np.asarray(found.leaves, float)) == pytest.approx(best.fun, abs=1e-4)
