"""A float32 model scores in bfloat16 where the user asks, and only there."""

import numpy as np
import pandas as pd
import pytest

import ordinal_jax as oj
from launch import evaluate, predict
from ordinal_jax.errors import InputError


def test_the_commands_score_in_bfloat16_nearly_as_in_float32(morf_run, crops_file, tmp_path):
    model, flags = oj.load(morf_run), [f"--model={morf_run}", "--precision=bfloat16"]
    assert predict.main([*flags, f"--input={crops_file}", f"--output={tmp_path / 'grades.csv'}"]) == 0
    assert evaluate.main([*flags, f"--data={crops_file}", f"--workdir={tmp_path / 'scores'}"]) == 0
    frames = [pd.read_csv(tmp_path / name) for name in ("grades.csv", "scores/predictions.csv")]
    frames += [model.predict(crops_file, precision=name) for name in ("bfloat16", None, "float32")]
    predicted, scored, rounded, plain, exact = (frame.filter(regex="^p_").to_numpy() for frame in frames)
    np.testing.assert_array_equal(plain, exact)
    np.testing.assert_allclose([predicted, scored], [rounded, rounded], atol=2e-6)
    assert 1e-5 < abs(rounded - exact).max() < 0.05
    with pytest.raises(InputError, match="float32"):
        model.predict(crops_file, precision="float16")


def test_a_model_of_a_table_refuses_it():
    table = pd.DataFrame({"dose": np.arange(60) % 7, "grade": np.arange(60) % 3})
    model = oj.fit(table, "polr", label="grade").model
    with pytest.raises(InputError, match="for an image network, and polr has none"):
        model.predict(table, precision="bfloat16")
