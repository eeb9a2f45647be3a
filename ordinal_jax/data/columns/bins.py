"""Cuts numbers at lower edges; what lies below the first edge is a bin too."""

import itertools
from collections.abc import Sequence

import numpy as np

from ordinal_jax.data.columns.levels import ABSENT
from ordinal_jax.data.tables.numbers import format_number
from ordinal_jax.errors import InputError


def parse_edges(items: Sequence[str | float], flag: str) -> list[float]:
    try:
        edges = [float(item) for item in items]
    except ValueError:
        edges = []
    if not edges or not np.isfinite(edges).all() or (np.diff(edges) <= 0).any():
        raise InputError(f"`{flag}` needs rising numbers, such as 35,50,65, not {','.join(map(str, items))}.")
    return edges


def bin_names(edges: Sequence[float]) -> list[str]:
    """Names that a spreadsheet will not take for dates.

    >>> bin_names([18.5, 25])
    ['<18.5', '18.5 to <25', '>=25']
    """
    texts = [format_number(edge) for edge in edges]
    return [
        f"<{texts[0]}",
        *(f"{low} to <{high}" for low, high in itertools.pairwise(texts)),
        f">={texts[-1]}",
    ]


def cut(numbers: np.ndarray, edges: Sequence[float]) -> np.ndarray:
    """Each number's bin, or `ABSENT` for NaN."""
    return np.where(np.isnan(numbers), ABSENT, np.searchsorted(edges, numbers, side="right"))
