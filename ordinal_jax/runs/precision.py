"""Lets a trained network score in less than float32. This module does not import JAX."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ordinal_jax.errors import InputError
from ordinal_jax.options import Options, option

if TYPE_CHECKING:
    from ordinal_jax.runs.stored_model import StoredModel


@dataclass(frozen=True, kw_only=True)
class PrecisionOptions(Options):
    precision: str | None = option(
        None,
        "The type that an image network scores in. bfloat16 is faster on GPUs and recent CPUs, and may "
        "change a grade that is close to a tie.",
        choices=("float32", "bfloat16"),
    )


def in_precision(model: "StoredModel", precision: str) -> "StoredModel":
    """A method allows it by giving its spec an `in_precision(precision)`."""
    spec = model.spec
    if not hasattr((spec.members or [spec.fit])[0], "in_precision"):
        raise InputError(f"`precision` is for an image network, and {spec.method} has none.")
    members = spec.members and tuple(member.in_precision(precision) for member in spec.members)
    changed = replace(spec, fit=spec.fit and spec.fit.in_precision(precision), members=members)
    return model if changed == spec else model._replace(spec=changed, as_read=None)
