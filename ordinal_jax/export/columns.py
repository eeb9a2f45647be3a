"""What `predict` does to a row's cells before a method sees them, as tables that any program can look up.

The tables are filled by the reader's own functions, and both the ONNX inputs and the calculator are made
from them. A cell is first given a meaning, which is a place in its field's `meanings`. Every table over the
meanings has one entry more, for any other cell.
"""

import collections
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.data.classes import comparable, fold_text, quoted
from ordinal_jax.data.columns.cleaning import without_rare_names
from ordinal_jax.data.columns.drift import plausible
from ordinal_jax.data.columns.levels import ABSENT, UNKNOWN, encode_levels, is_genotype
from ordinal_jax.data.columns.rules import apply_rule, describe_rule
from ordinal_jax.data.columns.source import Column, Seen, TableSource
from ordinal_jax.data.columns.tasks import task_codes
from ordinal_jax.data.dataset import Source
from ordinal_jax.data.joined.source import table_source
from ordinal_jax.data.tables.numbers import MISSING_WORDS, format_number, is_missing, parse_numbers
from ordinal_jax.notes import warn, warning
from ordinal_jax.progress import log

GAP = 0
"""The meaning of an empty cell."""

_TAKEN = ("image", "probabilities", "prediction", "lower", "upper", "unfamiliar", "doubtful", "refer")


class Spelling(NamedTuple):
    """A `cell` with a meaning. The first spelling that fits counts.

    It fits "exactly", or "by name", whatever the case and spacing, or also "by value", as 9.000 fits 9.
    """

    cell: str
    fits: Literal["exactly", "by name", "by value"]
    meaning: int

    @property
    def number(self) -> float | None:
        return key if isinstance(key := comparable(self.cell), float) else None


@dataclass(frozen=True)
class Field:
    """A column that the model reads.

    Attributes:
        input: its name, or one that no other input or output has.
        numeric: whether a cell that fits no spelling is read as a number.
        text: whether it takes text, as categories do, and numbers that may be words or >1700.
        meanings: cells after the column's rules: "", its `levels`, and whatever else the rules give.
    """

    name: str
    input: str
    numeric: bool
    text: bool
    censored: bool
    levels: tuple[str, ...]
    meanings: tuple[str, ...]
    spellings: tuple[Spelling, ...]

    def codes(self, levels: Sequence[str]) -> np.ndarray:
        """Each meaning's place among these levels, `ABSENT` or `UNKNOWN`."""
        return np.append(encode_levels(_cells(self.meanings), levels), UNKNOWN)

    def numbers(self) -> np.ndarray:
        """Each meaning's number, which is NaN for the gap and infinite for a word."""
        numbers = parse_numbers(_cells(self.meanings[1:]), ".")
        return np.array([np.nan, *np.where(np.isnan(numbers), np.inf, numbers), np.inf])


class Feature(NamedTuple):
    """A column of `take`: the `codes` of its field's meanings or, without them, the number less `offset`.

    Attributes:
        doubtful: the meanings that `predict` warns of.
        usual: the range of most training patients, which is no single one's value.
        plausible: as the function of that name gives it.
    """

    field: str
    offset: float
    codes: np.ndarray | None
    doubtful: np.ndarray
    usual: tuple[float, float] | None
    plausible: tuple[float, float, float] | None


class TaskPart(NamedTuple):
    """A column that makes tasks: by the bin among its `edges` or, without them, by its meanings' `codes`."""

    field: str
    edges: tuple[float, ...]
    codes: np.ndarray


class Tasks(NamedTuple):
    """`combinations`, `(any, parts)`, are the bins and codes that have one of the model's `tasks`.

    Attributes:
        absent: the task of a row with a gap in some part.
        unknown: that of any other combination, or None if such a row is refused.
        untrained: the tasks that had no training rows.
    """

    parts: tuple[TaskPart, ...]
    combinations: np.ndarray
    tasks: np.ndarray
    absent: int
    unknown: int | None
    untrained: np.ndarray


@dataclass(frozen=True)
class Form:
    """The `fields` by their columns' names, and what is made of them.

    Attributes:
        table, task_names: as the model has them, but "" for each name of fewer than five patients.
        cluster: the field of the random intercept, and its meanings' codes.
        alone: whether the columns are the model's only input.
    """

    table: TableSource
    task_names: tuple[str, ...]
    fields: dict[str, Field]
    features: tuple[Feature, ...]
    tasks: Tasks
    cluster: tuple[str, np.ndarray] | None
    alone: bool

    def metadata(self) -> dict[str, dict[str, Any]]:
        """For each input, what its caller must know."""
        found = {}
        for field in self.fields.values():
            seen = self.table.seen.get(field.name, Seen())
            facts = {
                "column": field.name,
                "type": "text" if field.text else "float64",
                "gap": "empty text" if field.text else "NaN",
                "levels": field.levels,
                "usual_range": seen.range,
                "rules": describe_rule(self.table.rules.get(field.name, {})),
            }
            found[field.input] = {name: fact for name, fact in facts.items() if fact}
        return found

    def feed(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        """The ONNX inputs for these rows."""
        return {
            field.input: frame[name].astype(str).fillna("").to_numpy(object)
            if field.text
            else frame[name].to_numpy(float, na_value=np.nan)
            for name, field in self.fields.items()
        }

    def made_up(self, rows: int, rng: np.random.Generator) -> pd.DataFrame:
        """Rows that `predict` accepts, with gaps, codes, other spellings, and numbers right at the cuts."""
        found = {name: self._made_up_cells(field, rows, rng) for name, field in self.fields.items()}
        if self.tasks.parts and len(self.tasks.tasks):
            chosen = rng.choice(self.tasks.combinations, rows)
            for part, codes in zip(self.tasks.parts, chosen.T, strict=True):
                field = self.fields[part.field]
                own = np.array([_task_cell(field, part, code, rng) for code in codes], object)
                if self.tasks.unknown is not None:
                    own = np.where(rng.random(rows) < 0.8, own, found[field.name])
                found[field.name] = own
        return pd.DataFrame(
            {
                name: _cells(cells) if self.fields[name].text else parse_numbers(_cells(cells), ".")
                for name, cells in found.items()
            }
        )

    def _made_up_cells(self, field: Field, rows: int, rng: np.random.Generator) -> np.ndarray:
        if not field.numeric:
            cells = [
                one.cell for one in field.spellings if one.meaning != GAP or one.cell not in MISSING_WORDS
            ]
            odd = ["", "NA", "never seen", *(f" {cell.upper()}" for cell in cells[-3:])]
        else:
            edges = [edge for part in self.tasks.parts if part.field == field.name for edge in part.edges]
            span = self.table.seen.get(field.name, Seen()).range or edges or (0, 1)
            cells = list(map(format_number, rng.uniform(min(span), max(span), rows)))
            readable = ~np.isinf(field.numbers())
            odd = [one.cell for one in field.spellings if readable[one.meaning] and one.fits != "by name"]
            odd += ["", *[f">{cells[0]}"] * field.censored]
        return np.where(rng.random(rows) < 0.8, rng.choice(cells or odd, rows), rng.choice(odd, rows))


def _task_cell(field: Field, part: TaskPart, code: int, rng: np.random.Generator) -> str:
    """A cell with this code, or now and then a gap. A bin's lies at one of its very ends."""
    if part.edges:
        ends = [*part.edges[code - 1 : code], *np.nextafter(part.edges[code : code + 1], -np.inf)]
        cells = [format_number(end) for end in ends if all(end != one.number for one in field.spellings)]
    else:
        cells = [one.cell for one in field.spellings if part.codes[one.meaning] == code]
    return str(rng.choice(cells)) if cells and rng.random() < 0.95 else ""


def describe_form(source: Source, task_names: Sequence[str], reserved: Collection[str] = ()) -> Form | None:
    """None for a model without columns. No input is named like an output, or as one of `reserved`."""
    if (table := table_source(source)) is None:
        return None
    alone, (table, task_names) = table is source, without_rare_names(table, task_names)
    _tell_of_rare(table)
    uses = [(column.name, column.levels) for column in table.columns]
    uses += [(column.name, None if column.edges else column.levels) for column in table.task]
    uses += [(str(table.cluster), table.clusters)] * bool(table.clusters)
    grouped = collections.defaultdict(list)
    for name, levels in uses:
        grouped[name].append(levels)
    fields, taken = {}, {*_TAKEN, *reserved}
    for name, own in grouped.items():
        free = name
        while free in taken or (free != name and free in grouped):
            free += "_"
        taken.add(free)
        fields[name] = _field(table, name, free, own)
    features = tuple(_feature(fields[one.name], one, table.seen.get(one.name)) for one in table.columns)
    cluster = None
    if table.clusters:
        codes = fields[str(table.cluster)].codes(table.clusters)
        cluster = str(table.cluster), np.where(codes < 0, len(table.clusters), codes)
    tasks = _tasks(table, fields, task_names, alone)
    return Form(table, task_names, fields, features, tasks, cluster, alone)


def _tell_of_rare(table: TableSource) -> None:
    names = [one.name for one in table.columns if one.rare] + [
        one.name for one in table.task if table.rare_tasks
    ]
    if names:
        template = (
            "The export leaves out the categories of {columns} that fewer than five patients have, and "
            "treats them as unknown. To grade such patients, join categories with `recode` and train again."
        )
        log.info(note := warning("rare_left_out", template, columns=quoted(names)))
        warn([note])


def _cells(texts: Any) -> pd.Series:
    return pd.Series(list(texts), dtype=str)


def _field(table: TableSource, name: str, free: str, uses: list[tuple[str, ...] | None]) -> Field:
    """Each of `uses` has its levels, or None if it reads numbers."""
    rule, levels = (
        table.rules.get(name, {}),
        tuple(dict.fromkeys(level for own in uses for level in own or () if level)),
    )
    values, twins = (
        [*rule.get("missing", ()), *rule.get("recode", {})],
        collections.Counter(map(fold_text, levels)),
    )
    cells: list[tuple[str, Any]] = [(cell, "exactly") for cell in values]
    cells += [(cell, "by value") for cell in reversed(values) if not is_genotype(cell)]
    cells += [(cell, "by name") for cell in MISSING_WORDS]
    cells += [(cell, "by name" if twins[fold_text(cell)] == 1 else "exactly") for cell in levels]
    after = apply_rule(_cells(cell for cell, _ in cells), rule, ".")
    after = after.mask(is_missing(after), "")
    places = {meaning: place for place, meaning in enumerate(dict.fromkeys(["", *levels, *after]))}
    spellings = [Spelling(*cell, places[meaning]) for cell, meaning in zip(cells, after, strict=True)]
    numeric, censored = None in uses, bool(rule.get("censored"))
    worded = any(one.cell and one.number is None and one.meaning != GAP for one in spellings)
    if not (text := not numeric or censored or worded):
        spellings = [one for one in spellings if not one.cell or one.number is not None]
    return Field(name, free, numeric, text, censored, levels, tuple(places), tuple(spellings))


def _feature(field: Field, column: Column, seen: Seen | None) -> Feature:
    codes, doubtful = None, np.zeros(len(field.meanings) + 1, bool)
    if column.levels is not None:
        own = field.codes(column.levels)
        if seen:
            doubtful = ~np.isin(own, np.flatnonzero(pd.Index(column.levels).isin(seen.levels or ())))
        own = own if column.other is None else np.where(own == UNKNOWN, column.other, own)
        codes = np.where(own == ABSENT, np.nan, own).astype(np.float32)
    doubtful[GAP] = seen is not None and seen.missing == 0
    if seen and seen.range:
        return Feature(field.name, column.offset, codes, doubtful, seen.range, plausible(column, seen))
    return Feature(field.name, column.offset, codes, doubtful, None, None)


def _tasks(table: TableSource, fields: dict[str, Field], names: Sequence[str], alone: bool) -> Tasks:
    """Beside images, a task that the model lacks gets the common thresholds."""
    parts = tuple(TaskPart(one.name, one.edges, fields[one.name].codes(one.levels)) for one in table.task)
    known, sizes = task_codes(table.task, names), np.array(table.task_rows or [0])
    absent, unknown = (int(sizes.argmax()), table.other_task) if alone else (len(names), len(names))
    combinations = np.array(list(known), int).reshape(len(known), len(parts))
    return Tasks(
        parts, combinations, np.array([*known.values()], int), absent, unknown, np.flatnonzero(sizes == 0)
    )
