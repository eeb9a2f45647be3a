"""Whole table models in onnxruntime, fed as a caller would from their inputs' types, against `predict`."""

import numpy as np
import onnxruntime
import pytest

import ordinal_jax as oj
from ordinal_jax.errors import InputError

pytestmark = pytest.mark.slow


def answers(model, frame, folder):
    model.export(folder / "model.onnx")
    session, inputs = onnxruntime.InferenceSession(folder / "model.onnx"), {}
    for one in session.get_inputs():
        cells = frame[one.name.removesuffix("_")]
        is_text = one.type == "tensor(string)"
        inputs[one.name] = (
            np.array(list(map(str, cells.fillna(""))), object) if is_text else cells.to_numpy(float)
        )
    return dict(zip((one.name for one in session.get_outputs()), session.run(None, inputs), strict=True))


def check(model, frame, folder):
    found, expected = answers(model, frame, folder), model.predict(frame)
    np.testing.assert_allclose(found["probabilities"], expected.filter(regex="^p_"), rtol=0, atol=1e-5)
    for name in {"prediction", "lower", "upper"} & found.keys():
        assert np.array(model.classes)[found[name]].tolist() == expected[name].tolist()
    assert found["doubtful"].tolist() == (expected["warning"] != "").tolist()


@pytest.mark.parametrize(
    "name", ["network", "ensemble", "thresholds", "formula", "clusters", "cloglog", "loglog", "cauchit"]
)
def test_the_file_answers_as_predict_does(fitted, new_patients, tmp_path, name):
    new_patients.loc[20, "<i>site</i>"], new_patients.loc[21, "dose"] = "nowhere", 0
    check(fitted(name), new_patients, tmp_path)


@pytest.mark.parametrize("method", ["stor", "nnrank", "svorec", "svmbod"])
def test_a_baseline_is_exported_or_refused_for_its_rows(clinic, reading, tmp_path, method):
    options = {"stor": {"lam": 0.01}, "nnrank": {"epochs": 1}}.get(method, {})
    model = oj.fit(clinic(150, 0), **reading, method=method, features="age,sex,crp", **options).model
    if model._stored.holds_rows:
        with pytest.raises(InputError, match="patients' own rows"):
            model.export(tmp_path / "model.onnx")
    else:
        check(model, clinic(30, 1), tmp_path)


def test_a_row_that_predict_refuses_has_no_answer(fitted, new_patients, tmp_path):
    frame = new_patients[20:24].assign(sex=["f", "x", "m", "m"], crp=["5", "5", "5 mg", "5"])
    found = answers(fitted("ensemble"), frame, tmp_path)
    assert np.isnan(found["probabilities"]).all(1).tolist() == [False, True, True, False]
    for name in ("prediction", "lower", "upper"):
        assert (found[name] == -1).tolist() == [False, True, True, False]
