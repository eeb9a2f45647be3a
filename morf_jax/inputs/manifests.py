"""Lists the cases of a manifest: their files, grades, patients and split."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from morf_jax.inputs.cases import Listed, Listing, Search
from morf_jax.inputs.grades import Grades, label_columns, training_grades
from morf_jax.inputs.options import ListingOptions
from morf_jax.inputs.walk import as_on_disk
from ordinal_jax.data.classes import comparable, encode_groups, encode_parts
from ordinal_jax.data.columns.grades import answered
from ordinal_jax.data.joined.building import manifest_roles
from ordinal_jax.data.patients import patient_column, repeating_id, with_patients_completed
from ordinal_jax.data.tables.table import Table
from ordinal_jax.notes import info

_YES_OR_NO = {"", 0, 1, "yes", "no", "y", "n", "true", "false", "patient", "case", "control"}


def manifest(table: Table, options: ListingOptions, search: Search) -> Listing:
    """A manifest to train on."""
    manifest_roles(table, options)  # so that a misspelt column is refused before any image is decoded
    table = answered(table, label_columns(table, options.label), options.classes, options.missing)
    grades = training_grades(table, options.label, options.classes)
    group = options.group and table.require(options.group, "`group`")
    listed = search.listed(table, True)
    if (repeated := pd.Series(listed.keys).duplicated().to_numpy()).any():
        raise table.refusal(listed.column, repeated, "is listed twice. Keep one row.")
    listing = manifest_listing(table, listed, grades, group)
    if options.split_column:
        column = table.require(options.split_column, "`split_column`")
        return replace(listing, parts=encode_parts(table.text(column), f"{table.path}, column {column!r},"))
    if unused := table.find("split"):
        text = "The manifest's column {column!r} is not used. To split by it, give `split_column={column}`."
        return replace(listing, notes=(*listing.notes, info("unused_split", text, column=unused)))
    return listing


def manifest_listing(table: Table, listed: Listed, grades: Grades, group: str | None) -> Listing:
    """Unless the table has the column `group`, one named group counts, and one that names the patient.

    A column "patient" that says yes or no names nobody.
    """
    given = table.find(group) if group else None
    varied = [name for name in table.frame if patient_column([name]) and not _is_yes_or_no(table, name)]
    columns = [given] if given else [table.find("group"), patient_column(varied)]
    if (patient := columns[-1]) and patient in varied:
        table = with_patients_completed(table, [patient, *(name for name in varied if name != patient)])
    patients, notes = {}, table.notes + grades.notes
    for column in filter(None, columns):
        names, merged = encode_groups(column_or(table, column, ""), np.full(len(listed.ids), ""))
        patients[f"the column {column!r}"], notes = names, notes + merged
    related = {}
    if not patients and (case := repeating_id(table, table.frame)):
        related[f"the column {case!r}"] = encode_groups(table.text(case), np.full(len(listed.ids), ""))[0]
    return Listing(
        name=str(table.path),
        ids=listed.ids,
        cases=listed.cases,
        labels=grades.labels,
        classes=grades.classes,
        files=listed.files,
        patients=patients,
        related=related,
        readers=grades.readers,
        table=table,
        notes=notes,
        left_out=passed_over(table),
    )


def _is_yes_or_no(table: Table, column: str) -> bool:
    return set(map(comparable, table.text(column).unique())) <= _YES_OR_NO


def listed_paths(
    table: Table, wanted_by: str, every_one: bool = True, column: str = "path"
) -> tuple[list[str], list[Path]]:
    """A column's paths with forward slashes, and the files. Relative paths start at the table's folder.

    Without `every_one`, missing files are refused only if all are missing.
    """
    column = table.require(column, wanted_by)
    names = [name.replace("\\", "/") for name in table.text(column)]
    paths = as_on_disk(table.path.parent / name for name in names)
    missing = np.array(
        [not (name and os.path.lexists(path)) for name, path in zip(names, paths, strict=True)]
    )
    if missing.any() if every_one else missing.all():
        cause = f"does not exist. Correct it; a relative path starts at {table.path.parent.absolute()}."
        raise table.refusal(column, missing, cause)
    return names, paths


def column_or(table: Table, name: str, default: str | Sequence[str]) -> np.ndarray:
    """An optional column's text, with `default` where it has none."""
    column = table.find(name)
    cells = np.full(len(table.frame), "") if column is None else table.text(column).to_numpy(str)
    return np.where(cells == "", default, cells)


def filled_numbers(table: Table, name: str, wanted_by: str) -> np.ndarray:
    column = table.require(name, wanted_by)
    numbers = table.numbers(column, "Correct it.")
    if np.isnan(numbers).any():
        raise table.refusal(column, np.isnan(numbers), "is missing. Fill it in, or remove the row.")
    return numbers


def passed_over(table: Table) -> list[tuple[str, str]]:
    return [(f"line {line}", "the row is empty") for line in table.empty_lines]
