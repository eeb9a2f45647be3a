"""Fits one task: its model, a logistic regression at each cut, and a remark on whatever cannot be trusted."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special

from mtor_jax.polr.collinearity import find_collinearity
from mtor_jax.polr.inference import Estimates
from mtor_jax.polr.newton import Maximum, maximise
from mtor_jax.rows import Rows

LEAST_GROUPS = 10
"""With fewer groups in a task, the sandwich gives no confidence interval."""
LEAST_CARRIERS = 5
"""The same for the groups that have a level, or that differ from a number's commonest value."""
LEAST_AT_CUT = 10
"""The rows on each side of a cut that gets odds ratios of its own."""
MAX_INFLATION = 100
NEVER = 1e30
"""The threshold beyond an end grade that a task lacks."""


class Remark(StrEnum):
    """Why a feature has no odds ratio in a task, or no confidence interval, or a doubtful one."""

    NONE = ""
    ONE_GRADE = "the task has fewer than two grades"
    FEW_ROWS = "the task has too few rows"
    NO_REFERENCE = "no row has the reference level"
    CONSTANT = "does not vary in the task"
    COLLINEAR = "collinear"
    SEPARATED = "separates the grades"
    FEW_GROUPS = "the task has too few groups"
    RARE = "rests on too few patients"
    NEARLY_COLLINEAR = "nearly collinear"
    EXTREME = "too extreme to show"


class TaskFit(NamedTuple):
    """
    Attributes:
        rows: the task's own, with features in the columns' units.
        grades: those that occur. The estimates' cuts lie between these.
        estimates: None if the task is too small for any.
        at_cuts: by the grade below the cut, the logistic regression of being above it.
        remarks, partners: for each feature; the latter as in `Collinearity`.
        coef, thresholds: what predicts. They are the estimates, wherever all of those are finite.
    """

    rows: Rows
    grades: np.ndarray
    estimates: Estimates | None
    at_cuts: dict[int, Estimates]
    remarks: np.ndarray
    partners: list[set[int]]
    coef: np.ndarray
    thresholds: np.ndarray


def fit_task(rows: Rows, described: pd.DataFrame, shares: np.ndarray) -> TaskFit:
    """`rows.groups` are numbers for the sandwich, or None. `shares` are those of the grades in all tasks."""
    features, count = rows.features, len(described)
    grades, labels = np.unique(rows.labels, return_inverse=True)
    remarks, alone = np.full(count, Remark.NONE, object), [set[int]() for _ in range(count)]
    if len(grades) < 2:
        remarks[:] = Remark.ONE_GRADE
        counts = np.bincount(rows.labels, minlength=rows.num_classes) + shares
        below = np.minimum(counts.cumsum()[:-1] / counts.sum(), 1)
        thresholds = scipy.special.logit(below).clip(-NEVER, NEVER)
        return TaskFit(rows, grades, None, {}, remarks, alone, np.zeros(count), thresholds)

    weights = rows.weights / rows.weights.mean()
    varies, ridge = np.ptp(features, axis=0) > 0, described["scale"].to_numpy() ** 2
    if len(rows) < varies.sum() + len(grades):
        remarks[:] = Remark.FEW_ROWS
        shrunk = maximise(features[:, varies], labels, weights, ridge[varies]).parameters
        return TaskFit(rows, grades, None, {}, remarks, alone, *_predictor(shrunk, varies, grades, rows))

    kept, partners, inflation = find_collinearity(features, weights)
    carriers = _carriers(rows, described)
    distinct = kept & ~np.array(list(map(bool, partners)))
    sandwich = rows.groups is not None
    enough = not sandwich or rows.group_codes().max() + 1 >= LEAST_GROUPS
    trusted = (carriers >= LEAST_CARRIERS) | (not sandwich)

    def estimate(labels: np.ndarray) -> tuple[Estimates, Maximum]:
        found, cuts = maximise(features[:, kept], labels, weights), np.ones(labels.max(), bool)
        used = np.r_[kept, cuts]
        values, inverse = np.full(len(used), np.nan), np.zeros((len(used), len(used)))
        values[used] = np.where(found.finite, found.parameters, np.nan)
        values[:count][~distinct] = np.nan
        inverse[np.ix_(used, used)] = found.inverse
        testable = ~np.isnan(values) & np.r_[trusted, cuts] & enough
        scores = features[:, kept] @ found.parameters[: kept.sum()] - found.parameters[kept.sum()]
        parts = inverse, found.slopes, found.log_likelihood, scores, features, rows.groups
        return Estimates(values, testable, *parts), found

    estimates, found = estimate(labels)
    parameters = found.parameters
    if not found.finite.all():  # predictions of exactly 0 and 1 would not hold for new rows
        endless = ~found.finite[: kept.sum()]
        parameters = maximise(features[:, kept], labels, weights, ridge[kept] * endless).parameters
    at_cuts = {
        int(grade): estimate((labels > cut).astype(int))[0]
        for cut, grade in enumerate(grades[:-1])
        if len(grades) > 2 and LEAST_AT_CUT <= np.sum(labels > cut) <= len(rows) - LEAST_AT_CUT
    }
    for remark, holds in (  # a later one replaces an earlier one
        (Remark.NEARLY_COLLINEAR, inflation > MAX_INFLATION),
        (Remark.RARE, carriers < LEAST_CARRIERS),
        (Remark.FEW_GROUPS, np.full(count, not enough)),
        (Remark.SEPARATED, np.isnan(estimates.values[:count])),
        (Remark.COLLINEAR, ~distinct),
        (Remark.CONSTANT, ~varies),
        (Remark.NO_REFERENCE, (carriers == 0) & features.any(0) & (described["reference"] != "").to_numpy()),
    ):
        remarks[holds] = remark
    return TaskFit(
        rows, grades, estimates, at_cuts, remarks, partners, *_predictor(parameters, kept, grades, rows)
    )


def _carriers(rows: Rows, described: pd.DataFrame) -> np.ndarray:
    """For each feature, the groups on the thinner side of its comparison."""
    groups, counts = rows.group_codes(), np.empty(len(described), int)

    def among(chosen: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(groups[chosen])))

    for feature, values in enumerate(rows.features.T):
        distinct, sizes = np.unique(values, return_counts=True)
        counts[feature] = among(values != distinct[sizes.argmax()])
    columns = described["column"].to_numpy()
    for column in set(columns[described["reference"].to_numpy() != ""]):
        levels = rows.features[:, columns == column] > 0
        counts[columns == column] = np.minimum(list(map(among, levels.T)), among(levels.sum(1) == 0))
    return counts


def _predictor(
    parameters: np.ndarray, used: np.ndarray, grades: np.ndarray, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """A coefficient for every feature and a threshold for every cut. A grade that is absent gets no room."""
    coef = np.zeros(len(used))
    coef[used], cuts = np.split(parameters, [used.sum()])
    return coef, np.r_[-NEVER, cuts, NEVER][np.searchsorted(grades, np.arange(rows.num_classes - 1), "right")]
