"""What the options of an image method make it hand to the epoch loop. Nothing is trained."""

import chex
import jax
import numpy as np
import pytest
from sklearn.utils.class_weight import compute_sample_weight

import morf_jax
import ordinal_jax as oj
from morf_jax.methods import forest, layer_rules
from morf_jax.methods.optimizer import make_optimizer
from morf_jax.options import ImageOptions
from ordinal_jax.training.devices import AXIS

LABELS = np.repeat([0, 1, 2], [9, 5, 2])
IMAGES = np.random.default_rng(0).integers(0, 256, (16, 8, 8), "u1")


class Built(BaseException):
    pass


@pytest.fixture
def handed(monkeypatch, two_layers):
    """The arguments of the first call of `function`, in a fit under the paper's preset."""

    def stop(*arguments, **keywords):
        raise Built(arguments, keywords)

    def build(method, function="training.train", **options):
        monkeypatch.setattr(f"morf_jax.methods.{function}", stop)
        with pytest.raises(Built) as built:
            oj.fit(
                (IMAGES, LABELS),
                method,
                preset="paper",
                backbone="small",
                image_size=8,
                fold="all",
                **options,
            )
        return built.value.args

    return build


@pytest.mark.parametrize("anchor", [0.0, 0.8])
def test_an_epoch_ends_with_twenty_weighted_em_steps_on_the_leaves(handed, anchor):
    (learner, state, *_), _ = handed("corf", leaf_anchor=anchor)
    random = np.random.default_rng(0)
    rows = random.dirichlet(np.ones(4), (16, 4)), LABELS, random.uniform(0, 2, 16)
    expected, update = state.forest, jax.jit(lambda old: morf_jax.update_leaves(old, *rows, 1, anchor=anchor))
    for _ in range(20):
        expected = update(expected)
    found = learner.end_epoch(state, rows).forest
    np.testing.assert_allclose(found.leaves, expected.leaves, atol=1e-5)
    for leaves in (state.forest.leaves, found.leaves):
        assert (np.asarray(leaves)[:, range(4), [0, 1, 1, 2]].min() > 0.7999) == (anchor > 0)


def one_step(learner, state, batch):
    on_one_device = jax.vmap(learner.step, (None, 0, None), 0, axis_name=AXIS)
    return on_one_device(state, jax.tree.map(lambda array: array[None], batch), jax.random.key(0))


def test_balanced_class_weights_are_scikit_learns_and_scale_each_rows_loss(handed):
    (learner, state, batches, *_), _ = handed("ce", class_weights="balanced")
    batch = batches.take(np.arange(16))
    np.testing.assert_allclose(batch.weights, compute_sample_weight("balanced", batch.labels))
    loss = jax.jit(
        lambda given: one_step(learner, state, batch._replace(weights=given))[1].metrics["loss"][0]
    )
    each = np.array([loss(weights) for weights in 16 * np.eye(16)])
    assert np.ptp(each) > 0.01
    assert loss(batch.weights) == pytest.approx(np.average(each, weights=batch.weights), rel=1e-5)


def test_only_the_frozen_layers_lose_their_gradient(handed, monkeypatch):
    def gradient(frozen):
        monkeypatch.setattr(layer_rules, "first_layers", lambda *_: frozen)
        (forward, *_), _ = handed("corf", "forest.make_train_step")
        start = forward.__self__
        loss = jax.grad(lambda params, x: (forward(params, start.batch_stats, x)[0] ** 3).mean())
        return jax.jit(jax.vmap(loss, (None, 0), axis_name=AXIS))(start.params, IMAGES[None, ..., None] / 255)

    whole, part = gradient(()), gradient(("conv1", "bn1"))
    assert all(leaf.any() for leaf in jax.tree.leaves(whole))
    expected = whole | {name: jax.tree.map(np.zeros_like, whole[name]) for name in ("conv1", "bn1")}
    chex.assert_trees_all_close(part, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["adam", "adamw"])
def test_decay_leaves_frozen_layers_alone(name):
    options = ImageOptions(optimizer=name, weight_decay=0.5)
    params = {"params": {name: {"kernel": np.ones((1, 1), np.float32)} for name in ("conv1", "conv2")}}
    optimizer, _ = make_optimizer(options, 5, frozen=("conv1",))
    moves = optimizer.update(jax.tree.map(np.zeros_like, params), optimizer.init(params), params)[0]["params"]
    assert moves["conv1"]["kernel"] == 0 > moves["conv2"]["kernel"]


def test_random_weights_are_not_frozen():
    images = np.random.default_rng(0).integers(0, 256, (30, 8, 8), np.uint8)
    with pytest.raises(oj.InputError, match="needs `pretrained`"):
        oj.fit((images, np.arange(30) % 2), "ce", frozen_layers=1)


def test_too_few_leaves_are_named_before_training(handed, caplog):
    with caplog.at_level("INFO", "ordinal_jax"):
        handed("corf", "forest.make_train_step", depth=2, leaf_anchor=0.9)
    assert "has 2 leaves for 3 grades, so some grades may never be predicted. Use `depth=3`" in caplog.text


PAPERS = 1, ("tww", 1e-3, False)


@pytest.mark.parametrize(
    ("method", "options", "expected"),
    [
        ("morf", {}, {"gfs": 1, "leaf_lr": 0, "meta": PAPERS}),
        ("corf_gfs", {"gfs_share": 0.2}, {"gfs": 0.2, "leaf_lr": 0}),
        ("corf", {"leaves": "backprop"}, {"gfs": 0, "leaf_lr": 0.01}),
        (
            "corf_tww",
            {"tww_learning_rate": 0.3, "centred_weights": True, "meta_every": 5},
            {"gfs": 0, "leaf_lr": 0, "meta": (5, ("tww", 0.3, True))},
        ),
    ],
)
def test_an_ablation_has_its_own_parts(handed, monkeypatch, method, options, expected):
    monkeypatch.setattr(forest, "tww_update", lambda *arguments: ("tww", *arguments))
    monkeypatch.setattr(forest, "meta_every", lambda *arguments: arguments)
    (_, _, inner_lr), found = handed(method, "forest.make_train_step", **options)
    assert found == expected | {"axis_name": AXIS} and (inner_lr is not None) == ("meta" in expected)


def test_the_last_layer_alone_takes_the_inner_step_on_request(handed):
    (apply, *_), found = handed("morf", "forest.make_train_step", meta_layers="last")
    assert (apply.__name__, found["last_layer"].__name__) == ("hidden", "last_layer")


def test_the_papers_rates_and_decay(handed):
    (_, optimizer, inner_lr), _ = handed("morf", "forest.make_train_step", batch_size=8)
    rates = np.repeat([1e-3, 1e-4], [120 * 2, 30 * 2])
    np.testing.assert_allclose(jax.vmap(inner_lr)(np.arange(len(rates))), rates, rtol=1e-5)

    # Under a steady gradient Adam moves by its rate. A decay of 1e-4 that is added to the gradient turns the
    # second weight round; AdamW's would not.
    params, gradient = {"kernel": np.float32([1, 1])}, {"kernel": np.float32([-1.5e-4, -0.5e-4])}

    def move(state, _):
        updates, state = optimizer.update(gradient, state, params)
        return state, updates["kernel"]

    moves = jax.lax.scan(move, optimizer.init(params), length=len(rates))[1]
    np.testing.assert_allclose(moves, np.outer(rates, [1, -1]), rtol=1e-3)
