"""The table methods' own sections, as the reader of a report meets them."""

import contextlib
import pkgutil
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import ordinal_jax as oj
from mtor_jax.rmtor.report import coefficients, equation
from ordinal_jax.errors import InputError


@pytest.fixture(scope="module")
def clinic():
    """One patient is 117.3 years old, and three were seen in the annexe."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": random.normal(55, 9, 400).round(1), "year": random.integers(2010, 2020, 400)}
    )
    frame["smoker"], frame["site"] = random.choice(["no", "no", "yes"], 400), random.choice(["a", "b"], 400)
    latent = (frame["age"] - 55) / 5 + (frame["year"] - 2015) / 4 + (frame["smoker"] == "yes")
    frame["grade"] = np.digitize(latent + random.logistic(size=400), [-1, 1])
    frame.loc[::6, "age"], frame.loc[1, "age"], frame.loc[2:4, "site"] = np.nan, 117.3, "annexe"
    return frame


def by_hand(row, terms, constants, calibration):
    z = 0
    for term in terms.to_dict("records"):
        column, _, level = term["term"].partition("=")
        if level:
            value = pd.isna(row[column]) if level == "(missing)" else row[column] == level
        else:
            column, *ends = re.split(" from | to ", column)
            value = float(term["if missing"]) if pd.isna(row[column]) else row[column]
            value = np.clip(value, *map(float, ends)) if ends else value
        z += value * float(term[row["site"]])
    chances = -np.diff(expit(z - constants[row["site"]].to_numpy(float)), prepend=1, append=0)
    chances = chances ** calibration["power"].to_numpy(float) * calibration["factor"].to_numpy(float)
    return chances / chances.sum()


@pytest.mark.parametrize(
    "options", [{"knots": 1}, pytest.param({"loss": "immediate"}, marks=pytest.mark.slow)]
)
def test_rmtors_printed_equation_gives_the_predicted_probability(clinic, options):
    run = oj.fit(clinic, "rmtor", label="grade", task="site", lam=0.05, calibration="scaling", **options)
    tables = [item.frame for item in equation(run._findings).items if not isinstance(item, str)]
    assert abs(float(tables[2]["power"][0]) - 1) > 0.02
    rows = clinic[5:60]
    expected = run.model.predict(rows).filter(regex=r"^p_\d$")
    np.testing.assert_allclose([by_hand(row, *tables) for _, row in rows.iterrows()], expected, atol=5e-4)


@pytest.mark.parametrize(("method", "options"), [("polr", {}), ("rmtor", {"lam": 0.05})])
def test_no_section_or_curve_shows_an_extreme_or_a_rare_task(clinic, method, options):
    run = oj.fit(clinic, method, label="grade", task="site", knots=1, **options)
    own = pkgutil.resolve_name(run._findings.method_report)
    sections = [section(run._findings) for section in (*own.first, *own.effects, *own.fit)]
    items = [item for section in filter(None, sections) for item in section.items]
    shown = " ".join(item.frame.to_csv() if hasattr(item, "frame") else str(item) for item in items)
    shown += " ".join(note.public for note in run.notes)
    assert "The effect of age" in shown and "annexe" not in shown
    ages = clinic["age"].dropna().sort_values().to_numpy()
    assert run.tables["effects"].query("column == 'age'")["value"].between(ages[4], ages[-5]).all()
    assert not re.search(rf"(from|to) ({ages[0]}|{ages[-1]})\b", shown)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_only_a_kernel_machine_holds_rows(clinic, kernel, tmp_path):
    model = oj.fit(clinic, "svmbod", label="grade", kernel=kernel, costs=1, gammas=1).model
    with pytest.raises(InputError, match="own rows") if kernel == "rbf" else contextlib.nullcontext():
        model.save(tmp_path / "model")


def test_the_folds_coefficients_stand_side_by_side():
    rows = [
        (fold, feature, task, value, in_task)
        for fold in range(2)
        for feature, values in [("x", (1, 2)), ("x", (0, 0)), (f"age to {fold}", (-9, 0)), ("x", (3, 0))]
        for task, value, in_task in zip(
            "ba", np.add(values, 0.0) * (fold + 1), (True, feature == "x"), strict=True
        )
    ]
    table = pd.DataFrame(rows, columns=["fold", "feature", "task", "standardised", "in_task"])
    findings = SimpleNamespace(
        fold_tables={"coefficients": table.eval("coefficient = standardised / 2")},
        tables={},
        dataset=SimpleNamespace(
            task_names=("a", "b"), tasks=np.arange(10) % 2, groups=np.arange(10), source=None
        ),
    )
    text, plot, shown = coefficients(findings).items
    assert "4 of 5 features are selected" in text and "The 2 strongest" in plot.caption
    assert list(shown.frame) == ["feature", "task", "fold 0", "fold 1"]
    assert shown.frame.astype(object).fillna("").to_numpy().tolist() == [
        ["age to 1", "b", "", -9],
        ["age to 0", "b", -4.5, ""],
        ["x", "b", 1.5, 3],
        ["x", "a", 0, 0],
        ["x", "b", 0.5, 1],
        ["x", "a", 1, 2],
    ]
    findings.fold_tables["coefficients"][["standardised", "coefficient"]] = 0.0
    assert len(coefficients(findings).items) == 1
