"""Tasks: the combinations of the task columns' levels or bins that occur in the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import comparable
from ordinal_jax.data.columns.checks import concern
from ordinal_jax.data.columns.disclosure import pool
from ordinal_jax.data.columns.levels import UNKNOWN, bin_names, cut, encode_levels, find_levels, parse_edges
from ordinal_jax.data.columns.options import ColumnOptions, JoinOptions
from ordinal_jax.data.columns.rules import split_flag
from ordinal_jax.data.columns.source import TableSource, TaskColumn
from ordinal_jax.data.columns.values import read_numbers
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, warning

MAX_TASKS = 1000
ONLY_TASK = "all"

_MANY_NUMBERS = 20


def parse_task_edges(table: Table, options: ColumnOptions | JoinOptions) -> dict[str, list[float]]:
    """Each task column's edges, empty where it is not binned."""
    edges: dict[str, list[float]] = {table.require(name, "`task`"): [] for name in options.task}
    for text in options.task_bins:
        column, items = split_flag(table, "task_bins", text)
        if column is None and len(edges) == 1:
            (column,) = edges
        if column is None or column not in edges:
            raise InputError(
                f"`task_bins={text}` must name one of the columns in `task`, as in "
                "`task=sex,age` `task_bins=age:35,50,65`."
            )
        if edges[column]:
            raise InputError(f"`task_bins` cuts {column!r} twice. Give its edges once.")
        edges[column] = parse_edges(items, "task_bins")
    return edges


def describe_task_column(
    table: Table, name: str, edges: list[float], title: str, *, keep_case: bool
) -> tuple[TaskColumn, list[Note]]:
    if edges:
        return TaskColumn(name, title, edges=tuple(edges)), []
    _check_count(table.frame[name].nunique(), [name])
    levels, concerns = find_levels(table.text(name), keep_case=keep_case)
    if sum(isinstance(comparable(level), float) for level in levels) > _MANY_NUMBERS:
        template = "has {count} values, each with tasks of its own. If it is a measurement, use `task_bins`."
        concerns.append(concern("unbinned_task", name, template, count=len(levels)))
    return TaskColumn(name, title, levels=tuple(levels)), concerns


def encode_tasks(table: Table, columns: Sequence[TaskColumn]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's task, and the tasks' names. No task column may have a missing cell."""
    if not columns:
        return np.zeros(len(table.frame), np.int32), (ONLY_TASK,)
    codes = pd.DataFrame({place: _codes(table, column) for place, column in enumerate(columns)})
    grouped = codes.groupby(list(codes))
    _check_count(grouped.ngroups, [column.name for column in columns])
    words = [_words(column, alone=len(columns) == 1) for column in columns]
    names = tuple(
        ", ".join(choices[code] for choices, code in zip(words, combination, strict=True))
        for combination in sorted(codes.drop_duplicates().itertuples(index=False))
    )
    return grouped.ngroup().to_numpy(np.int32), names


def task_codes(columns: Sequence[TaskColumn], names: Sequence[str]) -> dict[tuple[int, ...], int]:
    """For each combination of the columns' levels or bins that one of these `names` stands for, its place.

    >>> columns = [TaskColumn("sex", "sex", levels=("f", "m")), TaskColumn("age", "age", edges=(50,))]
    >>> task_codes(columns, ["sex=f, age >=50", "(other)", "sex=m, age <50"])
    {(0, 1): 0, (1, 0): 2}
    """
    words = [_words(column, alone=len(columns) == 1) for column in columns]
    found: dict[tuple[int, ...], int] = {}
    for task, name in enumerate(names):
        begun: list[tuple[tuple[int, ...], str]] = [((), f"{name}, ")]  # A level may hold commas itself.
        for choices in words:
            begun = [
                ((*codes, code), rest[len(word) + 2 :])
                for codes, rest in begun
                for code, word in enumerate(choices)
                if rest.startswith(f"{word}, ")
            ]
        found |= {codes: task for codes, rest in begun if not rest}
    return found


def pool_tasks(
    source: TableSource, tasks: np.ndarray, names: tuple[str, ...], patients: np.ndarray
) -> tuple[TableSource, np.ndarray, tuple[str, ...], list[Note]]:
    """Pools the tasks of fewer than five patients. Bins alone are left, since only the user named them."""
    pooled = pool(names, tasks, patients)
    if pooled.other is None or all(column.edges for column in source.task):
        return source, tasks, names, []
    template = "{count:,} tasks have fewer than five patients, so they count as {into!r}."
    note = warning(
        "rare_tasks", template, count=len(pooled.rare), into=pooled.levels[pooled.other], examples=pooled.rare
    )
    return (
        with_tasks(source, pooled.levels, pooled.other),
        pooled.codes.astype(np.int32),
        pooled.levels,
        [note],
    )


def with_tasks(source: TableSource, names: Sequence[str], other: int) -> TableSource:
    """The source without the levels that none of these tasks has."""
    alone, columns = len(source.task) == 1, []
    for column in source.task:
        words = zip(column.levels, _words(column, alone), strict=False)
        kept = (
            level
            for level, word in words
            if (word in names if alone else any(f", {word}, " in f", {name}, " for name in names))
        )
        columns.append(replace(column, levels=tuple(kept)))
    return replace(source, task=tuple(columns), other_task=other)


def with_new_levels(table: Table, column: TaskColumn) -> TaskColumn:
    if column.edges:
        return column
    cells = table.text(column.name)
    new = find_levels(cells[encode_levels(cells, column.levels) == UNKNOWN], keep_case=False)[0]
    return replace(column, levels=(*column.levels, *new))


def _check_count(count: int, names: Sequence[str]) -> None:
    if count > MAX_TASKS:
        raise InputError(
            f"`task={','.join(names)}` makes {count:,} tasks, and the limit is {MAX_TASKS:,}. "
            "Cut numeric columns with `task_bins`, or cross fewer columns."
        )


def _codes(table: Table, column: TaskColumn) -> np.ndarray:
    name = column.name
    if column.edges:
        return cut(read_numbers(table, name), column.edges)
    codes = encode_levels(table.text(name), column.levels)
    if (codes == UNKNOWN).any():
        known = ", ".join(column.levels[:20])
        raise table.refusal(
            name, codes == UNKNOWN, f"is an unknown task; the model has {known}. Correct the row."
        )
    return codes


def _words(column: TaskColumn, alone: bool) -> list[str]:
    if column.edges:
        return [f"{column.title} {name}" for name in bin_names(column.edges)]
    return [level if alone else f"{column.title}={level}" for level in column.levels]
