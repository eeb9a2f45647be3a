"""Joins to new images the columns that a model takes, and remarks on values unlike the training rows'."""

from dataclasses import replace

import numpy as np

from ordinal_jax.cache import digest
from ordinal_jax.data.cases import require_one_value
from ordinal_jax.data.classes import quoted
from ordinal_jax.data.columns.checks import summarise
from ordinal_jax.data.columns.drift import compare_columns
from ordinal_jax.data.columns.new_rows import NEW_REMEDY
from ordinal_jax.data.columns.rules import apply_rules, with_known_words
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.columns.values import encode_columns
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import JoinedSource, join
from ordinal_jax.data.joined.tasks import NO_TASK, find_tasks, untrained, with_common_remarks
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError


def with_model_columns(
    images: Dataset, joined: JoinedSource, task_names: tuple[str, ...], adding_tasks: bool = False
) -> Dataset:
    """Every row is kept. The tasks that the model lacks follow its own `task_names`.

    Their rows get a remark, unless the caller is `adding_tasks` to the model.
    """
    table = _model_table(images.cohort.table, joined.table, images.classes)
    require_one_value(
        images, [one.name for one in joined.table.columns] + [one.name for one in joined.table.task]
    )
    matrix = encode_columns(table, joined.table.columns, NEW_REMEDY)
    source, tasks, names = find_tasks(table, joined.table, task_names)
    remarks = np.full(len(images), "", object) if images.remarks is None else images.remarks.astype(object)
    concerns = compare_columns(remarks, table, matrix, source, beside_image=True)
    dataset = replace(
        join(images, source, matrix, tasks),
        digest=digest(images.digest, matrix),
        task_names=names,
        remarks=remarks,
        cohort=replace(images.cohort, table=table),
    ).noting(*summarise(concerns, "the column of warnings"))
    if not source.task:
        return dataset
    common = (np.array(names) == NO_TASK)[tasks] if adding_tasks else untrained(source, tasks)
    return with_common_remarks(dataset, common)


def _model_table(table: Table | None, source: TableSource, classes: tuple[str, ...]) -> Table:
    """The manifest after the model's rules, with the model's names for its columns."""
    needed = list(dict.fromkeys([*(one.name for one in source.columns), *(one.name for one in source.task)]))
    gaps = "A cell may be empty where a value is not known."
    if table is None:
        raise InputError(
            f"The model takes {quoted(needed, 20)} beside each image, and this input has images alone. Give "
            f"a manifest: a table with those columns and the column path. {gaps}"
        )
    if absent := [name for name in needed if table.find(name) is None]:
        raise InputError(
            f"{table.path} lacks {quoted(absent, 20)}, which the model takes beside each image. Add a column "
            f"for each. {gaps}"
        )
    table = with_known_words(table, source, classes)
    renamed = table.frame.rename(columns={table.find(name): name for name in needed})
    return apply_rules(table.with_frame(renamed), source.rules)
