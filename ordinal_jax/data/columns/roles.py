"""Resolves the flags against a table's columns: which is the label, the id, a task or a feature."""

from typing import NamedTuple

from ordinal_jax.data.columns.codebook import Codebook
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.columns.tasks import parse_task_edges
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError

_SINGLE = ("label", "id", "group", "sample_weight", "split_column")


class Roles(NamedTuple):
    """Columns by the names that the table gives them.

    Attributes:
        single: for each flag that names one column, that column or None.
        task_edges: the task columns, each with its edges, if it is binned.
        features: in the table's order.
        categorical: the columns declared so.
        described: for every column, its part in words.
    """

    single: dict[str, str | None]
    task_edges: dict[str, list[float]]
    features: list[str]
    categorical: set[str]
    described: dict[str, str]


def assign_roles(table: Table, options: TableOptions, codebook: Codebook) -> Roles:
    given = {flag: getattr(options, flag) for flag in _SINGLE}
    single = {flag: table.require(name, f"`{flag}`") if name else None for flag, name in given.items()}
    if not single["id"] and table.key not in (single["label"], single["split_column"]):
        single["id"] = table.key
    chosen, dropped, categorical = (
        {table.require(name, f"`{flag}`") for name in getattr(options, flag)}
        for flag in ("features", "drop", "categorical")
    )
    if chosen and dropped:
        raise InputError("Give either `features` or `drop`, not both.")
    task_edges = parse_task_edges(table, options)
    others = [name for flag, name in single.items() if flag != "label"]
    if single["label"] in (*others, *task_edges, *chosen):
        raise InputError(
            f"{single['label']!r} is the label, so it cannot be a task, a feature or the like too."
        )

    features, described = [], {}
    for name in table.frame.columns:
        parts = [flag.replace("_", " ") for flag, column in single.items() if column == name]
        taken = bool(parts) or task_edges.get(name) == []
        unused = "" if name in chosen else _why_unused(name, bool(chosen), dropped, codebook)
        unused = unused or ("the index" if name in table.index else "")
        if name in chosen or not (taken or unused):
            features.append(name)
            parts.append("feature")
        described[name] = ", ".join(["task"] * (name in task_edges) + parts) or f"not used: {unused}"
    return Roles(
        single, task_edges, features, categorical.union(codebook.categorical, table.categorical), described
    )


def _why_unused(name: str, others_chosen: bool, dropped: set[str], codebook: Codebook) -> str:
    if name in codebook.leaks:
        return "defines or betrays the label"
    if name in dropped:
        return "in `drop`"
    if others_chosen:
        return "not in `features`"
    return "" if codebook.usual is None or name in codebook.usual else "no default feature"
