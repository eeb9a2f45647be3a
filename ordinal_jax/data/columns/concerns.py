"""Warnings about single columns, kept short where a wide table earns the same one many times."""

import collections
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ordinal_jax.data.classes import quoted

_IN_FULL = 3


class Concern(NamedTuple):
    """`text` goes on from the column's name; concerns of one `kind` differ only in their details."""

    kind: str
    column: str
    text: str


def summarise(concerns: Iterable[Concern], listed_in: str = "columns.csv") -> Iterator[str]:
    kinds = collections.defaultdict(list)
    for concern in concerns:
        kinds[concern.kind].append(concern)
    for alike in kinds.values():
        yield from (f"Warning: column {concern.column!r} {concern.text}" for concern in alike[:_IN_FULL])
        if rest := [concern.column for concern in alike[_IN_FULL:]]:
            yield f"Warning: the same holds for {quoted(rest)}; {listed_in} has each warning."
