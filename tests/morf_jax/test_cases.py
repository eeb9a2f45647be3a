"""Training on cases and grading them: the draws, the attention, and whole runs."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ordinal_jax as oj
from benchmarks.cases import SIDE, memory, write_cases
from morf_jax.attention import attention_weights
from morf_jax.methods import features
from morf_jax.methods.cases import CaseRecipe, with_gain
from morf_jax.methods.recipe import Recipe
from morf_jax.options import ImageOptions
from ordinal_jax.batch import Batch
from ordinal_jax.data.cases import Bag
from ordinal_jax.data.splits import Split
from ordinal_jax.runs.reading import read
from ordinal_jax.training.devices import AXIS
from ordinal_jax.training.journal import Journal
from tests.morf_jax.backbones import tiny
from tests.morf_jax.methods.conftest import two_layers  # noqa: F401

PROBABILITIES = [f"p_{grade}" for grade in range(3)]
QUICK = {"case": "exam", "image_size": 8, "batch_size": 8, "learning_rate": 0.01, "augment": "mirror"}


def write_bright_cases(folder, count, seed=0):
    """One image of each case, which is named in the column `setter`, is the brighter the higher the grade."""
    random, rows = np.random.default_rng(seed), []
    for case in range(count):
        for number in range(random.integers(1, 5)):
            pixels = random.integers(0, 60, (8, 8, 3)) + 90 * (case % 3) * (number == 0)
            Image.fromarray(pixels.astype(np.uint8)).save(
                path := folder / f"secret{seed}-{case}-{number}.png"
            )
            rows.append(
                {"path": str(path), "label": case % 3, "exam": f"secret{seed}x{case}", "setter": number == 0}
            )
    return pd.DataFrame(rows).assign(age=lambda frame: 40 + frame.groupby("exam").ngroup() % 7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("cases")


@pytest.fixture(scope="module")
def manifest(folder):
    return write_bright_cases(folder, 90)


@pytest.fixture(scope="module")
def later(folder):
    return write_bright_cases(folder, 30, seed=1)


@pytest.fixture(scope="module")
def frozen(folder):
    return {"pretrained": tiny.write(folder / "weights", "convnext"), "frozen_blocks": "all"}


@pytest.fixture(scope="module")
def run(folder, manifest, frozen):
    return oj.fit(manifest, "ce", folder / "run", epochs=40, keep="last", **QUICK, **frozen)


def test_the_weights_are_those_of_gated_attention_and_copies_change_nothing():
    random = np.random.default_rng(0)
    (v, u), (b, c), w, h = (random.normal(size=shape) for shape in ((2, 5, 3), (2, 3), 3, (4, 5)))
    attention = {"gates": np.hstack([v, u]), "offsets": np.append(b, c), "score": w}
    expected = np.exp((np.tanh(h @ v + b) / (1 + np.exp(-h @ u - c))) @ w)
    np.testing.assert_allclose(attention_weights(attention, h), expected / expected.sum())
    drawn = np.array([0, 1, 2, 3, 0, 1, 0])
    found = attention_weights(attention, jnp.array(h[drawn]), np.bincount(drawn)[drawn])
    np.testing.assert_allclose(np.bincount(drawn, found), expected / expected.sum(), rtol=1e-4)


def recipe_of(reader, manifest, **options):
    dataset = reader.train(manifest, "images", case=("exam",), image_size=(8,), **options)
    split = Split(np.arange(len(dataset)), *[np.arange(0)] * 3)
    return dataset, CaseRecipe(dataset, split, ImageOptions(batch_size=4, augment=("mirror", "noise")), 3)


@pytest.mark.usefixtures("two_layers")
def test_a_step_draws_only_a_cases_own_images_by_the_seed_and_the_step(reader, manifest):
    dataset, recipe = recipe_of(reader, manifest, images_per_case=3)
    owner = {
        image.tobytes(): row
        for row, own in enumerate(dataset.cases.members)
        for image in dataset.cases.images.take(own)
    }

    def draw(step, rows):
        return recipe._batches.redraw(rows, np.random.default_rng(step)).inputs

    rows, seen = np.arange(12), set()
    for step in range(8):
        for row, images, copies in zip(rows, *draw(step, rows)[:2], strict=True):
            own = [image.tobytes() for image in images]
            assert {owner[one] for one in own} == {row} and len(set(own)) == min(3, dataset.cases.sizes[row])
            assert copies.tolist() == [own.count(one) for one in own]
            seen |= set(own)
    assert len(seen) == dataset.cases.sizes[rows].sum()
    assert np.array_equal(draw(3, rows).images[5:], draw(3, rows[5:]).images)


@pytest.mark.slow
@pytest.mark.usefixtures("two_layers", "float64")
def test_the_scan_has_the_first_and_second_derivatives_of_a_plain_loop_on_any_devices(reader, manifest):
    _, recipe = recipe_of(reader, manifest)
    recipe.params["attention"]["score"] += 0.1
    batch, key = recipe._batches.take(np.arange(4)), jax.random.key(0)

    def scanned(params, batch):
        return recipe.forward(params, recipe.batch_stats, recipe.prepare(batch, key).inputs)[0]

    def looped(params, batch):
        places = range(batch.inputs.images.shape[1])
        each = (
            Recipe.prepare(recipe, Batch(batch.inputs.images[:, k], None), jax.random.fold_in(key, k))
            for k in places
        )
        found = jnp.stack(
            [Recipe.hidden(recipe, params, recipe.batch_stats, one.inputs)[0] for one in each], 1
        )
        weights = attention_weights(with_gain(params["attention"]), found, batch.inputs.copies)
        return recipe.last_layer(params, jnp.einsum("ck,ckf->cf", weights, found))

    def meta_gradient(forward, devices):
        def of_device(batch):
            def ahead(weights):
                gradient = jax.grad(lambda params: (weights * forward(params, batch) ** 2).sum())(
                    recipe.params
                )
                moved = jax.tree.map(lambda a, b: a - 0.01 * jax.lax.psum(b, AXIS), recipe.params, gradient)
                return jnp.sin(forward(moved, batch)).sum()

            return jax.lax.psum(jax.grad(ahead)(jnp.ones(3)), AXIS)

        return jax.pmap(of_device, AXIS)(jax.tree.map(lambda a: a.reshape(devices, -1, *a.shape[1:]), batch))[
            0
        ]

    np.testing.assert_allclose(meta_gradient(scanned, 2), meta_gradient(looped, 1), rtol=1e-5)


def test_a_run_has_a_row_for_each_case_and_attends_to_the_image_that_sets_the_grade(run, later):
    assert run.predictions["id"].str.fullmatch(r"secret0x\d+").all() and run.predictions["id"].is_unique
    found = run.model.predict(later)
    assert found["id"].tolist() == later["exam"].unique().tolist()
    assert np.mean(found["prediction"] == found["label"]) > 0.9
    dataset = read(run.model._stored.spec, later, {}, labelled=False)
    cases = run.model._predictor.shortcut(dataset, np.arange(len(dataset))).cases
    best = [own[weights.argmax()] for own, weights in zip(cases.members, cases.attention, strict=True)]
    assert later["setter"].to_numpy()[best][dataset.labels == 2].all()


def test_a_grade_depends_on_all_of_a_cases_images_and_on_nothing_else(run, later, monkeypatch):
    model, whole = run.model, run.model.predict(later).set_index("id")[PROBABILITIES]
    monkeypatch.setattr(features, "_IMAGES_AT_ONCE", 5)
    shuffled = model.predict(later.sample(frac=1, random_state=0)).set_index("id")[PROBABILITIES]
    np.testing.assert_allclose(shuffled.loc[whole.index], whole, atol=1e-6)
    name = later["exam"].value_counts().index[0]
    images = np.stack([np.asarray(Image.open(path)) for path in later["path"][later["exam"] == name]])
    predictor = model._predictor
    at_once = predictor.apply(predictor.arrays, Bag(images[None])).probabilities
    np.testing.assert_allclose(at_once[0], whole.loc[name], atol=1e-4)
    with pytest.raises(TypeError, match="grades cases"):
        predictor.apply(predictor.arrays, images)

    dark = np.random.default_rng(0).integers(0, 60, (100, 8, 8, 3), np.uint8)
    pooled = model.embed(
        (np.concatenate([dark, dark[:-1], dark[:1] + 180]), None, np.repeat(["a", "b"], 100))
    )
    assert pooled.shape[0] == 2 and not np.allclose(*pooled, atol=1e-3)


def test_only_the_private_page_names_a_case_and_it_shows_what_decided(run, folder, manifest, tmp_path):
    page = (folder / "run/cases.html").read_text()
    assert "The images that decided" in page and re.search(r"1: \S+secret0-\d+-0.png \(\d+%\)", page)
    run.model.save(tmp_path / "model")
    for path in [folder / "run/report.html", *(tmp_path / "model").iterdir()]:
        assert b"secret" not in path.read_bytes()
    assert "gated attention" in (folder / "run/report.html").read_text()
    seen = run.model.evaluate(manifest.assign(exam=manifest["exam"] + "b")).tables["seen_in_training"]
    assert set(seen["id"]) == {f"{name}b" for name in set(manifest["exam"]) - set(run.predictions["id"])}


@pytest.mark.slow
def test_a_case_that_a_strange_image_decides_is_unfamiliar(run, later):
    stripes = np.tile(np.array([0, 255], np.uint8)[:, None], (2, 8, 4, 3))
    assert "unlike" in run.model.predict(stripes)["warning"][0]
    assert (run.model.predict(later)["warning"] == "").mean() > 0.8


@pytest.mark.slow
def test_folds_with_columns_and_readers_pool_by_their_own_attention(manifest, later, frozen, tmp_path):
    readers = manifest.assign(second=manifest["label"].where(manifest["setter"]))
    options = {"label": ["label", "second"], "features": "age", "fold": "cv", "epochs": 6, **QUICK, **frozen}
    run = oj.fit(readers, "ce", tmp_path / "run", **options)
    assert sorted(run.predictions["id"]) == sorted(set(manifest["exam"]))
    model, own = oj.load(tmp_path / "run"), later[later["exam"] == later["exam"].value_counts().index[0]]
    dataset, predictor = read(model._stored.spec, own, {}, labelled=False), model._predictor
    inputs = dataset.take(np.arange(1)) | {"image": Bag(dataset.cases.images.take(np.arange(len(own)))[None])}
    found = predictor.apply(predictor.arrays, inputs).probabilities
    np.testing.assert_allclose(model.predict(own)[PROBABILITIES], found, atol=1e-4)
    assert list(model.explain(own)) == [own["exam"].iloc[0]]


@pytest.mark.slow
@pytest.mark.usefixtures("two_layers")
def test_a_run_on_tiles_resumes_to_the_same_model_and_shows_where_it_looked(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    images, grades = random.integers(30, 90, (48, 16, 24), np.uint8), np.arange(48) % 2
    images[grades == 1, 8:, 16:] += 110  # any brighter, and it would be background
    options = {
        "tiles": 8,
        "images_per_case": 4,
        "epochs": 30,
        "batch_size": 8,
        "learning_rate": 0.03,
        "meta_every": 1,
    }
    whole = oj.fit((images, grades), "morf", tmp_path / "whole", **options)
    assert whole.metrics["test"]["accuracy"] == 1
    assert re.search(r"1: \d+ at x=16, y=8 ", (tmp_path / "whole/cases.html").read_text())
    add = Journal.add

    def stop_after_two(journal, progress):
        add(journal, progress)
        if len(progress.history) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "add", stop_after_two)
        oj.fit((images, grades), "morf", tmp_path / "parts", **options)
    assert len(pd.read_csv(tmp_path / "parts/history.csv")) == 2
    resumed = oj.fit((images, grades), "morf", tmp_path / "parts", **options)
    pd.testing.assert_frame_equal(resumed.predictions, whole.predictions)


@pytest.mark.slow
def test_made_up_cases_are_graded_with_the_default_settings(tmp_path):
    (tmp_path / "new").mkdir()
    run = oj.fit(write_cases(tmp_path), "morf", case="patient_id", image_size=SIDE)
    found = run.model.predict(write_cases(tmp_path / "new", 200, seed=1000))
    assert np.mean(found["prediction"] == found["label"]) >= 0.95


@pytest.mark.slow
def test_a_slide_of_5000_tiles_trains_and_is_graded_in_under_3_gb(tmp_path):
    # Linux starts a child's peak at its parent's, and this process may have grown in other tests.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert max(fresh.submit(memory, tmp_path, method="ce").result().values()) < 3
    assert len(pd.read_csv(tmp_path / "found.csv")) == 1
