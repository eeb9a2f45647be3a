import functools

import numpy as np
import pandas as pd
import pytest

import ordinal_jax as oj

SITES = ["north, upper", "</script><b>x", 'O\'Neil "$1"', "Straße 5", "é (a+b)*"]
GRADES = ["<b>none", 'mild "&amp;"', "</script>", "worst"]
FORMULA = (
    "grade ~ rcs(age, 4) + log(dose) * sex + `<i>site</i>` + I((crp - 9) / 7 > 2):I(prediction^2)"
    " + drinks + code"
)
MODELS = {
    "network": {"method": "dmtor", "task": "sex", "knots": 2, "epochs": 2},
    "ensemble": {"method": "rmtor", "fold": "cv", "task": "sex,age", "task_bins": "age:40.1", "knots": 2}
    | {"lam": 0.003, "calibration": "balanced", "refer": 0.3},
    "thresholds": {"method": "rmtor", "loss": "immediate", "lam": 0.03, "decision": "own", "task": "gene"},
    "formula": {"method": "polr", "formula": FORMULA, "by_cut": "drinks", "complete_cases": False},
    "clusters": {"method": "polr", "formula": "grade ~ age + gene + (1 | centre)", "link": "probit"}
    | {"task": "sex", "decision": "mode"},
    "cloglog": {"method": "polr", "features": "age,stamp,sex", "link": "cloglog", "recall": 0.8}
    | {"recall_class": "</script>"},
    "loglog": {"method": "polr", "formula": "grade ~ age * gene + sqrt(crp)", "link": "loglog"}
    | {"recode": ["crp:n.d.=2", "gene:=AA"]},
    "cauchit": {"method": "polr", "features": "age,dose", "link": "cauchit", "knots": 2},
}


def make_clinic(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.uniform(20, 85, rows).round(1),
            "dose": random.lognormal(1, 0.6, rows).round(2),
            "stamp": 1.7e9 + random.integers(0, 5000, rows),
            "prediction": random.normal(0, 2, rows).round(2),
            "<i>site</i>": random.choice(SITES, rows),
            "sex": random.choice(["f", "m"], rows),
            "gene": random.choice(["AA", "Aa", "aa"], rows),
            "code": random.choice([1, 2, 3, 10, 9], rows),
            "drinks": random.choice([1, 2, 3, 5, 8, 88, 99], rows),
            "crp": random.uniform(1, 60, rows).round(1),
            "centre": random.choice(list("ABCDEFGHIJKL"), rows),
        }
    )
    score = (frame["age"] - 50) / 20 + np.log(frame["dose"]) * (frame["sex"] == "m") + frame["prediction"] / 4
    score += (frame["stamp"] - 1.7e9) / 4000 + frame["crp"] / 50 + (frame["<i>site</i>"] == SITES[1])
    score += frame["centre"].map(ord) % 3 - 0.5 + (frame["gene"] == "aa") - (frame["drinks"] == 88)
    frame["grade"] = np.array(GRADES)[np.digitize(score + random.logistic(size=rows), [1, 2.5, 4])]
    frame["crp"] = frame["crp"].astype(str).mask(frame["crp"] > 50, ">50").mask(frame["crp"] < 4, "n.d.")
    for name in ("dose", "<i>site</i>"):
        frame[name] = frame[name].mask(random.random(rows) < 0.08)
    return frame


@pytest.fixture(scope="session")
def clinic():
    """`clinic(rows, seed)` makes up patients, with awkward names, codes, bounds, gaps and timestamps."""
    return make_clinic


@pytest.fixture(scope="session")
def reading():
    """The options that read them."""
    return {
        "label": "grade",
        "classes": GRADES,
        "missing": ["drinks:99", "code:9"],
        "recode": ["drinks:88=0", "crp:n.d.=2", "code:10=3"],
        "censored": "crp",
        "categorical": "code",
    }


@pytest.fixture(scope="session")
def fitted(reading):
    """`fitted(name)` gives that one of `MODELS`."""
    return functools.cache(lambda name: oj.fit(make_clinic(500, 0), **reading | MODELS[name]).model)


@pytest.fixture
def new_patients():
    frame = make_clinic(100, 1)
    frame.loc[:4, "age"], frame.loc[5:9, "age"], frame.loc[10:12, "sex"] = 40.1, np.nan, None
    frame.loc[40:45, "gene"] = None
    frame.loc[13:15, "centre"], frame.loc[16, "age"] = None, 101
    return frame.assign(code=frame["code"].replace({10: 3, 9: None}))
