import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from mtor_jax.design import evaluate
from mtor_jax.polr import inference, newton, sparse
from ordinal_jax.data.columns.formula import Step


@pytest.fixture(scope="module")
def sites():
    """The site s0 has one grade alone, and `twin` repeats the site s1."""
    random, site = np.random.default_rng(0), np.arange(1440) % 24
    frame = pd.DataFrame({"year": random.normal(2015, 3, 1440), "dose": random.normal(size=1440)})
    score = (frame["year"] - 2015) / 3 + frame["dose"] + site % 3 - 1 + np.arange(1440) // 144 % 2
    grade = np.digitize(score + random.logistic(size=1440), [-0.5, 1.5]) * (site > 0)
    frame = frame.assign(site=[f"s{one}" for one in site], twin=1.0 * (site == 1), grade=grade)
    return frame.assign(ward=np.arange(1440) // 144, patient=np.arange(1440) // 2)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "grade ~ year + site * dose + twin", "reference": {"site": "s2"}},
        {"formula": "grade ~ year + site + dose + (1 | ward)", "by_cut": "dose"},
        {"formula": "grade ~ year + site", "group": "patient"},
    ],
)
def test_sparse_products_give_the_tables_of_dense_ones(analyse, sites, monkeypatch, options):
    expected = analyse(sites, **options)[0]
    for module in (sparse, inference):
        monkeypatch.setattr(module, "MANY", 10)
    # Only a freed column is still whitened, so a fit that took the dense way would fail.
    monkeypatch.setattr(newton, "_whitened", lambda x, *rest, own=newton._whitened: own(x[:, :1], *rest))
    found = analyse(sites, **options)[0]
    assert "separates the grades" in set(found["coefficients"]["remark"])
    for name, table in expected.items():
        pd.testing.assert_frame_equal(found[name], table, rtol=1e-4, atol=1e-6, obj=name)


def test_a_formula_compiles_to_one_program_for_all_levels():
    age = Step("column", (1, 50.0, 0.0))
    programs = [
        (Step("level", (0, code, 0)), *rest) for code in range(1000) for rest in ((), (age, Step("multiply")))
    ]
    columns = np.array([[3, 20], [np.nan, 30], [999, np.nan]], np.float32)
    expected = np.eye(1000)[[3, 0, 999], :, None] * np.array([[1, 20], [1, 30], [1, 50]])[:, None]
    np.testing.assert_array_equal(evaluate(np, programs, columns), expected.reshape(3, -1))
    assert len(jax.make_jaxpr(lambda columns: evaluate(jnp, programs, columns))(columns).eqns) < 60
