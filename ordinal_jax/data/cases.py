"""Rows that are cases of several images: how a model takes them whole, and what their columns may hold."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.errors import InputError


class Bag(NamedTuple):
    """Cases of one size with all their images, `(cases, count, height, width, channels)`."""

    images: Any


def require_one_value(dataset: Dataset, columns: Iterable[str]) -> None:
    """Refuses those of a manifest's `columns` that say different things about one case."""
    if not (dataset.cases and (table := dataset.cohort.table)):
        return
    for column in filter(None, map(table.find, columns)):
        if case := dataset.cases.varying.get(column):
            raise InputError(
                f"In {table.path}, the rows of the case {case!r} differ in the column {column!r}. It is used "
                "for whole cases, so give each case one value there."
            )
