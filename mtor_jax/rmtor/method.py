"""`method=rmtor`, and `method=stor`: the same model for a single task, where the penalty is the lasso."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd

from mtor_jax.effects import curves_table
from mtor_jax.encoding import Encoding, EncodingSpec, encode, fit_encoding, thresholds_table
from mtor_jax.equation import linear_equation
from mtor_jax.options import RmtorOptions, StorOptions
from mtor_jax.rmtor.link import linear_link, threshold_outputs
from mtor_jax.rmtor.objective import shared_coef
from mtor_jax.rmtor.path import LinearFit, convergence_warnings, fit_linear
from mtor_jax.rows import Rows, tie_warnings
from ordinal_jax import notes
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.export.calculator_equation import Equation
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.notes import Note

REPORT = "mtor_jax.rmtor.report:REPORT"


@dataclass(frozen=True, kw_only=True)
class Spec(EncodingSpec):
    lam: tuple[float, ...]


def fit(
    dataset: Dataset, split: Split, options: RmtorOptions | StorOptions, workdir: Path | None
) -> tuple[Fitted, Diagnostics]:
    encoding = fit_encoding(dataset, split, options.knots, options.setting)
    rows = encoding.rows(split.train)
    found = fit_linear(rows, options)
    coef, thresholds, link = (
        found.result.coef,
        found.result.thresholds,
        linear_link(found, rows, options.loss),
    )
    shared = shared_coef(coef) if options.ties().get("shared_part") and rows.num_tasks > 1 else None
    tables = {
        "coefficients": _coefficients_table(encoding, rows, found, shared),
        "thresholds": thresholds_table(encoding, thresholds, link),
    }
    effects = partial(_effects, coef, shared, encoding.described["scale"].to_numpy())
    if options.knots and len(curves := curves_table(encoding, split.train, effects)):
        tables["effects"] = curves
    if found.path is not None:
        tables["cross_validation"] = _path_table(encoding, found, options.lam_rule)
    said = (
        _summary(found),
        *_path_end_warnings(found),
        *convergence_warnings(found),
        *tie_warnings(thresholds, rows, encoding.dataset.classes, encoding.task_names),
    )
    arrays = {"coef": coef, "thresholds": thresholds, "link": link}
    return encoding.fitted(arrays, Spec, lam=tuple(found.lam.tolist())), Diagnostics(tables, said)


def apply(spec: Spec, arrays: dict[str, Any], inputs: Any) -> Outputs:
    features, tasks = encode(spec, arrays, inputs)
    scores = jnp.sum(features * jnp.asarray(arrays["coef"]).T[tasks], axis=1)
    return threshold_outputs(scores, tasks, arrays["thresholds"], arrays["link"])


def equation(spec: Spec, arrays: dict[str, Any], source: TableSource) -> Equation:
    return linear_equation(spec, arrays, source, arrays["link"]["slope"], arrays["link"]["cuts"])


def _coefficients_table(
    encoding: Encoding, rows: Rows, fit: LinearFit, shared: np.ndarray | None
) -> pd.DataFrame:
    """A row for each feature and task. `coefficient` is for one unit of the column, as the file has it."""
    features, tasks = encoding.described, encoding.task_names
    table = features.loc[features.index.repeat(len(tasks))].reset_index(drop=True)
    scale = table.pop("scale").to_numpy()
    table["task"] = np.tile(tasks, len(features))
    table["coefficient"] = fit.result.coef.ravel() / scale
    table["standardised"] = fit.result.coef.ravel()
    if fit.resampled is not None:
        copies = fit.resampled.coef.reshape(len(fit.resampled.coef), -1)
        table["selected"] = np.mean(copies != 0, axis=0)
        table["lower"], table["upper"] = np.percentile(copies, [2.5, 97.5], axis=0) / scale
    if shared is not None:
        table["shared"] = np.repeat(shared, len(tasks)) / scale
        table["own"] = table["coefficient"] - table["shared"]
    own = (rows.features[rows.tasks == task] for task in range(len(tasks)))
    table["in_task"] = np.transpose([(values != values[:1]).any(0) for values in own]).ravel()
    return table


def _path_table(encoding: Encoding, fit: LinearFit, rule: str) -> pd.DataFrame:
    """A row for each λ; for each task too, where each has its own."""
    assert fit.path is not None
    count, models = fit.path.lams.shape
    figures = fit.path._asdict() | {"chosen": np.arange(count)[:, None] == fit.path.choose(rule)}
    table = pd.DataFrame({name: values.T.ravel() for name, values in figures.items()})
    table.insert(0, "task", np.repeat(encoding.task_names if models > 1 else "all", count))
    return table.rename(columns={"lams": "lam"})


def _effects(
    coef: np.ndarray, shared: np.ndarray | None, scale: np.ndarray, task: int, chosen: np.ndarray, rises: Any
) -> dict[str, np.ndarray]:
    rises = rises / scale[chosen]
    effect = rises @ coef[chosen, task]
    if shared is None:
        return {"effect": effect}
    return {"effect": effect, "shared": rises @ shared[chosen], "own": effect - rises @ shared[chosen]}


def _summary(found: LinearFit) -> Note:
    result, selected = found.result, (found.result.coef != 0).any(1)
    return notes.info(
        "selection",
        "λ = {lam} keeps {kept} of {features} features {where}. "
        "The solver's residual is {residual} after {iterations} iterations.",
        lam=" to ".join(dict.fromkeys(f"{value:.3g}" for value in (found.lam.min(), found.lam.max()))),
        kept=selected.sum(),
        features=len(selected),
        where="in some task" if len(found.lam) > 1 else f"(λ_max = {np.max(result.lam_max):.3g})",
        residual=f"{result.residual:.1e}",
        iterations=result.iterations,
    )


def _path_end_warnings(found: LinearFit) -> Iterator[Note]:
    """One, if the least λ was chosen while the held-out loss still fell by a thousandth a step."""
    path = found.path
    if path is not None and np.any((found.lam == path.lams[-1]) & (path.loss[-1] < 0.999 * path.loss[-2])):
        yield notes.warning(
            "path_end", "The held-out loss was still falling at the least λ tried. Lower `lam_ratio`."
        )
