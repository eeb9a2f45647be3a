"""What the flags of a forest method ask of its training step. Nothing is trained."""

import inspect

import jax
import numpy as np
import pytest
from PIL import Image

import morf_jax
from launch import train

STEPS = 2  # in an epoch


class Built(BaseException):
    pass


@pytest.fixture
def step_arguments(tmp_path, monkeypatch):
    """The arguments with which a command builds its step."""
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (16 * STEPS, 8, 8), np.uint8)):
        (tmp_path / "images" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "images" / str(number % 2) / f"{number}.png")
    signature = inspect.signature(morf_jax.make_train_step)

    def stop(*arguments, **keywords):
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        raise Built(bound.arguments)

    def build(flags):
        data = ["--dataset=images", f"--data={tmp_path / 'images'}", "--image_size=8", "--fold=all"]
        with pytest.raises(Built) as built:
            train.main(
                [*flags.split(), "--preset=paper", "--backbone=small", *data, f"--workdir={tmp_path / 'run'}"]
            )
        return built.value.args[0]

    monkeypatch.setattr("morf_jax.methods.forest.make_train_step", stop)
    return build


@pytest.mark.parametrize(
    ("flags", "meta", "expected"),
    [
        ("--method=corf_gfs --gfs_share=0.2", False, {"gfs": 0.2}),
        ("--method=corf --leaves=backprop", False, {"gfs": 0, "leaf_lr": 0.01}),
        (
            "--method=corf_tww --tww_learning_rate=0.3 --centred_weights --meta_every=5",
            True,
            {"gfs": 0, "tww_lr": 0.3, "centred": True, "meta_every": 5},
        ),
    ],
)
def test_an_ablation_has_its_own_parts(step_arguments, flags, meta, expected):
    found = step_arguments(flags)
    assert (found["inner_lr"] is not None) == meta
    assert {name: found[name] for name in expected} == expected


def test_the_last_layer_alone_takes_the_inner_step_on_request(step_arguments):
    found = step_arguments("--method=morf --meta_layers=last")
    assert (found["apply"].__name__, found["last_layer"].__name__) == ("hidden", "last_layer")


def test_the_papers_morf(step_arguments):
    found = step_arguments("--method=morf")
    expected = {"gfs": 1, "tww_lr": 1e-3, "centred": False, "meta_every": 1, "leaf_lr": 0}
    assert found["last_layer"] is None
    assert {name: found[name] for name in expected} == expected

    rates = np.repeat([1e-3, 1e-4], [120 * STEPS, 30 * STEPS])
    np.testing.assert_allclose(jax.vmap(found["inner_lr"])(np.arange(len(rates))), rates, rtol=1e-5)

    # Under a steady gradient Adam moves by its rate. A decay of 1e-4 that is added to the gradient turns the
    # second weight round; AdamW's would not.
    params, gradient = {"kernel": np.float32([1, 1])}, {"kernel": np.float32([-1.5e-4, -0.5e-4])}

    def move(state, _):
        updates, state = found["optimizer"].update(gradient, state, params)
        return state, updates["kernel"]

    moves = jax.lax.scan(move, found["optimizer"].init(params), length=len(rates))[1]
    np.testing.assert_allclose(moves, np.outer(rates, [1, -1]), rtol=1e-3)
