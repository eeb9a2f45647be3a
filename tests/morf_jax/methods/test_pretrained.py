"""Fine-tuning a ConvNeXt or a ViT, and training a head on cached features."""

import shutil

import chex
import jax
import numpy as np
import optax
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

import ordinal_jax as oj
from morf_jax.backbones.network import Network
from morf_jax.methods import features, stored_network
from morf_jax.methods.optimizer import make_optimizer
from morf_jax.options import ImageOptions
from ordinal_jax.training import pacing
from tests.morf_jax.backbones import tiny

GRADES = np.arange(60) % 3
IMAGES = np.random.default_rng(0).integers(0, 80 * (GRADES[:, None, None, None] + 1), (60, 8, 8, 3), np.uint8)
META = {"meta_every": 1}
QUICK = {"image_size": 8, "epochs": 8, "batch_size": 8, "learning_rate": 0.05, "augment": "mirror"}


def stored(model, folder):
    model.save(folder)
    arrays = safetensors.numpy.load_file(folder / "arrays.safetensors")
    return {name.removeprefix("fit/params/"): array for name, array in arrays.items() if "/params/" in name}


@pytest.mark.parametrize(
    ("family", "method", "own", "kept", "moved"),
    [
        ("convnext", "coral", {}, "stages.0.blocks.0", "stages.1.blocks.0"),
        pytest.param(
            "convnext", "morf", META, "stages.0.blocks.0", "stages.1.blocks.0", marks=pytest.mark.slow
        ),
        pytest.param(
            "vit", "morf", META | {"precision": "bfloat16"}, "blocks.0", "blocks.1", marks=pytest.mark.slow
        ),
    ],
)
def test_a_fine_tuned_model_learns_and_needs_its_weights_no_more(tmp_path, family, method, own, kept, moved):
    path = tiny.write(tmp_path / "weights", family)
    start = safetensors.numpy.load_file(path)
    run = oj.fit((IMAGES, GRADES), method, pretrained=path, frozen_blocks=1, fold="all", **QUICK, **own)
    shutil.rmtree(tmp_path / "weights")
    arrays, model = stored(run.model, tmp_path / "model"), oj.load(tmp_path / "model")

    assert np.array_equal(arrays[f"{kept}/mlp.fc1/kernel"], start[f"{kept}.mlp.fc1.weight"].T)
    assert not np.allclose(arrays[f"{moved}/mlp.fc1/kernel"], start[f"{moved}.mlp.fc1.weight"].T)
    text = "".join((tmp_path / "model/model.json").read_text().split())
    assert '"mean":[0.2,0.3,0.4]' in text and tmp_path.name not in text and "safetensors" not in text
    found = model.predict(IMAGES)
    assert np.mean(found["prediction"].astype(int) == GRADES) > 0.85
    if method != "morf":  # the rest compiles for long
        return
    assert np.ptp(run.history["weight_0"]) > 0
    np.testing.assert_allclose(
        model.export().call(IMAGES)["probabilities"], found[["p_0", "p_1", "p_2"]], atol=1e-4
    )
    stripes = np.broadcast_to(np.uint8([0, 255] * 4)[:, None], (1, 8, 8, 3))
    with pytest.warns(oj.ResultWarning, match="unlike"):
        model.predict(stripes)
    assert np.ptp(next(iter(model.explain(IMAGES[:1]).values()))) > 0


def test_frozen_features_are_computed_once_for_all_heads_and_folds(tmp_path, monkeypatch):
    given = QUICK | {"pretrained": tiny.write(tmp_path, "convnext"), "frozen_blocks": "all", "blocks": 1}
    run = oj.fit(
        (IMAGES, GRADES), "ce", **given, average_views=False, calibration="none", workdir=tmp_path / "run"
    )
    assert "the first 1 blocks of convnext" in (tmp_path / "run/report.html").read_text()
    assert run.metrics["test"]["accuracy"] > 0.85

    # New data goes through the network, and gets what the cache gave.
    again = run.model.predict(IMAGES[::-1])[::-1][["p_0", "p_1", "p_2"]].to_numpy()
    rows = run.predictions["id"].astype(int)
    np.testing.assert_allclose(again[rows], run.predictions[["p_0", "p_1", "p_2"]], atol=1e-4)
    arrays = stored(run.model, tmp_path / "model")
    logits = run.model.embed(IMAGES) @ arrays["output/kernel"] + arrays["output/bias"]
    np.testing.assert_allclose(jax.nn.softmax(logits), again, atol=1e-4)
    assert not any(name.startswith("stages.1") for name in arrays)

    def refuse(*_):
        raise LookupError

    monkeypatch.setattr(features, "features_of", refuse)
    monkeypatch.setattr(stored_network, "features_of", refuse)
    folds = oj.fit((IMAGES, GRADES), "corf_gfs", **given, average_views=False, fold="cv")
    assert folds.metrics["test"]["accuracy"] > 0.85
    for other in ({}, {"average_views": False, "image_size": 12}, {"average_views": False, "blocks": 2}):
        with pytest.raises(LookupError):
            oj.fit((IMAGES, GRADES), "ce", **given | other)


@pytest.mark.slow
def test_columns_join_frozen_features_and_embed_keeps_every_row_unmirrored(tmp_path):
    paths = [str(tmp_path / f"{row}.png") for row in range(len(IMAGES))]
    for image, path in zip(IMAGES, paths, strict=True):
        Image.fromarray(image).save(path)
    told = np.random.default_rng(1).permutation(GRADES)
    manifest = pd.DataFrame({"path": paths, "label": told, "age": told + np.linspace(0, 0.1, len(told))})
    given = QUICK | {"pretrained": tiny.write(tmp_path / "weights", "vit"), "frozen_blocks": "all"}
    run = oj.fit(manifest, "ce", features="age", fold="cv", **given)
    assert run.metrics["test"]["accuracy"] > 0.7

    Image.fromarray(IMAGES[0, :, ::-1]).save(paths[1])
    (tmp_path / "2.png").write_bytes(b"\x89PNG")
    found = run.model.embed(manifest[:3])
    assert found.shape == (3, tiny.WIDTH) and np.isnan(found).any(1).tolist() == [False, False, True]
    assert abs(found[0] - found[1]).max() > 1e-3


@pytest.mark.parametrize("paced", [False, True])
def test_fine_tuning_waits_for_the_head_and_scales_each_layer(paced):
    options = ImageOptions(epochs=2, schedule="constant", learning_rate=1.0, weight_decay=0, paced=paced)
    optimizer, _ = make_optimizer(options, 10, shares={"early": 0.01, "late": 0.1})
    params = {name: {"kernel": np.zeros(1, "f")} for name in ("early", "late", "output")}
    state, path, update = pacing.placed(optimizer.init(params), 1, 10), [], jax.jit(optimizer.update)
    for size in (10, 1000, 10, 10):  # once they are clipped to one length, Adam moves by its rate
        updates, state = update(jax.tree.map(lambda a, size=size: a * 0 - size, params), state, params)
        params = optax.apply_updates(params, updates)
        path.append(np.concatenate(jax.tree.leaves(params)))
    np.testing.assert_allclose(path, [[0, 0, 1], [0, 0, 2], [0.01, 0.1, 3], [0.02, 0.2, 4]], rtol=1e-4)


@pytest.mark.slow
def test_stochastic_depth_drops_rows_alike_on_one_device_and_on_two():
    sizes, images = (
        (("depth", 2), ("width", 4), ("heads", 1), ("hidden", 4), ("patch", 8)),
        np.ones((400, 8, 8, 1), "f"),
    )
    network, key = Network("vit", 1, "devices", sizes=sizes), jax.random.key(0)
    variables = jax.jit(network.init)(key, images)
    apply = jax.jit(
        jax.vmap(lambda x: network.apply(variables, x, True, rngs={"depth": key}), axis_name="devices")
    )
    one, two = (apply(images.reshape(count, -1, 8, 8, 1)).ravel() for count in (1, 2))
    chex.assert_trees_all_close(one, two, atol=1e-5)
    assert np.mean(abs(one - np.median(one)) > 1e-4) == pytest.approx(1 - 0.95**2, abs=0.04)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"blocks": 3}, "`blocks=3` is more than the 2 blocks"),
        ({"blocks": 1, "frozen_blocks": 2}, "`frozen_blocks=2` is more than the 1 blocks"),
        ({"frozen_blocks": 1, "frozen_layers": 1}, "not both"),
        ({"frozen_blocks": "all", "pretrained": None}, "`frozen_blocks` needs `pretrained`"),
        ({"backbone": "vit"}, "is a convnext. Drop `backbone=vit`"),
    ],
)
def test_options_that_do_not_fit_the_weights_are_refused(tmp_path, given, message):
    with pytest.raises(oj.InputError, match=message):
        oj.fit((IMAGES, GRADES), "ce", **QUICK | {"pretrained": tiny.write(tmp_path, "convnext")} | given)
