"""The options of `compare`. This module does not import JAX."""

from dataclasses import dataclass

from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.options import option


@dataclass(frozen=True, kw_only=True)
class CompareOptions(TableFileOptions):
    classes: tuple[str, ...] = option(
        (), "The grades from lowest to highest. A run knows its own, and numbers need no order."
    )
