"""The figures of the inputs beside the image, from made-up answers."""

import numpy as np
import pytest
from scipy.special import expit

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import Source
from ordinal_jax.evaluation.joined import columns_alone, columns_doubts, strictness_table
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.uncertainty.stages import Answer

ROWS = 2000
RANDOM = np.random.default_rng(0)
SCORES, TASKS = RANDOM.normal(size=ROWS), np.arange(ROWS) % 2
CUTS = np.array([[-1.0, 1.0], [-1.5, -0.2]])  # the first task has the common thresholds
LABELS = (SCORES[:, None] + RANDOM.logistic(size=(ROWS, 1)) > CUTS[TASKS]).sum(1)


def answer(scores, cuts, **others):
    probabilities = np.diff(expit(cuts - scores[:, None]), prepend=0, append=1)
    return Answer(probabilities, probabilities.argmax(1), None, None, None, None, **others)


def predictions(answer):
    ids = np.arange(ROWS).astype(str)
    about = {"classes": tuple("abc"), "take": None, "source": Source(), "digest": ""}
    dataset = Dataset(
        ids=ids, groups=ids, labels=LABELS, tasks=TASKS, task_names=("usual", "strict"), **about
    )
    return Predictions(dataset, np.arange(ROWS), answer)


def test_a_tasks_odds_ratios_are_those_of_its_thresholds():
    found = answer(SCORES, CUTS[TASKS], common=answer(SCORES, CUTS[0]).probabilities)
    table = strictness_table(predictions(found)).set_index("task")
    np.testing.assert_allclose(table[["odds_ratio (>=b)", "odds_ratio (>=c)"]], np.exp(CUTS[0] - CUTS))
    scores = SCORES[TASKS == 1, None]
    shift = (expit(scores - CUTS[1]) - expit(scores - CUTS[0])).sum(1).mean()
    np.testing.assert_allclose(table["model_shift"], [0, shift], atol=1e-9)
    excess = LABELS[TASKS == 1] - expit(scores - CUTS[0]).sum(1)
    ends = excess.mean() + np.array([0, -1.96, 1.96]) * excess.std() / len(excess) ** 0.5
    np.testing.assert_allclose(
        table.loc["strict", ["observed_shift", "ci_lower", "ci_upper"]], ends, atol=0.004
    )


def test_the_columns_alone_are_scored_on_the_same_rows_and_warn_only_if_they_win():
    good, blind = answer(SCORES, CUTS[TASKS]), answer(0 * SCORES, CUTS[TASKS])
    figures = columns_alone(predictions(good._replace(columns_alone=blind)))
    right = [np.mean(one.prediction == LABELS) for one in (good, blind)]
    assert figures["accuracy"] == pytest.approx(right[1])
    assert figures["gain"]["accuracy"] == pytest.approx(right[0] - right[1])
    assert not columns_doubts({"columns_alone": figures}, "test")
    reversed_roles = columns_alone(predictions(blind._replace(columns_alone=good)))
    assert "the columns alone give better" in columns_doubts({"columns_alone": reversed_roles}, "test")[0]
