"""What an image method hands to the epoch loop. Nothing is trained."""

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.utils.class_weight import compute_sample_weight

import morf_jax
from launch import train
from ordinal_jax.training.devices import AXIS

LABELS = np.repeat([0, 1, 2], [9, 5, 2])


class Built(BaseException):
    pass


@pytest.fixture
def handed(tmp_path, monkeypatch):
    """The learner, the first state and one batch of all rows, for a command's flags."""
    files = [f"{row}.png" for row in range(len(LABELS))]
    for file, pixels in zip(files, np.random.default_rng(0).integers(0, 256, (16, 8, 8), "u1"), strict=True):
        Image.fromarray(pixels).save(tmp_path / file)
    pd.DataFrame({"path": files, "label": LABELS}).to_csv(tmp_path / "images.csv", index=False)

    def stop(learner, state, batches, *_):
        raise Built(learner, state, batches.take(np.arange(len(LABELS))))

    def build(flags):
        data = ["--dataset=images", f"--data={tmp_path / 'images.csv'}", f"--workdir={tmp_path / 'run'}"]
        recipe = "--preset=paper --backbone=small --image_size=8 --fold=all --augment="
        with pytest.raises(Built) as built:
            train.main([*recipe.split(), *flags.split(), *data])
        return built.value.args

    monkeypatch.setattr("morf_jax.methods.recipe.train", stop)
    return build


def test_an_epoch_ends_with_twenty_weighted_em_steps_on_the_leaves(handed):
    learner, state, _ = handed("--method=corf")
    random = np.random.default_rng(0)
    rows = random.dirichlet(np.ones(4), (16, 4)), LABELS, random.uniform(0, 2, 16)
    expected, update = state.forest, jax.jit(morf_jax.update_leaves, static_argnames="iterations")
    for _ in range(20):
        expected = update(expected, *rows, iterations=1)
    np.testing.assert_allclose(learner.end_epoch(state, rows).forest.leaves, expected.leaves, atol=1e-5)


def test_balanced_class_weights_are_scikit_learns_and_scale_each_rows_loss(handed):
    learner, state, batch = handed("--method=ce --class_weights=balanced")
    np.testing.assert_allclose(batch.weights, compute_sample_weight("balanced", batch.labels))

    @jax.jit
    def loss(weights):
        on_one_device = jax.vmap(learner.step, (None, 0, None), axis_name=AXIS)
        rows = jax.tree.map(lambda array: array[None], batch._replace(weights=weights))
        return on_one_device(state, rows, jax.random.key(0))[1].metrics["loss"][0]

    each = np.array([loss(weights) for weights in 16 * np.eye(16)])
    assert np.ptp(each) > 0.01
    assert loss(batch.weights) == pytest.approx(np.average(each, weights=batch.weights), rel=1e-5)


def test_anchored_leaves_start_and_stay_with_their_grades(handed):
    learner, state, _ = handed("--method=corf --leaf_anchor=0.8")
    rows = np.random.default_rng(0).dirichlet(np.ones(4), (16, 4)), LABELS, np.ones(16)
    for forest in (state.forest, learner.end_epoch(state, rows).forest):
        assert np.asarray(forest.leaves)[:, range(4), [0, 1, 1, 2]].min() > 0.7999


def test_too_few_leaves_are_named_before_training(handed, capsys):
    handed("--method=corf --depth=2 --leaf_anchor=0.9")
    assert "has 2 leaves for 3 grades, so some grades may never be predicted. Use --depth=3" in (
        capsys.readouterr().out
    )
