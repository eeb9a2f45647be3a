"""Takes a stored model apart for its calculator."""

from ordinal_jax.errors import InputError
from ordinal_jax.export import calculator
from ordinal_jax.export.columns import describe_form
from ordinal_jax.method import Fitted
from ordinal_jax.runs import catalogue, fitting
from ordinal_jax.runs.stored_model import StoredModel


def page(model: StoredModel) -> str:
    """The calculator's HTML. A method's `equation(spec, arrays, source)` is what makes one possible."""
    spec, method = model.spec, catalogue.METHODS[model.spec.method].load()
    if not hasattr(method, "equation") or (form := describe_form(spec.source, spec.task_names)) is None:
        raise InputError(
            f"A calculator needs a linear model of a table, from polr or rmtor, and this one is from "
            f"{spec.method}. Export it to a file that ends in .onnx."
        )
    equations = [method.equation(*member, spec.source) for member in fitting.members(model)]
    uncertainty = Fitted(spec.uncertainty, model.arrays.get("uncertainty", {}))
    return calculator.page(spec.method, spec.classes, form, equations, uncertainty)
