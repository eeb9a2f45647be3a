"""One page, with no network, in which a patient's values are typed and a linear model grades them."""

import base64
import dataclasses
import hashlib
from collections.abc import Collection, Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from ordinal_jax.data.columns.rules import describe_rule
from ordinal_jax.data.columns.values import MAX_MAGNITUDE
from ordinal_jax.errors import InputError
from ordinal_jax.export.calculator_equation import Equation, number, signed, written
from ordinal_jax.export.columns import Field, Form
from ordinal_jax.method import Fitted
from ordinal_jax.uncertainty.calibration import FLOOR

MAX_COEFFICIENTS = 200_000


def page(
    method: str,
    classes: Sequence[str],
    form: Form,
    equations: Sequence[Equation],
    uncertainty: Fitted,
) -> str:
    """`equations` are those of an ensemble's members, or the only one."""
    count = sum(array.size for one in equations for array in (one.coef, one.by_cut) if array is not None)
    if count > MAX_COEFFICIENTS:
        raise InputError(
            f"This model has {count:,} coefficients, and a calculator holds {MAX_COEFFICIENTS:,}. Export it "
            "to a file that ends in .onnx."
        )
    columns = form.table.columns
    equations = [equation.without_unnamed(columns, form.task_names) for equation in equations]
    weighted = {use for equation in equations for use in equation.weighted(columns)}
    fills = [equation.fills(columns) for equation in equations]
    model = {
        "classes": classes,
        "taskNames": form.task_names,
        "fields": [_field(field, form, weighted, fills) for field in form.fields.values()],
        "features": form.features,
        "tasks": form.tasks,
        "cluster": form.cluster,
        "equations": equations,
        "rule": uncertainty.spec.rule,
        "uncertainty": uncertainty.arrays,
        "floor": FLOOR,
        "largest": MAX_MAGNITUDE,
    }
    files = resources.files(__package__)
    template, style, script = (
        (files / f"calculator.{end}").read_text("utf-8") for end in ("html", "css", "js")
    )
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"number": number, "signed": signed, "written": written}
    return environment.from_string(template).render(
        method=method,
        table=form.table,
        model=model,
        data=_plain(model),
        spec=uncertainty.spec,
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "form-action 'none'; base-uri 'none'",
    )


def _field(
    field: Field, form: Form, weighted: Collection[tuple[str, str]], fills: list[dict[str, Any]]
) -> dict[str, Any]:
    """What the page shows of a field, and what its script reads it by."""
    name, columns = field.name, form.table.columns
    feature = next((feature for feature in form.features if feature.field == name), None)
    sorts = any(part.field == name for part in form.tasks.parts)
    own = {operation for column, operation in weighted if column == name}
    filled = sorted({member[name] for member in fills if name in member})
    shown = " or ".join(map(str, filled))
    if filled and not isinstance(middle := filled[len(filled) // 2], str):
        shown = "about " * (len(filled) > 1) + number(middle)
    gap = [f"counts as {shown}"] * bool(own - {"absent"}) + ["the gap has its own weight"] * ("absent" in own)
    pooled = [
        column.levels[column.other]
        for column in columns
        if column.name == name and column.levels and column.other is not None
    ]
    return {
        "name": name,
        "numeric": field.numeric,
        "text": field.text,
        "censored": field.censored,
        "levels": field.levels,
        "open": not sorts or form.tasks.unknown is not None,
        "spellings": [(one.cell, one.number, one.meaning) for one in field.spellings if field.numeric],
        "empty": next(one.meaning for one in field.spellings if not one.cell),
        "meanings": field.meanings,
        "numbers": field.numbers(),
        "usual": feature and feature.usual,
        "rules": describe_rule(form.table.rules.get(name, {})) * field.numeric,
        "weightless": bool(feature and not own and not sorts),
        "gap": ", and ".join(gap),
        "unseen": pooled[0] if pooled else shown,
    }


def _plain(value: Any) -> Any:
    """For JSON, in which a number that is not finite is null."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
