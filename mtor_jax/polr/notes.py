"""What a fit says in words: what it rests on, and what it could not estimate."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from mtor_jax.options import PolrOptions
from mtor_jax.polr.study import Study
from mtor_jax.polr.tables import odds_ratios
from mtor_jax.polr.tasks import LEAST_CARRIERS, LEAST_GROUPS, MAX_INFLATION, Plan, Remark, TaskFit, crossing
from mtor_jax.polr.terms import names_itself
from mtor_jax.rows import listed
from ordinal_jax import notes
from ordinal_jax.data.columns.disclosure import as_patients, count_patients
from ordinal_jax.data.columns.preprocessing import MISSING_LEVEL
from ordinal_jax.data.columns.rows import INCOMPLETE
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.notes import Note

_ROWS_A_COEFFICIENT = 10
_MANY_GROUPS = 50

_OF_TASKS = {
    Remark.ONE_GRADE: "There are no odds ratios for {names}, where the rows have fewer than two grades. "
    "Predictions there use no column. Merge tasks, or add rows.",
    Remark.FEW_ROWS: "There are no odds ratios for {names}, where there are too few rows for so many "
    "coefficients. Predictions there come from a penalised fit. Choose fewer `features`, or merge tasks.",
    Remark.NO_MAXIMUM: "There are no odds ratios for {names}, where the likelihood has no maximum, as when "
    "all the rows of each cluster share a grade. Predictions there come from a penalised fit.",
    Remark.CROSSED: "There are no odds ratios for {names}, where a level of a column in `by_cut` lacks a "
    "middle grade, so that its cuts cross without end. Predictions there come from a penalised fit with one "
    "effect for all cuts. Merge levels or grades, or take the column out of `by_cut`.",
    Remark.FEW_GROUPS: f"There are no confidence intervals or tests for {{names}}, which need {LEAST_GROUPS} "
    "groups (patients) or more. If `group` names a few sites, make it a feature instead.",
}
_OF_FEATURES = {
    Remark.NO_REFERENCE: "There is no odds ratio for {names}, because no row there has the reference level. "
    "Choose another with `reference`.",
    Remark.CONSTANT: "There is no odds ratio for {names}, which does not vary there.",
    Remark.COLLINEAR: "There is no odds ratio for {names}, because these are collinear: one follows from "
    "others, so their effects cannot be told apart. coefficients.csv names the others. Leave one out.",
    Remark.SEPARATED: "There is no odds ratio for {names}, because of separation: these tell some rows' "
    "grades without error, so the estimate would be infinite. Predictions use a penalised one. Merge rare "
    "levels with `recode`, or leave the column out.",
    Remark.RARE: f"Fewer than {LEAST_CARRIERS} patients are on one side of the comparison for {{names}}. The "
    "odds ratio is unreliable, and with `group` or weights it gets no confidence interval.",
    Remark.NEARLY_COLLINEAR: "The odds ratios of {names} are unstable, because these are nearly collinear "
    f"(their variance is inflated over {MAX_INFLATION} times). Leave one out.",
    Remark.EXTREME: "The odds ratio of {names} is not shown, because it or its confidence interval passes "
    "10,000-fold. If one unit is a long way in that column, set a smaller step with `per`.",
}


def basis_notes(study: Study, fits: Mapping[str, TaskFit], options: PolrOptions) -> Iterator[Note]:
    """Which rows and columns the estimates come from, and how their standard errors were found."""
    dataset, rows, source = study.dataset, study.fitted, study.dataset.source_as(TableSource)
    everyone, errors = np.arange(len(dataset)), "the usual ones"
    units = [fit.rows.groups for fit in fits.values() if fit.rows.groups is not None]
    if units:
        kind = "groups (patients)" if dataset.clusters is None else "groups of whole clusters"
        kind = kind if dataset.strata is None else "sampling units in strata"
        errors = "sandwich ones, over {groups:,} " + kind
        errors += ", for sampling weights" * (dataset.weights is not None)
    text = f"The estimates come from all {{rows:,}} rows. Their standard errors are {errors}."
    if len(rows) < np.count_nonzero(dataset.row_weights(everyone)):
        text = (
            f"The estimates come from the training rows alone, and their standard errors are {errors}. "
            "To report them, fit every row with `fold=all`."
        )
    yield notes.info(
        "odds_basis", text, rows=len(rows), groups=len(np.unique(np.concatenate(units or [np.empty(0)])))
    )
    if source.continuous:
        text = (
            "Each of the {count:,} values of {label!r} is a level of the model. Thresholds, predictions and "
            "scores are given for the grades {grades}."
        )
        count = len(np.unique(np.asarray(dataset.views.scores)[rows]))
        yield notes.info(
            "odds_basis", text, count=count, label=source.label, grades="; ".join(dataset.classes)
        )
    for name, knots in study.encoding.design.knots.items() if study.encoding.design else ():
        places = ", ".join(f"{knot:.10g}" for knot in knots)
        yield notes.info("knots", "The knots of {name} lie at {places}.", name=name, places=places)
    yield from _gap_notes(study, options)
    used = set().union(*study.plan.terms["sources"])
    if constant := {column.name: len(rows) for column in source.columns if column.name not in used}:
        text = "There is no estimate for {names}, which is the same in all the rows fitted."
        yield notes.info("constant", text, **listed(constant))


def _gap_notes(study: Study, options: PolrOptions) -> Iterator[Note]:
    dataset = study.dataset
    names = np.array([column.name for column in dataset.source_as(TableSource).columns])
    gaps = np.isnan(dataset.take(np.arange(len(dataset)))["columns"])
    text = "{count:,} of the {rows:,} rows lack a value, in {names}. "
    values = {
        "count": gaps.any(1).sum(),
        "rows": len(gaps),
        **listed(dict.fromkeys(names[gaps.any(0)], len(gaps))),
    }
    if gaps.any() and options.imputations:
        text += "Those were imputed {times} times, and the estimates were pooled by Rubin's rules."
        yield notes.info("odds_basis", text, times=options.imputations, **values)
    elif gaps.any():
        text += (
            "A missing number is filled with the median and marked by an indicator, and a missing category "
            "is a level of its own. That can bias the estimates, so report those of `complete_cases` or of "
            "`imputations=20`."
        )
        yield notes.warning("filled_values", text, **values)
    lost = (
        np.sum(dataset.listings["left_out"]["reason"] == INCOMPLETE) if "left_out" in dataset.listings else 0
    )
    if lost > (lost + len(dataset)) / 10:
        text = (
            "Gaps cost {share:.0%} of the rows. To keep those by multiple imputation, add `imputations=20`."
        )
        yield notes.info("imputation_advised", text, share=lost / (lost + len(dataset)))


def doubts(study: Study, fits: Mapping[str, TaskFit], estimates: pd.DataFrame) -> list[Note]:
    """`estimates` is as `tables.estimates` gives it."""
    dataset, plan = study.dataset, study.plan
    counts = count_patients(np.asarray(dataset.tasks), as_patients(dataset.groups, dataset.source), len(fits))
    patients = dict(zip(fits, counts, strict=True))
    if plan.link == "logit":
        estimates = pd.concat([odds_ratios(estimates), estimates[estimates["curved"]]])
    found = [*_of_tasks(fits, plan, dataset.classes, patients), *_of_features(estimates, patients)]
    if plan.link == "logit":
        return found
    return [
        Note(one.kind, one.severity, one.template.replace("odds ratio", "estimate"), one.values, one.examples)
        for one in found
    ]


def _of_tasks(
    fits: Mapping[str, TaskFit], plan: Plan, classes: tuple[str, ...], patients: Mapping[str, int]
) -> Iterator[Note]:
    def warning(kind: str, text: str, tasks: list[str], **values: str) -> Note:
        if len(fits) == 1:
            return notes.warning(kind, text.replace("{names}", "the table"), **values)
        text = text.replace("{names}", "tasks {names}" if len(tasks) > 1 else "task {names}")
        return notes.warning(kind, text, **listed({task: patients[task] for task in tasks}), **values)

    for remark, text in _OF_TASKS.items():
        if tasks := [task for task, fit in fits.items() if (fit.remarks == remark).any()]:
            yield warning(remark.name.lower(), text, tasks)
    fitted = {task: fit for task, fit in fits.items() if fit.estimates}
    for grade, name in enumerate(classes):
        if tasks := [task for task, fit in fitted.items() if grade not in fit.grades]:
            text = (
                "No fitted row of {names} has the grade {grade}. The odds ratios there compare the other "
                "grades, and that grade is never predicted."
            )
            yield warning("absent_grade", text, tasks, grade=name)
    if tasks := [task for task, fit in fitted.items() if _is_thin(fit, plan)]:
        text = (
            f"In {{names}}, fewer than {_ROWS_A_COEFFICIENT} rows for each coefficient lie outside the "
            "commonest grade, so odds ratios tend to be too far from 1. Choose fewer `features`."
        )
        yield warning("thin_data", text, tasks)
    freed = fitted if plan.layout.freed.any() else {}
    if tasks := [
        task for task, fit in freed.items() if crossing(plan.layout, fit.parameters, fit.rows, fit.grades)
    ]:
        text = (
            "In {names}, the effects of `by_cut` make the cuts cross for some rows. The grade between them "
            "then gets the probability 0, and the model fits those rows badly. Free fewer columns."
        )
        yield warning("crossing_cuts", text, tasks)
    sizes = {task: fit.estimates[0].df + 1 for task, fit in fits.items() if fit.estimates}
    if tasks := [task for task, size in sizes.items() if LEAST_GROUPS <= size < _MANY_GROUPS]:
        text = (
            f"There are fewer than {_MANY_GROUPS} groups (patients) in {{names}}, so the confidence "
            "intervals may be too narrow and the p-values too small."
        )
        yield warning("rough_errors", text, tasks)


def _is_thin(fit: TaskFit, plan: Plan) -> bool:
    others = len(fit.rows) - np.bincount(fit.rows.labels).max()
    return bool(
        others < _ROWS_A_COEFFICIENT * np.count_nonzero(fit.estimates[0].fitted[: plan.layout.cuts[0]])
    )


def _of_features(table: pd.DataFrame, patients: Mapping[str, int]) -> Iterator[Note]:
    """The indicators of gaps are nobody's question, so their remarks stay in the table."""
    chosen = (table["remark"] != "") & (table["level"] != MISSING_LEVEL)
    remarked = table.loc[chosen, ["task", "column", "level", "remark"]].to_numpy()
    for remark, text in _OF_FEATURES.items():
        tasks: dict[str, list[str]] = {}
        for task, column, level, said in remarked:
            if said.startswith(remark):
                sign = " " if level.startswith(("from ", "above ")) else "="
                name = f"{column}{sign}{level}" if level else column
                tasks.setdefault(level if names_itself(column, level) else name, []).append(task)
        names = {}
        for name, own in tasks.items():
            where = f" in {own[0] if len(own) == 1 else f'{len(own)} tasks'}" * (len(own) < len(patients))
            names[name + where] = sum(patients[task] for task in own)
        if names:
            yield notes.warning(remark.name.lower(), text, **listed(names))
