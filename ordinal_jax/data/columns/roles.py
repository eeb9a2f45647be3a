"""Resolves the flags against a table's columns: which is the label, the id, a task or a feature."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS
from ordinal_jax.data.columns.options import TableOptions
from ordinal_jax.data.columns.source import Rule
from ordinal_jax.data.columns.tasks import parse_task_edges
from ordinal_jax.data.patients import count_values, patient_column, repeating_id
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note

_SINGLE = ("label", "id", "group", "sample_weight", "strata", "counts", "split_column")
_NO_PATIENT = re.compile(
    r"site|cent(re|er)|hospital|clinic|institution|school|ward|cluster|region|country|practice|village"
    r"|judge|rater|reader|surgeon|doctor|physician",
    re.I,
)


@dataclass(frozen=True, kw_only=True)
class Codebook:
    """Defaults for the columns of one table; a user's flags add to them.

    Attributes:
        rules: missing codes and recodings.
        categorical: the columns whose numbers are categories.
        usual: the features where there is no `features`; None means every column.
        leaks: the columns that define or betray the label, which are features only if `features` names them.
        age: the column that task names call "age".
        left_out: for each row, why it is no sample, or "".
        keeps_codes: whether a file's value labels are passed over, since the rules speak of codes.
        notes: what the report says of the data.
    """

    rules: Mapping[str, Rule] = field(default_factory=dict)
    categorical: Collection[str] = ()
    usual: Collection[str] | None = None
    leaks: Collection[str] = ()
    age: str | None = None
    left_out: np.ndarray | None = None
    keeps_codes: bool = True
    notes: tuple[Note, ...] = ()


class Roles(NamedTuple):
    """Columns by the names that the table gives them.

    Attributes:
        single: for each flag that names one column, that column or None.
        task_edges: the task columns, each with its edges, if it is binned.
        features: in the table's order.
        categorical: the columns declared so.
        described: for every column, its part in words.
        named: the columns that the user asked for by name.
        patient: the column that names the patient, if one does.
        aliases: the other columns that do.
    """

    single: dict[str, str | None]
    task_edges: dict[str, list[float]]
    features: list[str]
    categorical: set[str]
    described: dict[str, str]
    named: set[str]
    patient: str | None
    aliases: Sequence[str] = ()


def assign_roles(
    table: Table, options: TableOptions, codebook: Codebook, cluster: str | None = None
) -> Roles:
    """A `cluster` is taken for the patient, unless its name or another column says that it is none."""
    given = {flag: getattr(options, flag) for flag in _SINGLE} | {"cluster": cluster}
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
    used = {*chosen, *task_edges}
    # A `group` says who the patients are, so the user may then ask for any other column.
    free = {
        single["label"],
        single["sample_weight"],
        single["split_column"],
        single["strata"],
        single["counts"],
        *(used if single["group"] else ()),
    }
    patients = patient_columns(table, [name for name in table.frame if name not in free], used)
    single["group"] = single["group"] or _default_group(table, patients, single["id"], free | used)
    if cluster and not (single["group"] or patients or names_no_patient(cluster)):
        single["group"] = cluster
    if single["counts"]:
        if options.id:
            raise InputError(
                "With `counts` a row stands for several patients, so no `id` names it. Drop that."
            )
        single["group"], single["id"] = single["group"] or next(iter(patients), None), None

    features, described = [], {}
    for name in table.frame.columns:
        parts = [flag.replace("_", " ") for flag, column in single.items() if column == name]
        taken = bool(parts) or task_edges.get(name) == []
        unused = "" if name in chosen else _why_unused(name, bool(chosen), dropped, codebook)
        unused = "names the patient" if name in patients else unused or "the index" * (name in table.index)
        if name in chosen or not (taken or unused):
            features.append(name)
            parts.append("feature")
        described[name] = ", ".join(["task"] * (name in task_edges) + parts) or f"not used: {unused}"
    coded = categorical.union(codebook.categorical, table.categorical)
    patient = next(iter(patients), None)
    return Roles(single, task_edges, features, coded, described, used | categorical, patient, patients[1:])


def names_no_patient(column: str) -> bool:
    """Whether a column's name says that it holds places or observers."""
    return bool(_NO_PATIENT.search(column)) and not patient_column([column])


def patient_columns(table: Table, names: Iterable[str], used: Collection[str]) -> list[str]:
    """Those of `names` that name the patient, the surest first. None of them may be `used` by the model.

    A column with a handful of values, as "patient" with yes and no, names nobody.
    """
    rest, found = list(names), []
    while name := patient_column(rest):
        rest.remove(name)
        if count_values(table, name)[0] >= min(LEAST_PATIENTS, len(table.frame)):
            found.append(name)
    if wanted := [name for name in found if name in used]:
        raise InputError(
            f"The column {wanted[0]!r} names the patient, so it cannot be a feature or a task. If it means "
            "something else, rename it, or name the patient's column with `group`."
        )
    return found


def _default_group(
    table: Table, patients: list[str], id: str | None, taken: Collection[str | None]
) -> str | None:
    """Rows that share an id stay together anyway. An id that repeats is a patient's, and no row's."""
    if patients:
        same = id in patients and count_values(table, patients[0])[0] == count_values(table, id)[0]
        return None if same else patients[0]
    return repeating_id(table, (name for name in table.frame if name != id and name not in taken))


def _why_unused(name: str, others_chosen: bool, dropped: set[str], codebook: Codebook) -> str:
    if name in codebook.leaks:
        return "defines or betrays the label"
    if name in dropped:
        return "in `drop`"
    if others_chosen:
        return "not in `features`"
    return "" if codebook.usual is None or name in codebook.usual else "no default feature"
