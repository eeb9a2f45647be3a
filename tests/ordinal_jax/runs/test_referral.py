import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import ordinal_jax as oj
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.plugin import Diagnostics, Entry, Fitted, MethodOptions, Outputs
from ordinal_jax.runs import catalogue, storage
from ordinal_jax.uncertainty import referral
from ordinal_jax.uncertainty.decisions import DecisionRule
from ordinal_jax.uncertainty.held_out import HeldOut
from ordinal_jax.uncertainty.stages import UncertaintySpec, answer

GRADES = {"None": 0, "=mild": 1, "severe": 2}


@pytest.fixture(scope="module")
def referring(clinic_file, options, tmp_path_factory):
    return oj.fit(clinic_file, workdir=tmp_path_factory.mktemp("refer"), refer=0.2, **options)


@pytest.fixture(scope="module")
def roles(options):
    return {name: value for name, value in options.items() if name != "lam"}


def expected_error(frame):
    called = frame["prediction"].map(GRADES)
    return sum(frame[f"p_{name}"] * abs(grade - called) for name, grade in GRADES.items())


def held_out(count, weights=None):
    zeros = np.zeros(count, int)
    return HeldOut(np.zeros((count, 3)), zeros, zeros, np.ones(count) if weights is None else weights, zeros)


def test_the_least_certain_rows_are_marked_and_the_rest_are_scored(referring, run):
    frame, figures = referring.predictions, referring.metrics["test"]["referral"]
    cut_off = storage.load_model(referring.workdir / "model").arrays["uncertainty"]["refer_above"]
    assert frame["refer"].tolist() == (expected_error(frame) > cut_off).tolist()
    pd.testing.assert_frame_equal(frame.drop(columns="refer"), run.predictions)
    kept = frame[~frame["refer"]]
    assert figures["share"] == pytest.approx(frame["refer"].mean()) and figures["kept"]["n"] == len(kept)
    assert figures["kept"]["accuracy"] == pytest.approx(np.mean(kept["label"] == kept["prediction"]))
    page = (referring.workdir / "report.html").read_text()
    assert f"It referred {figures['share']:.1%}" in page and f"{figures['kept']['qwk']:.3f}" in page
    assert "cases that go to a person" in (run.workdir / "report.html").read_text()


def test_the_curve_is_scikit_learns_on_the_surest_rows(run):
    frame, curve = run.predictions, run.tables["referral_curve"]
    assert curve["referred"].iloc[[0, -1]].tolist() == pytest.approx([0, 0.8], abs=0.06)
    for line in curve.itertuples():
        surest = frame.loc[expected_error(frame).nsmallest(line.n).index, ["label", "prediction"]]
        truth, called = surest.map(GRADES.get).to_numpy().T
        assert line.referred == pytest.approx(1 - line.n / len(frame))
        assert line.accuracy == pytest.approx(np.mean(truth == called))
        assert line.qwk == pytest.approx(
            cohen_kappa_score(truth, called, labels=[0, 1, 2], weights="quadratic")
        )
    assert curve["n"].diff().max() <= -5


def test_test_rows_do_not_move_the_cut_off(referring, clinic, options):
    frame = clinic(600)
    tested = frame["visit"].isin(referring.predictions["id"])
    other = oj.fit(frame.assign(dose=frame["dose"].mask(tested, 0.99)), refer=0.2, **options)
    assert other.metrics["test"]["referral"]["share"] in (0, 1)
    assert other.model.predict(frame)["refer"].equals(referring.model.predict(frame)["refer"])


class Unstable(MethodOptions):
    is_stable = False


def fit(dataset, split, options, workdir):
    """With `apply`, a method that is sure of an error of its own in each fit."""
    return Fitted(None, {"frequency": np.float32(1000 + 37 * split.test[0])}), Diagnostics()


def apply(spec, arrays, inputs):
    dose, noise = inputs["columns"].T
    score = 2 * dose + 4 * jnp.sin(arrays["frequency"] * noise)
    below = jax.nn.sigmoid(jnp.array([-np.inf, -1, 2, np.inf]) - score[:, None])
    return Outputs(jnp.diff(below), jnp.diff(below).argmax(1))


def test_an_ensemble_refers_its_share_though_it_is_less_sure_than_its_members(clinic, roles, monkeypatch):
    """Their cut-off would refer over half."""
    monkeypatch.setitem(catalogue.METHODS, "rmtor", Entry(__name__, Unstable))
    given = roles | {"fold": "cv", "refer": 0.2, "calibration": "none", "intervals": "none"}
    pooled = oj.fit(clinic(6000), "rmtor", **given)
    assert pooled.metrics["test"]["referral"]["share"] == pytest.approx(0.2, abs=0.02)
    assert pooled.model.predict(clinic(6000, seed=2))["refer"].mean() == pytest.approx(0.2, abs=0.05)
    with pytest.raises(oj.InputError, match="`refer` sets its cut-off on 5 or more patients"):
        oj.fit(clinic(600), "rmtor", holdout=False, **given)


def test_polr_on_all_rows_keeps_its_estimates_and_gains_a_cut_off(clinic, roles):
    plain, marked = (oj.fit(clinic(600), "polr", fold="all", refer=share, **roles) for share in (None, 0.3))
    pd.testing.assert_frame_equal(plain.tables["coefficients"], marked.tables["coefficients"])
    assert marked.model.predict(clinic(4000, seed=2))["refer"].mean() == pytest.approx(0.3, abs=0.1)


def test_recalibration_adds_keeps_and_drops_it(referring, run, clinic):
    new = clinic(600, seed=1)
    assert run.model.recalibrate(refer=0.2).predict(new).equals(referring.model.predict(new))
    assert "refer" not in referring.model.recalibrate(refer=None).predict(new)
    hard, later = (clinic(600, seed=seed).assign(dose=lambda frame: frame["dose"] / 6 + 1) for seed in (1, 2))
    before, after = (model.evaluate(later) for model in (referring.model, referring.model.recalibrate(hard)))
    assert before.metrics["test"]["referral"]["share"] > 0.4
    assert after.metrics["test"]["referral"]["share"] == pytest.approx(0.2, abs=0.06)
    assert ["referred_otherwise" in [note.kind for note in one.notes] for one in (before, after)] == [
        True,
        False,
    ]


def test_without_held_out_rows_it_is_refused(clinic_file, options):
    with pytest.raises(oj.InputError, match="and there are 0"):
        oj.fit(clinic_file, refer=0.2, holdout=False, **options)


@pytest.mark.parametrize(("count", "spread", "digits"), [(60, 0.2, 2), (20000, 0.01, 4)])
def test_the_cut_off_is_round_and_refers_its_share_on_average(count, spread, digits):
    random, shares = np.random.default_rng(0), []
    for doubts in random.uniform(0.5, 0.5 + spread, (200 if count < 100 else 5, count)):
        cut_off = referral.fit_cut_off(doubts, held_out(count), 0.2)
        assert cut_off == round(cut_off, digits)
        shares.append(1 - (cut_off - 0.5) / spread)
    assert np.mean(shares) == pytest.approx(0.2, abs=0.015)


def test_weights_count_and_ties_are_told():
    doubts = np.linspace(0, 1, 1000)
    assert referral.fit_cut_off(doubts, held_out(1000, doubts), 0.19) == pytest.approx(0.9, abs=0.002)
    tied, rows = np.repeat([0.1234567, 0.4567891], [600, 400]), held_out(1000)
    cut_off = referral.fit_cut_off(tied, rows, 0.25)
    assert cut_off == 0.4567 and "40%" in referral.caveats(tied, rows, 0.25, cut_off)[0]


def test_unfamiliar_and_unreadable_input_is_referred_however_sure():
    outputs = Outputs(np.eye(3, dtype=np.float32), np.arange(3), distance=np.array([0.5, 2, 0.5]))
    found = answer(UncertaintySpec(DecisionRule("own")), {"familiar_distance": 1, "refer_above": 2}, outputs)
    assert found.exported()["refer"].tolist() == [False, True, False]
    dataset = Dataset(
        **dict.fromkeys(("ids", "groups", "labels"), np.arange(3)),
        **dict.fromkeys(("take", "source", "digest")),
        classes=("a", "b", "c"),
        unreadable=np.array([True, False, False]),
    )
    assert Predictions(dataset, np.arange(3), found).frame()["refer"].tolist() == [True, True, False]
