"""The start of an ONNX graph for a model with columns: from one input for each to what `take` gives."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ordinal_jax.data.classes import fold_text
from ordinal_jax.data.columns.levels import ABSENT
from ordinal_jax.data.columns.values import MAX_MAGNITUDE
from ordinal_jax.export.columns import GAP, Feature, Field, Form, Spelling, TaskPart, Tasks
from ordinal_jax.export.graph import Graph

_SPACE = r"[\s\pZ]"
_BOUND = r"(?:(?:[<>]=?|[≤≥]) *)?"
_NUMBER = r"[+-]?(?:[0-9]{1,99}(?:\.[0-9]{0,99})?|\.[0-9]{1,99})(?:[eE][+-]?[0-9]{1,2})?"
_ACROSS = np.array([1])


class Front(NamedTuple):
    """The names of `take`'s arrays, and of the flags on the rows that `predict` refuses or warns of."""

    inputs: dict[str, str]
    refused: str
    doubtful: str


def front_end(graph: Graph, form: Form) -> Front:
    reader = _Reader(graph, form)
    inputs = {"task": reader.tasks(form.tasks)}
    if form.features:
        inputs["columns"] = graph.op("Concat", *map(reader.feature, form.features), axis=1)
    if form.features and form.alone:
        filled = graph.op("Not", graph.op("IsNaN", inputs["columns"]))
        reader.doubtful.append(graph.op("Not", reader.any_across(filled)))
    if form.cluster:
        inputs["cluster"] = reader.flat(reader.looked_up(form.cluster[0], form.cluster[1].astype(np.int32)))
    refused, doubtful = (
        reader.flat(reader.any_across(graph.op("Concat", reader.never, *flags, axis=1)))
        for flags in (reader.refused, reader.doubtful)
    )
    return Front(inputs, refused, doubtful)


class _Reader:
    """Every value is `(batch, 1)`. Numbers stay float64 until they are cut and their offset is taken off."""

    def __init__(self, graph: Graph, form: Form) -> None:
        self.graph, self.op = graph, graph.op
        self.meanings: dict[str, str] = {}
        self.numbers: dict[str, str] = {}
        self.refused: list[str] = []
        self.doubtful: list[str] = []
        for field in form.fields.values():
            self.read(field)
        self.never = self.op("Less", next(iter(self.meanings.values())), np.int64(0))

    def read(self, field: Field) -> None:
        op, cells = self.op, self.graph.input(field.input, str if field.text else np.float64)
        cells, spellings = op("Unsqueeze", cells, _ACROSS), field.spellings
        if field.text:
            fits = [op("RegexFullMatch", cells, pattern=_pattern(one, field.censored)) for one in spellings]
        else:
            fits = [
                op("Equal", cells, np.float64(one.number)) if one.cell else op("IsNaN", cells)
                for one in spellings
            ]
        fitting = self.first(op("Concat", *fits, axis=1))
        other = len(field.meanings)
        self.meanings[field.name] = op(
            "Gather", np.array([*(one.meaning for one in spellings), other]), fitting
        )
        if field.numeric:
            own = self.parsed(cells, field.censored) if field.text else cells
            plain = op("Equal", fitting, np.int64(len(spellings)))
            numbers = self.numbers[field.name] = op(
                "Where", plain, own, self.looked_up(field.name, field.numbers())
            )
            self.refused.append(op("Greater", op("Abs", numbers), np.float64(MAX_MAGNITUDE)))

    def parsed(self, cells: str, censored: bool) -> str:
        """Text that is no number is infinite. A runtime would stop at it, or read 1,5 as 1."""
        op = self.op
        readable = op("RegexFullMatch", cells, pattern=f" *{_BOUND * censored}{_NUMBER} *")
        digits = self.flat(op("Where", readable, cells, np.array("0")))
        for sign in [*"<>=≤≥" * censored, ""]:  # ONNX cannot strip text, but it can split it.
            pieces, count = self.graph.ops(2, "StringSplit", digits, delimiter=sign)
            last = op("Unsqueeze", op("Sub", count, np.int64(1)), _ACROSS)
            digits = self.flat(op("GatherElements", pieces, last, axis=1))
        numbers = op("Unsqueeze", self.graph.cast(digits, np.float64), _ACROSS)
        return op("Where", readable, numbers, np.float64(np.inf))

    def feature(self, feature: Feature) -> str:
        op = self.op
        self.doubtful.append(self.looked_up(feature.field, feature.doubtful))
        if feature.codes is not None:
            return self.looked_up(feature.field, feature.codes)
        numbers = self.numbers[feature.field]
        if feature.plausible:
            bottom, top, tiny = map(np.float64, feature.plausible)
            small = op("And", op("Greater", numbers, np.float64(0)), op("Less", numbers, tiny))
            self.doubtful += [op("Less", numbers, bottom), op("Greater", numbers, top), small]
        return self.graph.cast(op("Sub", numbers, np.float64(feature.offset)), np.float32)

    def tasks(self, tasks: Tasks) -> str:
        op = self.op
        if not tasks.parts:
            return self.flat(self.graph.cast(self.never, np.int32))
        codes = list(map(self.task_part, tasks.parts))
        absent = self.either(op("Equal", own, np.int64(ABSENT)) for own in codes)
        fits = (op("Equal", own, known) for own, known in zip(codes, tasks.combinations.T, strict=True))
        fitting = self.first(functools.reduce(functools.partial(op, "And"), fits))
        unknown = op("And", op("Equal", fitting, np.int64(len(tasks.tasks))), op("Not", absent))
        own = op("Gather", np.array([*tasks.tasks, tasks.unknown or 0], np.int32), fitting)
        found = op("Where", absent, np.int32(tasks.absent), own)
        self.refused += [unknown] * (tasks.unknown is None)
        self.doubtful += [absent, unknown, *(op("Equal", found, np.int32(task)) for task in tasks.untrained)]
        return self.flat(found)

    def task_part(self, part: TaskPart) -> str:
        if not part.edges:
            return self.looked_up(part.field, part.codes)
        op, numbers = self.op, self.numbers[part.field]
        bins = self.first(op("Less", numbers, np.array(part.edges, np.float64)))
        return op("Where", op("Equal", self.meanings[part.field], np.int64(GAP)), np.int64(ABSENT), bins)

    def looked_up(self, field: str, table: np.ndarray) -> str:
        return self.op("Gather", table, self.meanings[field])

    def first(self, flags: str) -> str:
        """The place of each row's first true flag, or else their number."""
        padded = self.op("Pad", self.graph.cast(flags, np.int32), np.array([0, 0, 0, 1]), np.int32(1))
        return self.op("ArgMax", padded, axis=1)

    def any_across(self, flags: str) -> str:
        most = self.op("ReduceMax", self.graph.cast(flags, np.int32), _ACROSS)
        return self.graph.cast(most, bool)

    def either(self, flags: Iterable[Any]) -> str:
        return functools.reduce(functools.partial(self.op, "Or"), flags)

    def flat(self, value: str) -> str:
        return self.op("Squeeze", value, _ACROSS)


def _pattern(spelling: Spelling, censored: bool) -> str:
    """In RE2's syntax. Rules see a cell with its bound, and levels see it without."""
    cell, fits, number = spelling.cell, spelling.fits, spelling.number
    if fits == "exactly":
        own = _escaped(cell)
    elif number is None:
        forms = {cell, fold_text(cell), *(unicodedata.normalize(form, cell) for form in ("NFC", "NFD"))}  # type: ignore[arg-type]
        words = (f"{_SPACE}+".join(map(_escaped, form.split())) for form in sorted(forms))
        own = "|".join(words).replace("ss", "(?:ss|ß)").replace(r"\-", "[-−]")
    else:
        own = _numerals(cell, number, any_zeros=fits == "by value")
    bound = _BOUND * (censored and fits == "by name")
    return f"{'(?i)' * (fits != 'exactly')}{_SPACE}*{bound}(?:{own}){_SPACE}*"


def _numerals(cell: str, number: float, any_zeros: bool) -> str:
    """The ways in which programs write a code. As a level, the diagnosis 250.10 is not 250.1, nor 042 42."""
    shortest = Decimal(repr(abs(number))).normalize()
    plain, (mantissa, _, power) = f"{shortest:f}", f"{shortest:e}".partition("e")

    def padded(digits: str) -> str:
        return digits.replace(".", "[.,]") + "0*" if "." in digits else digits + r"(?:\.0*|,0{0,2})?"

    sign = "[-−]" if number < 0 else r"\+?"
    scientific = f"{sign}{padded(mantissa)}e[{power[0]}]0?{power[1:]}"
    if any_zeros:
        return f"{sign}0*{padded(plain.removeprefix('0') if '.' in plain else plain)}|{scientific}"
    own = _escaped(cell).replace(r"\.", "[.,]").replace(r"\-", "[-−]") + "(?:[.,]00?)?" * ("." not in cell)
    return own + f"|{scientific}" * (cell.removeprefix("-") == plain)


def _escaped(text: str) -> str:
    return re.sub(r"[!-/:-@\[-`{-~]", lambda found: "\\" + found[0], text)
