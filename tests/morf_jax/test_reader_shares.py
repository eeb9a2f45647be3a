"""A row with readers' shares must teach what a row for each of its readers would."""

import chex
import jax
import numpy as np
import optax
import pytest
from sklearn.utils.class_weight import compute_sample_weight

import morf_jax
from morf_jax.methods.training_rows import training_targets
from morf_jax.options import HEADS
from ordinal_jax import Batch
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.readers import Readers

GRADES = np.array([[0, 0, 0], [0, 1, 0], [2, 0, 1], [1, 1, 3], [0, 0, 1], [3, 2, 2]])
SHARES = np.eye(4)[GRADES].mean(1)
KEY = jax.random.key(0)


def dataset_of(readers, **fields):
    ids, labels = np.arange(len(readers.grades)).astype(str), readers.middle_grades()[0]
    unused = {"take": None, "source": None, "digest": ""}
    return Dataset(
        ids=ids, groups=ids, labels=labels, classes=tuple("abcd"), readers=readers, **unused, **fields
    )


def test_every_head_takes_the_mean_of_the_readers_losses():
    heads = {name: morf_jax.make_head(name, 4) for name in HEADS}

    @jax.jit
    def losses(outputs, labels):
        return {name: h.loss(h.params, outputs[:, : h.num_outputs], labels) for name, h in heads.items()}

    outputs = np.random.default_rng(0).normal(size=(6, 4))
    each = losses(outputs.repeat(3, 0), GRADES.ravel())
    for name, loss in losses(outputs, SHARES).items():
        np.testing.assert_allclose(loss, np.reshape(each[name], (6, 3)).mean(1), 1e-5, err_msg=name)


def test_the_forest_and_its_leaves_learn_from_each_reader(float64):
    random = np.random.default_rng(0)
    forest = morf_jax.Forest(np.arange(6).reshape(2, 3), random.dirichlet(np.ones(4), (2, 4)))
    features, weights = random.normal(size=(6, 6)), random.random(6)

    @jax.jit
    def learn(features, labels, weights):
        leaves = morf_jax.update_leaves(forest, morf_jax.forest_routing(forest, features), labels, weights, 3)
        return morf_jax.forest_loss(forest, features, labels), leaves.leaves

    loss, leaves = learn(features, SHARES, weights)
    each, expected = learn(features.repeat(3, 0), GRADES.ravel(), weights.repeat(3))
    np.testing.assert_allclose(loss, np.reshape(each, (6, 3, 2)).mean(1))
    np.testing.assert_allclose(leaves, expected)


def test_leaves_that_cannot_tell_the_rows_apart_learn_the_readers_mean_shares():
    forest = morf_jax.Forest(np.zeros((1, 1), int), np.full((1, 2, 4), 0.25, np.float32))
    leaves = jax.jit(
        lambda: morf_jax.update_leaves(forest, np.full((6, 1, 2), 0.5), SHARES, None, 500)
    )().leaves
    np.testing.assert_allclose(leaves[0], [np.array([8, 5, 3, 2]) / 18] * 2, atol=1e-4)


def test_a_grade_that_nobody_gave_may_be_impossible():
    forest = morf_jax.Forest(np.zeros((1, 1), int), np.array([[[0.5, 0.5, 0.0]] * 2]))
    loss = jax.value_and_grad(lambda f: morf_jax.forest_loss(forest, f, np.array([[0.75, 0.25, 0]])).sum())
    value, gradient = jax.jit(loss)(np.zeros((1, 1)))
    assert value == pytest.approx(np.log(2)) and np.isfinite(gradient).all()


@pytest.mark.slow
def test_the_meta_step_takes_the_mean_of_the_readers_losses(float64):
    """With a TWW-Net that ignores the size of a loss, since it sees a row's mean and not each reader's."""
    random, optimizer = np.random.default_rng(0), optax.sgd(0.1)
    forest = morf_jax.init_forest(KEY, 4, num_trees=2)
    state = morf_jax.init_train_state(KEY, random.normal(size=(5, 6)), forest, optimizer)
    state = state._replace(tww=state.tww._replace(hidden_kernel=0 * state.tww.hidden_kernel))
    step = morf_jax.make_train_step(
        lambda params, _, inputs, key: (inputs @ params, None),
        optimizer,
        0.1,
        gfs=0,
        meta=morf_jax.tww_update(0),
        leaf_lr=0.1,
    )

    def learned(*batch):
        new, info = jax.jit(step)(state, Batch(*batch), KEY)
        return new.params, new.forest.leaves, new.tww_opt_state.mu.output_bias, info.meta_loss

    inputs, weights = random.normal(size=(6, 5)), random.random(6)
    chex.assert_trees_all_close(
        learned(inputs, SHARES, weights), learned(inputs.repeat(3, 0), GRADES.ravel(), weights.repeat(3))
    )


def test_a_row_counts_once_however_many_graded_it():
    dataset = dataset_of(Readers(np.array([[0, 1, 1, 3], [-1, 2, -1, -1], [3, -1, 0, -1]])))
    shares, weights = training_targets(dataset, np.array([2, 0, 1]), balanced=False)
    assert shares.tolist() == [[0.5, 0, 0, 0.5], [0.25, 0.5, 0, 0.25], [0, 0, 1, 0]]
    assert weights.tolist() == [1, 1, 1]


@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4, 5], [0, 1, 4]], ids=["all grades", "two grades"])
def test_balanced_class_weights_are_scikit_learns_for_the_single_ratings(rows):
    shares, weights = training_targets(dataset_of(Readers(GRADES)), np.array(rows), balanced=True)
    each = compute_sample_weight("balanced", GRADES[rows].ravel()).reshape(-1, 3, 1)
    np.testing.assert_allclose(weights[:, None] * shares, (each * np.eye(4)[GRADES[rows]]).mean(1))
    np.testing.assert_allclose(shares.sum(1), 1)


def test_only_readers_that_are_learned_from_change_the_targets_and_the_fingerprint():
    other = np.where(np.arange(18).reshape(6, 3) == 11, 2, GRADES)
    first, second = dataset_of(Readers(GRADES)), dataset_of(Readers(other))
    assert (first.labels == second.labels).all() and first.fingerprint() != second.fingerprint()
    compared = dataset_of(Readers(GRADES, learned=False))
    assert training_targets(compared, np.arange(6), balanced=False)[0].tolist() == [0, 0, 1, 1, 0, 2]
    assert compared.fingerprint() == dataset_of(Readers(other, learned=False)).fingerprint()
