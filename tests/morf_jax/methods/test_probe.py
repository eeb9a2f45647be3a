"""A probe, the fine-tunings after it, and their mean."""

import html
import re
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image
from sklearn.linear_model import Ridge

import ordinal_jax as oj
from morf_jax.methods import depths, features, ridge, search
from morf_jax.methods.search import Evidence, choose_shares
from ordinal_jax.runs import splitting
from ordinal_jax.training.loop import Stepper
from tests.morf_jax.backbones import tiny

GRADES = np.arange(150) % 3
IMAGES = np.random.default_rng(0).integers(0, 60 + 25 * GRADES[:, None, None, None], (150, 8, 8, 3), np.uint8)
P = ["p_0", "p_1", "p_2"]
TUNING = {"epochs": 3, "batch_size": 8, "learning_rate": 0.02, "keep": "last"}


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    weights = tiny.write(tmp_path_factory.mktemp("weights"), "convnext")
    return {"probe": weights, "image_size": 8, "augment": "mirror", "calibration_rows": "validation"}


def arrays_of(folder):
    return safetensors.numpy.load_file(folder / "model/arrays.safetensors")


def test_the_ridge_scores_are_those_of_fits_without_each_patient():
    random = np.random.default_rng(0)
    design, groups, weights = (
        random.normal(size=(30, 40)),
        random.integers(0, 12, 30),
        random.uniform(0.5, 2, 30),
    )
    targets = design[:, :2] + random.normal(size=(30, 2))

    def peer(rows, width, penalty):
        inputs = np.column_stack([design[:, :width] / width**0.5, np.ones(30)])
        return (
            Ridge(penalty, fit_intercept=False)
            .fit(inputs[rows], targets[rows], weights[rows])
            .predict(inputs)
        )

    def left_out(width, penalty):
        return np.stack([peer(groups != groups[row], width, penalty)[row] for row in range(30)])

    narrow, wide = ridge.cross_validated(design, [4, 40], targets, weights, groups)
    errors = [np.average((left_out(4, one) - targets) ** 2, 0, weights).mean() for one in ridge.PENALTIES]
    assert (narrow.penalty, narrow.error) == pytest.approx(
        (ridge.PENALTIES[np.argmin(errors)], min(errors)), 1e-3
    )
    for fit in narrow, wide:
        np.testing.assert_allclose(fit.scores, left_out(fit.width, fit.penalty), atol=1e-3)
        kernel, bias = ridge.coefficients(fit, design, targets, weights)
        np.testing.assert_allclose(
            design @ kernel + bias, peer(groups >= 0, fit.width, fit.penalty), atol=1e-6
        )


def test_shrinking_is_pillows_box_filter():
    image = np.random.default_rng(0).random((12, 20), "f")
    expected = np.asarray(Image.fromarray(image).resize((5, 6), Image.Resampling.BOX))
    np.testing.assert_allclose(depths.shrunk(image[None, ..., None], (6, 5))[0, ..., 0], expected, atol=1e-5)


def two_models(rows, first, second):
    """Each sees the truth through noise of its own, and knows how much."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, rows)
    above = [
        1 / (1 + np.exp(-2 * random.normal(2 * labels - 1, noise) / noise**2)) for noise in (first, second)
    ]
    return np.stack([1 - np.array(above), above], -1), Evidence(labels, np.ones(rows), rows)


def test_shares_leave_the_equal_ones_only_as_the_evidence_grows():
    each, evidence = two_models(4000, 4, 0.7)
    found = [choose_shares(each, evidence._replace(patients=count))[1] for count in (4, 5, 4000)]
    assert found[0] == 0.5 < found[1] < found[2] == 1
    assert choose_shares(*two_models(4000, 1, 1)).tolist() == [0.5, 0.5]


def test_the_mean_is_never_worse_than_the_probe_however_few_the_rows():
    each, evidence = two_models(400, 0.7, 4)
    shares = choose_shares(each, evidence._replace(patients=5))
    assert evidence.rps(np.tensordot(shares, each, 1)) <= evidence.rps(each[0]) < evidence.rps(each.mean(0))


def relabelled(monkeypatch, part):
    """The same split, with other labels in one part."""
    cut = splitting.cut

    def changed(*arguments):
        dataset, (split,) = cut(*arguments)
        labels, rows = dataset.labels.copy(), getattr(split, part)
        labels[rows] = (labels[rows] + 1) % 3
        return replace(dataset, labels=labels), [split]

    monkeypatch.setattr(splitting, "cut", changed)


def test_the_probe_learns_from_held_out_rows_and_scores_them_without(given, tmp_path, monkeypatch):
    options = given | {"fine_tunings": 0, "calibration": "none"}
    run = oj.fit((IMAGES, GRADES), "ce", tmp_path / "run", **options)
    assert run.metrics["test"]["accuracy"] > 0.8
    assert run.metrics["validation"]["rps"] == pytest.approx(
        run.tables["tried"]["validation_rps"].max(), 1e-4
    )
    assert not any("stand_in" in name for name in arrays_of(tmp_path / "run"))
    # New images go through the network, and get what its cached features gave.
    again = oj.load(tmp_path / "run").predict(IMAGES[::-1])[::-1][P].to_numpy()
    np.testing.assert_allclose(again[run.predictions["id"].astype(int)], run.predictions[P], atol=1e-3)

    relabelled(monkeypatch, "validation")
    other = oj.fit((IMAGES, GRADES), "ce", tmp_path / "other", **options)
    held = (safetensors.numpy.load_file(tmp_path / name / "private.safetensors") for name in ("run", "other"))
    assert np.array_equal(*(one["held_out/probabilities"] for one in held))
    assert other.metrics["test"]["rps"] > 1.2 * run.metrics["test"]["rps"]


@pytest.mark.slow
def test_neither_the_test_labels_nor_a_stop_change_a_choice_or_a_weight(
    given, tmp_path, monkeypatch, two_layers
):
    def fit(name):
        return oj.fit((IMAGES, GRADES), "ce", tmp_path / name, **given, **TUNING, fine_tunings=2)

    monkeypatch.setattr(search, "_SOLVED", 1e-12)
    by_evidence = search.choose_shares  # every part keeps a share, so that the search goes on
    monkeypatch.setattr(
        search, "choose_shares", lambda *given: (by_evidence(*given) + 1) / (len(given[0]) + 1)
    )
    whole = fit("whole")
    assert (
        "second_history" in whole.tables and "What was tried" in (tmp_path / "whole/report.html").read_text()
    )

    relabelled(monkeypatch, "test")
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.setattr(search, "shutil", None)  # it stops after both fine-tunings
        fit("other")
    steps, run = set(), Stepper.run
    monkeypatch.setattr(Stepper, "run", lambda *given: steps.add(len(given[2])) or run(*given))
    other = fit("other")
    assert steps == {128} and not (tmp_path / "other/second").exists()  # only the probe's head trained again
    assert whole.metrics["test"]["accuracy"] > 0.8 > 0.2 > other.metrics["test"]["accuracy"]
    pd.testing.assert_frame_equal(whole.tables["tried"], other.tables["tried"])
    np.testing.assert_equal(arrays_of(tmp_path / "whole"), arrays_of(tmp_path / "other"))


@pytest.mark.slow
def test_a_blend_is_its_parts_mean_and_does_all_that_a_network_does(given, tmp_path, monkeypatch, two_layers):
    monkeypatch.setattr(search, "_SOLVED", 1e-9)
    models, options = {}, given | TUNING | {"calibration": "none"}
    for share in 0, 1, 0.3:
        monkeypatch.setattr(search, "choose_shares", lambda *_, share=share: np.array([1 - share, share]))
        models[share] = oj.fit((IMAGES, GRADES), "ce", **options).model
    probe, trained, both = (model.predict(IMAGES)[P].to_numpy() for model in models.values())
    np.testing.assert_allclose(both, 0.7 * probe + 0.3 * trained, atol=1e-5)
    assert abs(probe - trained).max() > 0.1

    models[0.3].save(tmp_path / "model")
    model = oj.load(tmp_path / "model")
    np.testing.assert_allclose(model.embed(IMAGES), np.hstack([models[n].embed(IMAGES) for n in (0, 1)]))
    assert 0 < abs(model.predict(IMAGES, precision="bfloat16")[P].to_numpy() - both).max() < 0.1
    assert np.ptp(next(iter(model.explain(IMAGES[:1]).values()))) > 0
    with pytest.warns(oj.ResultWarning, match="unlike"):
        model.predict(np.broadcast_to(np.uint8([0, 255] * 4)[:, None], (1, 8, 8, 3)))


@pytest.mark.slow
def test_folds_share_one_pass_and_one_copy_of_the_frozen_network(given, tmp_path, monkeypatch):
    oj.fit((IMAGES, GRADES), "ce", **given, fine_tunings=0)
    with monkeypatch.context() as patch:
        patch.setattr(features, "features_of", None)
        run = oj.fit(
            (IMAGES, GRADES), "morf", tmp_path, **given, fine_tunings=0, fold="cv", calibration="none"
        )
    assert run.metrics["test"]["accuracy"] > 0.8 and set(run.tables["tried"]["fold"]) == set(range(5))
    assert [name for name in arrays_of(tmp_path) if "stem.0/kernel" in name] == [
        "fit/shared/probe/params/stem.0/kernel"
    ]
    each = [oj.load(tmp_path / f"folds/{fold}/model").predict(IMAGES[::-1])[P] for fold in range(5)]
    np.testing.assert_allclose(oj.load(tmp_path).predict(IMAGES[::-1])[P], np.mean(each, 0), atol=1e-4)
    whole = oj.load(tmp_path)._predictor  # as an export and the heat maps call it
    np.testing.assert_allclose(
        whole.apply(whole.arrays, IMAGES[::-1]).probabilities, np.mean(each, 0), atol=1e-4
    )
    assert str(jax.make_jaxpr(whole.apply)(whole.arrays, IMAGES)).count("name=features_of") == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["columns", "cases", "readers"])
def test_a_probe_serves_columns_cases_and_readers(given, tmp_path, kind):
    paths = [str(tmp_path / f"{row}.png") for row in range(len(IMAGES))]
    for image, path in zip(IMAGES, paths, strict=True):
        Image.fromarray(image).save(path)
    told = np.random.default_rng(1).permutation(GRADES)
    columns, options = {
        "columns": ({"label": told, "age": told + np.linspace(0, 0.1, 150)}, {"features": "age"}),
        "cases": ({"label": GRADES, "visit": np.arange(150) % 75}, {"case": "visit"}),
        "readers": ({"a": GRADES, "b": GRADES, "c": told}, {"label": ["a", "b", "c"]}),
    }[kind]
    manifest = pd.DataFrame({"path": paths, **columns})
    run = oj.fit(manifest, "coral", tmp_path / "run", **given, **options, fine_tunings=0)
    assert run.metrics["test"]["accuracy"] > 0.75


@pytest.mark.slow
def test_the_draft_of_the_methods_tells_of_tiles_and_names_the_network_after_a_probe(given, tmp_path):
    options = given | {"tiles": 8, "pretrained": given["probe"], "frozen_blocks": "all", "epochs": 1}
    oj.fit((IMAGES, np.random.default_rng(1).permutation(GRADES)), "ce", tmp_path, **options)
    page = html.unescape((tmp_path / "report.html").read_text())
    assert page.index("cut into tiles of 8×8") < page.index("the regression saw the mean of its tiles'")
    assert "Its network was convnext," in page


@pytest.mark.slow
@pytest.mark.parametrize(("lag", "told"), [(None, ["10%"]), (0, [])])
def test_the_draft_of_the_methods_tells_of_an_average_only_if_one_was_taken(given, tmp_path, lag, told):
    options = given | {"pretrained": given["probe"], "probe": None, "weight_lag": lag, "epochs": 1}
    oj.fit((IMAGES, GRADES), "ce", tmp_path, **options)
    page = (tmp_path / "report.html").read_text()
    assert "stochastic depth" in page and "weight averaging" not in page
    assert re.findall(r"lagged by (\d+%)", page) == told


@pytest.mark.slow
def test_a_probe_alone_marks_no_tile_as_deciding(given, tmp_path):
    wide = np.concatenate([IMAGES, IMAGES[:, ::-1]], 2)
    model = oj.fit((wide, GRADES), "ce", tmp_path, **given, tiles=8, fine_tunings=0).model
    assert "All 2 count equally" in (tmp_path / "cases.html").read_text()
    (picture,) = model.explain(wide[:1]).values()
    assert picture.height < picture.width  # it has no overview


def test_fine_tunings_need_a_probe():
    with pytest.raises(oj.InputError, match="follow a `probe`"):
        oj.fit((IMAGES, GRADES), "ce", image_size=8, fine_tunings=0)
