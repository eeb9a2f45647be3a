"""Undoes the centring and scaling of a stored linear model, which leaves its equation."""

from typing import Any

import numpy as np

from mtor_jax.design import Program
from mtor_jax.encoding import EncodingSpec
from ordinal_jax.data.columns.formula import Step
from ordinal_jax.data.columns.preprocessing import LEVEL, VALUE
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.export.calculator_equation import Equation


def linear_equation(
    spec: EncodingSpec, arrays: dict[str, Any], source: TableSource, slopes: Any, cuts: Any
) -> Equation:
    """For `slopes` and `cuts` that suit the score of `encode`'s features. "thresholds" do so too."""
    terms, centre, scale = _terms(spec, arrays, source)
    coef, slopes = np.asarray(arrays["coef"], float).T / scale, np.asarray(slopes, float)
    shift = (coef @ centre)[:, None]
    found = Equation(terms, centre, coef, slopes, cuts + slopes[:, None] * shift)
    found = found._replace(thresholds=np.asarray(arrays["thresholds"]) + shift)
    if "by_cut" not in arrays:
        return found
    freed = np.asarray(arrays["freed"])
    by_cut = np.asarray(arrays["by_cut"]) / scale[freed]
    return found._replace(freed=freed, by_cut=by_cut, cuts=found.cuts + by_cut @ centre[freed])


def _terms(
    spec: EncodingSpec, arrays: dict[str, Any], source: TableSource
) -> tuple[tuple[Program, ...], np.ndarray, np.ndarray]:
    """Each of `encode`'s features is `(term - centre) / scale`."""
    own = arrays["formula" if spec.formula else "preprocessing"]
    centre, scale = (np.asarray(own[name], float) for name in ("centre", "scale"))
    if spec.formula:
        return spec.formula, centre, scale
    terms: list[Program] = []
    places, kinds, constants = (own[name].tolist() for name in ("place", "kind", "constant"))
    for place, kind, constant, one in zip(places, kinds, constants, spec.preprocessing.features, strict=True):
        if kind == LEVEL:
            reference = (source.columns[place].levels or ()).index(one.reference)
            terms.append((Step("level", (place, constant, reference)),))
        else:
            terms.append(
                (Step("column", (place, constant, 0)) if kind == VALUE else Step("absent", (place,)),)
            )
    if "splines" not in arrays:
        return tuple(terms), centre, scale
    splines = {name: np.asarray(array) for name, array in arrays["splines"].items()}
    centre, scale = centre[splines["source"]], scale[splines["source"]]
    starts, ends, centre = (centre + scale * splines[name] for name in ("start", "end", "centre"))
    stretches = (
        terms[feature] + (Step("clip", (start, end)),) * bool(np.isfinite(start))
        for feature, start, end in zip(splines["source"], starts.tolist(), ends.tolist(), strict=True)
    )
    return tuple(stretches), centre, scale * splines["scale"]
