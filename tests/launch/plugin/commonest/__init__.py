"""A package that adds a method: it gives every row the training rows' share of each grade."""

from dataclasses import dataclass

from ordinal_jax.plugin import Entry, MethodOptions, option


@dataclass(frozen=True, kw_only=True)
class CommonestOptions(MethodOptions):
    smoothing: float = option(1.0, "Is added to each grade's count.", minimum=0)


METHODS = {"commonest": Entry("commonest.method", CommonestOptions)}
