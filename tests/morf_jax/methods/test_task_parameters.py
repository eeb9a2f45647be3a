"""What a task has of its own in a head or a forest. No network is compiled."""

import jax
import numpy as np
from scipy.special import expit

from morf_jax import Forest, update_leaves
from morf_jax.methods import forest, head, joined
from morf_jax.methods.task_leaves import BORROWED_ROWS, leaf_departures


def test_each_task_moves_corals_thresholds_and_an_unknown_one_does_not(monkeypatch):
    monkeypatch.setattr(joined, "network_outputs", lambda spec, arrays, images: (images, None))
    spec = head.Spec(
        backbone="", pooling="", num_outputs=1, range=(0, 1), mean=0, deviation=1, head="coral", num_classes=3
    )
    biases, effects = np.array([1.0, -1.0]), np.array([[0.5, 0, 0], [-1, 0.25, -0.5]])
    arrays = {"head": {"biases": biases}, "joined": {"task": effects}}
    inputs = {"image": np.full((4, 1), 0.2), "task": np.array([0, 1, 2, -1])}
    outputs = jax.jit(head.apply, static_argnums=0)(spec, arrays, inputs)
    moved = np.array([[0.5, 0.5], [-0.75, -1.5], [0, 0], [0, 0]])
    expected = -np.diff(expit(0.2 + biases + moved), prepend=1, append=0)
    np.testing.assert_allclose(outputs.probabilities, expected, atol=1e-6)
    np.testing.assert_allclose(outputs.common, expected[[2] * 4], atol=1e-6)


def test_a_forest_gives_each_task_its_shift_and_its_leaves(monkeypatch):
    monkeypatch.setattr(joined, "network_outputs", lambda spec, arrays, images: (images, None))
    arrays = {
        "forest": {"nodes": np.array([[0]]), "leaves": np.array([[[0.9, 0.1], [0.2, 0.8]]])},
        "task_leaves": np.array([[[[0, 0], [-0.1, 0.1]]]]),
        "joined": {"task": np.array([[-100.0]])},
    }
    outputs = jax.jit(forest.apply)(None, arrays, {"image": np.full((2, 1), 50.0), "task": np.array([0, 1])})
    np.testing.assert_allclose(outputs.probabilities, [[0.1, 0.9], [0.9, 0.1]], atol=1e-6)


def test_a_small_tasks_leaves_stay_near_the_common_ones():
    """All rows reach the first leaf and have the second grade, so a task's own fit is (0, 1)."""
    common, tasks = Forest(np.array([[0]]), np.full((1, 2, 2), 0.5)), np.repeat([0, 2], [60, 5])
    rows = np.tile([[[1.0, 0.0]]], (65, 1, 1)), np.ones(65, int), np.ones(65)
    departures = leaf_departures(common, rows, tasks, 3, jax.jit(update_leaves))
    counts = np.array([60, 0, 5])
    np.testing.assert_allclose(departures[:, 0, 0, 1], 0.5 * counts / (counts + BORROWED_ROWS), atol=1e-5)
    assert not departures[:, 0, 1].any()
