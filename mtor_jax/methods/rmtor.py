"""`method=rmtor`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from mtor_jax.linear.link import threshold_outputs
from mtor_jax.linear.objective import shared_coef
from mtor_jax.linear.path import LinearFit, fit_linear
from mtor_jax.linear.scores import convergence_warning, linear_link
from mtor_jax.methods.curves import curves_table
from mtor_jax.methods.inputs import Encoding, EncodingSpec, encode, fit_encoding
from mtor_jax.methods.tables import coefficients_table, path_table, thresholds_table
from mtor_jax.options import LinearOptions, RmtorOptions
from mtor_jax.rows import tie_warning
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.method import Diagnostics, Fitted, Outputs


@dataclass(frozen=True, kw_only=True)
class Spec(EncodingSpec):
    lam: tuple[float, ...]


def fit(
    dataset: Dataset, split: Split, options: RmtorOptions, workdir: Path | None
) -> tuple[Fitted, Diagnostics]:
    return fit_encoded(fit_encoding(dataset, split, options.knots), split, options)


def fit_encoded(encoding: Encoding, split: Split, options: LinearOptions) -> tuple[Fitted, Diagnostics]:
    rows = encoding.rows(split.train)
    found = fit_linear(rows, options)
    coef, thresholds = found.result.coef, found.result.thresholds
    shared = shared_coef(coef) if options.ties().get("shared_part") and rows.num_tasks > 1 else None
    tables = {
        "coefficients": coefficients_table(encoding, rows, found, shared),
        "thresholds": thresholds_table(encoding, thresholds),
    }
    effects = partial(_effects, coef, shared, encoding.described["scale"].to_numpy())
    if options.knots and len(curves := curves_table(encoding, split.train, effects)):
        tables["effects"] = curves
    if found.path is not None:
        tables["cross_validation"] = path_table(encoding, found, options.lam_rule)
    doubts = (
        _path_end_warning(found),
        convergence_warning(found),
        tie_warning(thresholds, rows, encoding.dataset.classes, encoding.task_names),
    )
    arrays = {"coef": coef, "thresholds": thresholds, "link": linear_link(found, rows, options.loss)}
    return encoding.fitted(arrays, Spec, lam=tuple(found.lam.tolist())), Diagnostics(
        tables, (_summary(found), *(f"Warning: {doubt}" for doubt in doubts if doubt))
    )


def apply(spec: Spec, arrays: dict[str, Any], inputs: Any) -> Outputs:
    features, tasks = encode(spec, arrays, inputs)
    scores = jnp.sum(features * jnp.asarray(arrays["coef"]).T[tasks], axis=1)
    return threshold_outputs(scores, tasks, arrays["thresholds"], arrays["link"])


def _effects(
    coef: np.ndarray, shared: np.ndarray | None, scale: np.ndarray, task: int, chosen: np.ndarray, rises: Any
) -> dict[str, np.ndarray]:
    rises = rises / scale[chosen]
    effect = rises @ coef[chosen, task]
    if shared is None:
        return {"effect": effect}
    return {"effect": effect, "shared": rises @ shared[chosen], "own": effect - rises @ shared[chosen]}


def _summary(found: LinearFit) -> str:
    result, selected = found.result, (found.result.coef != 0).any(1)
    lam = " to ".join(dict.fromkeys(f"{value:.3g}" for value in (found.lam.min(), found.lam.max())))
    where = "in some task" if len(found.lam) > 1 else f"(λ_max = {np.max(result.lam_max):.3g})"
    return (
        f"λ = {lam} keeps {selected.sum()} of {len(selected)} features {where}. "
        f"The solver's residual is {result.residual:.1e} after {result.iterations} iterations."
    )


def _path_end_warning(found: LinearFit) -> str | None:
    """A sentence if the least λ was chosen while the held-out loss still fell by a thousandth a step."""
    path = found.path
    if path is None or not np.any((found.lam == path.lams[-1]) & (path.loss[-1] < 0.999 * path.loss[-2])):
        return None
    return "The held-out loss was still falling at the least λ tried. Lower `lam_ratio`."
