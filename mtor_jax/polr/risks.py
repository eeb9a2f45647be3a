"""What a fit says in risks: the mean over a task's rows, as one column is changed in all of them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mtor_jax.encoding import Encoding
from mtor_jax.polr.inference import Estimates, Figures, figures, pool
from mtor_jax.polr.links import marginal
from mtor_jax.polr.study import Study
from mtor_jax.polr.tasks import Plan, Sample, TaskFit
from ordinal_jax.data.columns.disclosure import as_patients, rounded, usual_range
from ordinal_jax.data.columns.source import Column, TableSource

_ROWS = 20_000
_CURVE_ROWS = 1000
_CURVE_COLUMNS = 24
_POINTS = 15


class _Mean(NamedTuple):
    """The chance of lying above each cut, its gradient by the parameters, and the features."""

    risks: np.ndarray
    gradients: np.ndarray
    features: np.ndarray


def risk_tables(study: Study, fits: Mapping[str, TaskFit]) -> dict[str, pd.DataFrame]:
    """A table that would be empty is left out."""
    encoding, plan, samples, steps = study.encoding, study.plan, study.samples, study.steps
    references = {one.column: one.reference for one in encoding.preprocessing.spec.features}
    columns, used = encoding.dataset.source_as(TableSource).columns, set().union(*plan.terms["sources"])
    places = [place for place, column in enumerate(columns) if column.name in used]
    found: dict[str, list[dict[str, Any]]] = {"risk_differences": [], "probabilities": [], "effects": []}
    for name, fit in fits.items():
        if not fit.estimates:
            continue
        whole, few = (_Task(encoding, plan, fit, samples[name], size) for size in (_ROWS, _CURVE_ROWS))
        for place in places:
            column, about = columns[place], {"task": name, "column": columns[place].name}
            changes = whole.differences(
                place, column, steps.get(column.name, 1.0), references.get(column.name)
            )
            found["risk_differences"] += [about | record for record in changes]
            if len(places) <= _CURVE_COLUMNS:
                for table, record in few.curves(place, column):
                    found[table].append(about | record)
    return {name: pd.DataFrame(records) for name, records in found.items() if records}


class _Task:
    def __init__(
        self, encoding: Encoding, plan: Plan, fit: TaskFit, samples: list[Sample], size: int
    ) -> None:
        self.encoding, self.plan, self.fit, self.cuts = encoding, plan, fit, fit.grades[:-1]
        self.classes, random = encoding.dataset.classes, np.random.default_rng(0)
        self.columns = np.asarray(fit.rows.columns)
        # Each imputation takes other rows, so that together they still cover the task.
        count = max(size // len(samples), min(size, _CURVE_ROWS))
        self.samples = [rows[random.permutation(len(rows))[:count]] for rows in samples]

    def means(self, place: int, value: float = np.nan, rise: float = 0.0) -> list[_Mean]:
        """For each imputation, with the column at `value`, or else `rise` above what it is."""
        found = []
        for rows, model in zip(self.samples, self.fit.estimates, strict=True):
            columns = np.array(rows.columns, float)
            columns[:, place] = columns[:, place] + rise if np.isnan(value) else value
            features = self.encoding.in_units(columns)
            found.append(self.mean(model, rows, np.arange(features.shape[1]), features))
        return found

    def level_means(self, place: int, column: Column) -> dict[str, list[_Mean]]:
        """The same for each level that occurs. The features of the other columns are made only once."""
        codes = np.unique(self.columns[:, place][self.columns[:, place] >= 0]).astype(int)
        found: list[list[_Mean]] = [[] for _ in codes]
        for rows, model in zip(self.samples, self.fit.estimates, strict=True):
            columns = np.array(rows.columns, float)
            columns[:, place] = len(column.levels or ())  # No level has this code.
            rest = self.encoding.in_units(columns)
            rest = rest[:, (others := np.flatnonzero(rest.any(0)))]
            for means, (own, values) in zip(
                found, self.encoding.at_levels(columns, place, codes), strict=True
            ):
                means.append(self.mean(model, rows, np.r_[others, own], np.c_[rest, values]))
        return {(column.levels or ())[code]: means for code, means in zip(codes, found, strict=True)}

    def mean(self, model: Estimates, rows: Sample, places: np.ndarray, features: np.ndarray) -> _Mean:
        """`features` are those at these `places`, and all others are 0."""
        layout, cuts, weights = self.plan.layout, self.cuts, rows.weights / rows.weights.sum()
        coef = np.tile(model.fitted[: len(layout.freed)], (len(cuts), 1))
        coef[:, layout.freed] += model.fitted[layout.by_cut[cuts]]
        margins = features @ coef[:, places].T - model.fitted[layout.cuts[cuts]]
        risks, slopes, by_spread = marginal(self.plan.link, model.fitted[-1], margins)
        gradients, means, each = (
            np.zeros((len(cuts), layout.size)),
            np.zeros(coef.shape[1]),
            np.arange(len(cuts)),
        )
        gradients[:, places], means[places] = (weights[:, None] * slopes).T @ features, weights @ features
        gradients[each[:, None], layout.by_cut[cuts]] = gradients[:, np.flatnonzero(layout.freed)]
        gradients[each, layout.cuts[cuts]], gradients[:, -1] = -weights @ slopes, weights @ by_spread
        return _Mean(weights @ risks, gradients, means)

    def standing(self, first: list[_Mean], second: list[_Mean]) -> tuple[bool, bool]:
        """Whether the coefficients of all the features that differ are known, and whether testable."""
        changed = ~np.isclose(first[0].features, second[0].features, rtol=1e-9, atol=0)
        places = self.plan.layout.places(changed, self.cuts, False)[: -len(self.cuts)]
        models = self.fit.estimates
        return all(one.known[places].all() for one in models), all(
            one.testable[places].all() for one in models
        )

    def differences(
        self, place: int, column: Column, step: float, reference: str | None
    ) -> Iterator[dict[str, Any]]:
        if column.levels is None:
            values = np.unique(self.columns[:, place][~np.isnan(self.columns[:, place])])
            low = float(values[0]) if np.diff(values).tolist() == [step] else np.nan  # codes, as 0 and 1
            base, changes = self.means(place, low), {"": self.means(place, low + step, step)}
        elif reference in (changes := self.level_means(place, column)):
            base = changes.pop(reference)
        else:
            return
        sums = np.r_[np.eye(len(self.cuts)), [np.diff(self.fit.grades)]]
        outcomes = [*(f"above {self.classes[cut]}" for cut in self.cuts), "mean grade"]
        for level, changed in changes.items():
            known, testable = self.standing(base, changed)
            each = []
            for before, after, model in zip(base, changed, self.fit.estimates, strict=True):
                gradients = sums @ (after.gradients - before.gradients)
                variances = np.sum(gradients @ model.covariance * gradients, axis=1)
                values = sums @ (after.risks - before.risks)
                each.append((np.where(known, values, np.nan), np.where(testable, variances, np.nan)))
            about = {"level": level, "reference": reference or "", "per": np.nan if level else step}
            found = pool(each, self.fit.estimates[0].df)
            for outcome, record in zip(outcomes, _records(found, "difference"), strict=True):
                yield about | {"outcome": outcome} | record

    def curves(self, place: int, column: Column) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each grade's probability at each level or usual value and, along a spline, the change in score."""
        values = self.columns[:, place].astype(float) + column.offset
        if column.levels is not None:
            means: dict[Any, list[_Mean]] = self.level_means(place, column)
        else:
            patients = as_patients(self.fit.rows.group_codes(), self.encoding.dataset.source)
            low, high = usual_range(values, patients) or (0, 0)
            if low >= high:
                return
            median = float(np.clip(rounded(np.nanmedian(values), high - low, 3), low, high))
            grid = np.unique(np.r_[rounded(np.linspace(low, high, _POINTS), high - low, 3), median])
            means = {value: self.means(place, value - column.offset) for value in grid.tolist()}
        if len(means) < 2 or not all(
            self.standing(next(iter(means.values())), one)[0] for one in means.values()
        ):
            return
        for name, own in means.items():
            above = np.mean([mean.risks for mean in own], axis=0)
            chances = -np.diff(np.minimum.accumulate(above), prepend=1, append=0)
            where = {"level": name, "value": np.nan} if column.levels else {"level": "", "value": name}
            for grade, chance in zip(self.fit.grades, chances, strict=True):
                yield "probabilities", where | {"grade": self.classes[grade], "probability": chance}
        terms = self.plan.terms
        own_terms = terms["sources"].map(lambda sources: column.name in sources).to_numpy()
        bent = column.levels is None and terms["bends"][own_terms].map(bool).any()
        if bent and not self.plan.layout.freed[own_terms].any():
            rises = (
                np.array([own[0].features - means[median][0].features for own in means.values()]) * own_terms
            )
            contrasts = np.pad(rises, ((0, 0), (0, self.plan.layout.size - len(terms))))
            for value, record in zip(
                means, _records(figures(self.fit.estimates, contrasts), "effect"), strict=True
            ):
                share = np.mean(values[~np.isnan(values)] <= value)
                yield "effects", {"value": value, "percentile": 100 * share, "reference": median} | record


def _records(found: Figures, name: str) -> Iterator[dict[str, float]]:
    for row in zip(found.values, *found.ends, found.errors, strict=True):
        yield dict(zip((name, "ci_lower", "ci_upper", "standard_error"), row, strict=True))
