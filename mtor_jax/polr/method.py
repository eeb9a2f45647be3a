"""`method=polr`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from mtor_jax.effects import curves_table
from mtor_jax.encoding import EncodingSpec, encode
from mtor_jax.equation import linear_equation
from mtor_jax.options import PolrOptions, RmtorOptions
from mtor_jax.polr import notes, tables
from mtor_jax.polr.inference import figures
from mtor_jax.polr.links import GRID, GRID_WEIGHTS, LINKS, exceedance
from mtor_jax.polr.optimism import optimism_table
from mtor_jax.polr.printing import format_tables as format_tables
from mtor_jax.polr.risks import risk_tables
from mtor_jax.polr.study import Study, prepare
from mtor_jax.polr.tasks import TaskFit, fit_task, pooled
from mtor_jax.rmtor.path import fit_linear
from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS, as_patients, count_patients
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError
from ordinal_jax.export.calculator_equation import Equation
from ordinal_jax.labels import probabilities_from_exceedance
from ordinal_jax.method import Diagnostics, Fitted, Outputs

REPORT = "mtor_jax.polr.report:REPORT"

_THREADS = ThreadpoolController()


@dataclass(frozen=True, kw_only=True)
class Spec(EncodingSpec):
    """No `link` means the logit."""

    link: str | None = None

    def __post_init__(self) -> None:
        if self.link not in (None, *LINKS):
            raise InputError(f"The model has the unknown link {str(self.link)[:40]!r}.")


def fit(
    dataset: Dataset, split: Split, options: PolrOptions, workdir: Path | None
) -> tuple[Fitted, Diagnostics]:
    with _THREADS.limit(limits=1, user_api="blas"):  # its idle threads would spin while XLA's work
        study, fits = _fit(dataset, split, options, inference=True)
        estimates = tables.estimates(fits, study.plan, dataset.classes)
        found = _tables(study, fits, estimates, options)
    said = (*notes.basis_notes(study, fits, options), *notes.doubts(study, fits, estimates))
    return _stored(study, fits), Diagnostics(found, said)


def fit_for_scores(dataset: Dataset, split: Split, options: PolrOptions) -> Fitted:
    with _THREADS.limit(limits=1, user_api="blas"):
        return _stored(*_fit(dataset, split, options, inference=False))


def apply(spec: Spec, arrays: dict[str, Any], inputs: Any) -> Outputs:
    """Where cuts cross, the grade between them gets no room. A cluster that is not known is averaged over."""
    features, tasks = encode(spec, arrays, inputs)
    scores = jnp.sum(features * jnp.asarray(arrays["coef"]).T[tasks], axis=1)
    margins = scores[:, None] - jnp.asarray(arrays["thresholds"])[tasks]
    if "by_cut" in arrays:
        own = jnp.asarray(arrays["by_cut"])[tasks] * features[:, None, arrays["freed"]]
        margins = jax.lax.cummin(margins + own.sum(2), axis=1)
    chance = partial(exceedance, spec.link or "logit")
    if "intercepts" in arrays:
        mean, spread = jnp.asarray(arrays["intercepts"])[tasks, inputs.get("cluster", 0)].T[..., None, None]
        above = jnp.sum(chance(margins[..., None] + mean + spread * GRID) * GRID_WEIGHTS, axis=2).clip(0, 1)
    else:
        above = chance(margins)
    return Outputs(probabilities_from_exceedance(above), jnp.sum(above > 0.5, axis=1))


def equation(spec: Spec, arrays: dict[str, Any], source: TableSource) -> Equation:
    found = linear_equation(spec, arrays, source, np.ones(len(arrays["thresholds"])), arrays["thresholds"])
    found = found._replace(link=spec.link or "logit", thresholds=None)
    if "intercepts" not in arrays:
        return found
    return found._replace(intercepts=np.asarray(arrays["intercepts"]), grid=np.array([GRID, GRID_WEIGHTS]))


def _fit(
    dataset: Dataset, split: Split, options: PolrOptions, inference: bool
) -> tuple[Study, dict[str, TaskFit]]:
    study = prepare(dataset, split, options)
    return study, {
        task: pooled([fit_task(rows, study.plan, inference) for rows in samples])
        for task, samples in study.samples.items()
    }


def _tables(
    study: Study, fits: Mapping[str, TaskFit], estimates: pd.DataFrame, options: PolrOptions
) -> dict[str, pd.DataFrame]:
    plan, dataset, cluster = study.plan, study.dataset, study.dataset.source_as(TableSource).cluster
    found = {"coefficients": tables.coefficients(estimates, bool(options.imputations))}
    if options.link == "logit":
        if len(fits) > 1 and study.encoding.design and not cluster:
            estimates = estimates.assign(rmtor_odds_ratio=_of_rmtor(study, estimates, options.seed))
        found["odds_ratios"] = tables.odds_ratios(estimates)
    found["term_tests"] = tables.term_tests(fits, plan, cluster)
    if len(fits) > 1:
        found["task_differences"] = tables.task_differences(fits, plan)
    if plan.brant:
        found["proportional_odds"] = tables.proportional_odds(fits, plan.terms)
        found["cut_odds_ratios"] = tables.cut_odds_ratios(fits, plan, dataset.classes)
    if cluster:
        found["random_intercept"] = tables.random_intercept(fits, plan, cluster)
        found["clusters"] = tables.clusters(fits, np.unique(np.asarray(dataset.clusters)))
    found |= risk_tables(study, fits)
    effects = partial(_effects, [*fits.values()], plan.layout.size)
    if options.knots and len(curves := curves_table(study.encoding, study.fitted, effects)):
        found["effects"] = curves
    if options.bootstrap and len(
        table := optimism_table(plan, fits, study.samples, options.bootstrap, options.seed)
    ):
        found["optimism"] = table
    found["thresholds"] = tables.thresholds(fits, plan.layout, dataset.classes)
    return found | {"task_fits": tables.task_fits(fits, plan, dataset.weights is not None)}


def _of_rmtor(study: Study, estimates: pd.DataFrame, seed: int) -> np.ndarray:
    """RMTOR's odds ratios for the same rows and features. It has none for a single cut."""
    coef = fit_linear(study.encoding.rows(study.fitted), RmtorOptions(seed=seed)).result.coef
    places, tasks = estimates["place"].to_numpy(int), estimates["task"].map(list(study.samples).index)
    logs = coef[places.clip(max=len(coef) - 1), tasks] / estimates["scale"] * estimates["per"].fillna(1)
    return np.where(places < len(coef), np.exp(logs.clip(-700, 700)), np.nan)


def _effects(
    fits: Sequence[TaskFit], size: int, task: int, chosen: np.ndarray, rises: np.ndarray
) -> dict[str, Any]:
    """The change in score at each point, as far as the stretches on the way there have estimates."""
    features, contrasts = fits[task].rows.features[:, chosen], np.zeros((len(rises), size))
    contrasts[:, chosen] = rises * (np.ptp(features, axis=0) > 0)
    found = figures(fits[task].estimates, contrasts)
    return dict(zip(("effect", "ci_lower", "ci_upper"), (found.values, *found.ends), strict=True))


def _stored(study: Study, fits: Mapping[str, TaskFit]) -> Fitted:
    """The arrays are for the features as `encode` scales them."""
    layout, link = study.plan.layout, study.plan.link
    centre, scale = study.plan.terms[["centre", "scale"]].to_numpy(float).T
    parameters = np.array([fit.parameters for fit in fits.values()])
    arrays = {
        "coef": (parameters[:, : len(scale)] * scale).T,
        "thresholds": -np.concatenate([layout.margins(own, centre[None]) for own in parameters]),
    }
    if layout.freed.any():
        arrays["by_cut"] = parameters[:, layout.by_cut] * scale[layout.freed]
    if study.dataset.clusters is not None:
        arrays["intercepts"] = np.array(
            [_intercepts(study, task, fit) for task, fit in enumerate(fits.values())]
        )
    arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
    if layout.freed.any():
        arrays["freed"] = np.flatnonzero(layout.freed).astype(np.int32)
    return study.encoding.fitted(arrays, Spec, link=None if link == "logit" else link)


def _intercepts(study: Study, task: int, fit: TaskFit) -> np.ndarray:
    """The mean and the spread of the intercept in each cluster that the source names, and last in any other.

    A cluster with a few patients in the task counts as any other, since its estimate would tell of them.
    """
    dataset, named = study.dataset, len(study.dataset.source_as(TableSource).clusters or ())
    found = np.tile([0.0, fit.parameters[-1]], (named + 1, 1))
    if named and len(fit.intercepts):
        rows = study.fitted[np.asarray(dataset.tasks)[study.fitted] == task]
        codes, own = (
            dataset.take(rows)["cluster"],
            np.unique(np.asarray(fit.rows.clusters), return_inverse=True)[1],
        )
        enough = (
            count_patients(codes, as_patients(dataset.groups, dataset.source)[rows], named + 1)
            >= LEAST_PATIENTS
        )
        if dataset.source_as(TableSource).group == dataset.source_as(TableSource).cluster:
            enough = np.bincount(codes, minlength=named + 1) >= LEAST_PATIENTS
        shown = enough[codes] & (codes < named)
        found[codes[shown]] = fit.intercepts[own[shown]] * [1, 0]
    return found
