"""What a proportional-odds fit says in words: what it rests on, and what it could not estimate."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from mtor_jax.polr.tasks import LEAST_CARRIERS, LEAST_GROUPS, MAX_INFLATION, Remark, TaskFit
from ordinal_jax.data.columns.preprocessing import MISSING_LEVEL
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.dataset import Dataset

_ROWS_A_COEFFICIENT = 10
_MANY_GROUPS = 50
_NAMED = 5

_OF_TASKS = {
    Remark.ONE_GRADE: "There are no odds ratios for {}, where the training rows have fewer than two grades. "
    "Predictions there use no column. Merge tasks, or add rows.",
    Remark.FEW_ROWS: "There are no odds ratios for {}, where there are too few rows for so many "
    "coefficients. Predictions there come from a penalised fit. Choose fewer `features`, or merge tasks.",
    Remark.FEW_GROUPS: f"There are no confidence intervals or tests for {{}}, which need {LEAST_GROUPS} "
    "groups (patients) or more. If `group` names a few sites, make it a feature instead.",
}
_OF_FEATURES = {
    Remark.NO_REFERENCE: "There is no odds ratio for {}, because no row there has the reference level. "
    "Choose another with `reference`.",
    Remark.CONSTANT: "There is no odds ratio for {}, which does not vary there.",
    Remark.COLLINEAR: "There is no odds ratio for {}, because these are collinear: one follows from others, "
    "so their effects cannot be told apart. odds_ratios.csv names the others. Leave one out with `drop`.",
    Remark.SEPARATED: "There is no odds ratio for {}, because of separation: these tell some rows' grades "
    "without error, so the estimate would be infinite. Predictions use a penalised one. Merge rare levels "
    "with `recode`, or `drop` the column.",
    Remark.RARE: f"Fewer than {LEAST_CARRIERS} patients are on one side of the comparison for {{}}. The odds "
    "ratio is unreliable, and with `group` or weights it gets no confidence interval.",
    Remark.NEARLY_COLLINEAR: "The odds ratios of {} are unstable, because these are nearly collinear (their "
    f"variance is inflated over {MAX_INFLATION} times). Leave one out with `drop`.",
    Remark.EXTREME: "The odds ratio of {} is not shown, because it or its confidence interval passes "
    "10,000-fold. If one unit is a long way in that column, set a smaller step with `per`.",
}


def basis_notes(dataset: Dataset, rows: np.ndarray, terms: pd.DataFrame, sandwich: bool) -> Iterator[str]:
    """Which rows and columns the odds ratios come from, and how their standard errors were found."""
    errors = "the usual ones"
    if sandwich:
        errors = f"sandwich ones, over {len(np.unique(dataset.groups[rows])):,} groups (patients)"
        errors += ", for sampling weights" if dataset.weights is not None else ""
    if len(rows) == np.count_nonzero(dataset.row_weights(np.arange(len(dataset)))):
        yield f"The odds ratios come from all {len(rows):,} rows. Their standard errors are {errors}."
    else:
        errors = "sandwich ones" if sandwich else errors  # the same words for every fold
        yield (
            f"The odds ratios come from the training rows alone, and their standard errors are {errors}. "
            "To report odds ratios, fit every row with `fold=all`."
        )
    names = np.array([column.name for column in dataset.source_as(TableSource).columns])
    gaps = np.isnan(dataset.take(np.arange(len(dataset)))["columns"])
    if gaps.any():
        yield (
            f"{gaps.any(1).sum():,} of the {len(gaps):,} rows lack a value, in "
            f"{_listed(names[gaps.any(0)].tolist(), ', ')}. A missing number is filled with the median and "
            "marked by an indicator, and a missing category is a level of its own. That can bias odds "
            "ratios, so compare them with those of `complete_cases`."
        )
    if constant := [name for name in names.tolist() if name not in set(terms["column"])]:
        yield f"There is no odds ratio for {_listed(constant, ', ')}, which is the same in all training rows."


def warnings(fits: Mapping[str, TaskFit], odds_ratios: pd.DataFrame, classes: Sequence[str]) -> list[str]:
    return [f"Warning: {text}" for text in (*_of_tasks(fits, classes), *_of_features(odds_ratios, len(fits)))]


def _of_tasks(fits: Mapping[str, TaskFit], classes: Sequence[str]) -> Iterator[str]:
    def named(tasks: list[str]) -> str:
        return "the table" if len(fits) == 1 else f"task{'s' * (len(tasks) > 1)} {_listed(tasks)}"

    for remark, text in _OF_TASKS.items():
        if tasks := [task for task, fit in fits.items() if (fit.remarks == remark).any()]:
            yield text.format(named(tasks))
    fitted = {task: fit for task, fit in fits.items() if fit.estimates}
    for grade, name in enumerate(classes):
        if tasks := [task for task, fit in fitted.items() if grade not in fit.grades]:
            yield (
                f"No training row of {named(tasks)} has the grade {name}. The odds ratios there compare the "
                "other grades, and that grade is never predicted."
            )
    if tasks := [task for task, fit in fitted.items() if _is_thin(fit)]:
        yield (
            f"In {named(tasks)}, fewer than {_ROWS_A_COEFFICIENT} rows for each coefficient lie outside the "
            "commonest grade, so odds ratios tend to be too far from 1. Choose fewer `features`."
        )
    sizes = {task: fit.estimates.num_groups for task, fit in fits.items() if fit.estimates}
    if tasks := [task for task, size in sizes.items() if LEAST_GROUPS <= size < _MANY_GROUPS]:
        yield (
            f"There are fewer than {_MANY_GROUPS} groups (patients) in {named(tasks)}, so the confidence "
            "intervals may be too narrow and the p-values too small."
        )


def _is_thin(fit: TaskFit) -> bool:
    others = len(fit.rows) - np.bincount(fit.rows.labels).max()
    return bool(others < _ROWS_A_COEFFICIENT * np.count_nonzero(fit.coef))


def _of_features(table: pd.DataFrame, num_tasks: int) -> Iterator[str]:
    """The indicators of gaps are nobody's question, so their remarks stay in the table."""
    chosen = (table["remark"] != "") & (table["level"] != MISSING_LEVEL)
    remarked = table.loc[chosen, ["task", "column", "level", "remark"]].to_numpy()
    for remark, text in _OF_FEATURES.items():
        tasks: dict[str, list[str]] = {}
        for task, column, level, said in remarked:
            if said.startswith(remark):
                sign = " " if level.startswith("from ") else "="
                tasks.setdefault(f"{column}{sign}{level}" if level else column, []).append(task)
        names = [
            name if len(own) == num_tasks else f"{name} in {own[0] if len(own) == 1 else f'{len(own)} tasks'}"
            for name, own in tasks.items()
        ]
        if names:
            yield text.format(_listed(names))


def _listed(names: Sequence[str], separator: str = "; ") -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return separator.join(names[:_NAMED]) + more
