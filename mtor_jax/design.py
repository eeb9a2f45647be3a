"""The features of a formula. Each is a few steps of arithmetic on the raw columns, in NumPy or in JAX."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordinal_jax.data.columns.disclosure import FINE_DIGITS, as_patients, inner_range, rounded
from ordinal_jax.data.columns.formula import (
    COMPARISONS,
    FUNCTIONS,
    OPERATORS,
    Factor,
    Formula,
    Step,
    parse_formula,
)
from ordinal_jax.data.columns.preprocessing import ABSENCE, MISSING_LEVEL, VALUE
from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.errors import InputError
from ordinal_jax.method import Fitted

Program = tuple[Step, ...]

_MAX_FEATURES = 2000
_LEAST_INDICATOR_SCALE = 0.25
_OUTER_KNOT = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}  # Harrell's quantiles


class Design(NamedTuple):
    """`described` is as `describe_features` gives it, where the `column` is the term.

    For each feature, `structure` has its term's `factors`, its `bends`, which are the splines of which it
    holds a cubic part, and its `sources`, which are columns.
    """

    programs: tuple[Program, ...]
    arrays: dict[str, np.ndarray]
    described: pd.DataFrame
    structure: pd.DataFrame
    knots: Mapping[str, tuple[float, ...]]


class _Piece(NamedTuple):
    """One feature of a factor."""

    name: str
    program: Program
    level: str = ""
    reference: str = ""
    bends: tuple[str, ...] = ()


def formula_of(source: TableSource) -> Formula:
    names = [column.name for column in source.columns]
    return parse_formula("~" + str(source.formula).partition("~")[2], [*names, source.cluster or ""])


def evaluate(xp: ModuleType, programs: Sequence[Program], columns: Any) -> Any:
    """`(rows, features)` in the columns' own units, with `xp` as `numpy` or `jax.numpy`.

    Programs that differ only in their levels run as one, so that a column of many levels compiles quickly.
    """
    alike: dict[tuple[Any, ...], list[int]] = {}
    for place, program in enumerate(programs):
        key = ((step.operation, step.values[:: 2 if step.operation == "level" else 1]) for step in program)
        alike.setdefault(tuple(key), []).append(place)
    with np.errstate(all="ignore"):
        parts = [_run(xp, [programs[place] for place in places], columns) for places in alike.values()]
    order = np.argsort(np.concatenate(list(alike.values())))
    features = xp.concatenate(parts, axis=1)
    return features if (np.diff(order) == 1).all() else xp.take(features, order, axis=1, mode="clip")


def standardise(xp: ModuleType, arrays: Mapping[str, Any], features: Any) -> Any:
    """A feature that is not defined for a new row, such as the logarithm of 0, takes its mean."""
    scaled = ((features - arrays["centre"]) / arrays["scale"]).astype(xp.float32)
    return xp.where(xp.isfinite(scaled), scaled, 0)


def _run(xp: ModuleType, programs: Sequence[Program], columns: Any) -> Any:
    stack: list[Any] = []
    for number, step in enumerate(programs[0]):
        match step.operation, step.values:
            case "number", (value,):
                stack.append(xp.asarray(value))
            case "column", (place, fill, offset):
                cells = columns[:, int(place), None].astype(float if xp is np else xp.float32)
                stack.append(xp.where(xp.isnan(cells), fill, cells) + offset)
            case "level", (place, _, reference):
                cells, codes = columns[:, int(place), None], [own[number].values[1] for own in programs]
                stack.append(1.0 * (xp.where(cells >= 0, cells, reference) == np.array(codes, np.float32)))
            case "absent", (place,):
                stack.append(1.0 * xp.isnan(columns[:, int(place), None]))
            case "bend", (knot, first, before, last) if stack:
                stack.append(_bend(xp, stack.pop(), knot, first, before, last))
            case name, () if name in FUNCTIONS and stack:
                stack.append(getattr(xp, name)(stack.pop()))
            case "multiply", ():  # a level that a row lacks adds nothing, even beside the logarithm of 0
                left, right = stack[-2:]
                stack[-2:] = [xp.where((left == 0) | (right == 0), 0.0, left * right)]
            case name, () if name in OPERATORS.values():
                stack[-2:] = [getattr(xp, name)(*stack[-2:])]
            case name, () if name in COMPARISONS.values():  # a cell of 5.7 is a float32, and must equal 5.7
                stack[-2:] = [1.0 * getattr(xp, name)(*(side.astype(xp.float32) for side in stack[-2:]))]
            case _:
                raise InputError(f"The model's formula has the unknown step {step.operation[:40]!r}.")
    if len(stack) != 1:
        raise InputError("The steps of the model's formula do not give one feature, so it is damaged.")
    return stack.pop() + xp.zeros((columns.shape[0], len(programs)))


def _bend(xp: ModuleType, x: Any, knot: float, first: float, before: float, last: float) -> Any:
    """A cubic term of Harrell's restricted spline, scaled as in rms. It is straight beyond the last knot."""
    own, near = (xp.maximum(xp.minimum(x, last) - place, 0) ** 3 for place in (knot, before))
    beyond = 3 * (last - knot) * (before - knot) * xp.maximum(x - last, 0)
    return (own - near * (last - knot) / (last - before) + beyond) / (last - first) ** 2


def fit_design(dataset: Dataset, rows: np.ndarray, preprocessing: Fitted) -> Design:
    """`preprocessing` is that of `rows`. It gives the levels, and what fills gaps."""
    builder = _Builder(dataset, rows, preprocessing)
    records, programs = [], []
    for term, factors, pieces in itertools.chain(builder.of_terms(), builder.of_gaps()):
        name, alone = ":".join(piece.name for piece in pieces), len(pieces) == 1
        programs.append(
            sum((piece.program for piece in pieces), ()) + (Step("multiply"),) * (len(pieces) - 1)
        )
        level = (pieces[0].level if alone else "") or name * (name != term)
        bends = sum((piece.bends for piece in pieces), ())
        places = {int(step.values[0]) for step in programs[-1] if step.operation in ("column", "level")}
        sources = {builder.source.columns[place].name for place in places}
        records.append((name, term, level, pieces[0].reference * alone, factors, bends, sources))
        if len(records) > _MAX_FEATURES:
            raise InputError(
                f"`formula` is past the limit of {_MAX_FEATURES:,} features. Cross fewer levels."
            )
    described = pd.DataFrame(
        [one[:4] for one in records], columns=["feature", "column", "level", "reference"]
    )
    structure = pd.DataFrame([one[4:] for one in records], columns=["factors", "bends", "sources"])
    centres, scales = np.empty((2, len(programs)))
    everyone = np.asfortranarray(dataset.take(np.arange(len(dataset)))["columns"])
    for place, program in enumerate(programs):
        values = _defined(evaluate(np, [program], everyone)[:, 0], described["column"][place])[rows]
        least = _LEAST_INDICATOR_SCALE * np.isin(values, (0, 1)).all()
        centres[place], scales[place] = values.mean(), max(values.std(), least) if np.ptp(values) else 1
    arrays = {"centre": centres.astype(np.float32), "scale": scales.astype(np.float32)}
    own = {name: array.astype(float) for name, array in arrays.items()}
    return Design(tuple(programs), arrays, described.assign(**own, fill=np.nan), structure, builder.knots)


def _defined(values: np.ndarray, name: str) -> np.ndarray:
    if count := np.count_nonzero(~(np.abs(values) < 1e30)):
        raise InputError(
            f"In `formula`, {name} is infinite or not defined for {count:,} rows. A logarithm needs numbers "
            "above 0, so for a column with zeros write log(x + 1)."
        )
    return values


class _Builder:
    def __init__(self, dataset: Dataset, rows: np.ndarray, preprocessing: Fitted) -> None:
        self.source, self.arrays = dataset.source_as(TableSource), preprocessing.arrays
        self.formula, self.described = formula_of(self.source), preprocessing.spec.features
        self.columns, self.patients = (
            dataset.take(rows)["columns"],
            as_patients(dataset.groups[rows], self.source),
        )
        self.places = {column.name: place for place, column in enumerate(self.source.columns)}
        self.knots: dict[str, tuple[float, ...]] = {}

    def of_terms(self) -> Iterator[tuple[str, frozenset[str], tuple[_Piece, ...]]]:
        """As in R, a category loses its reference level if the term without it is in the model already.

        A spline holds its own straight line, so that `arm:age` may stand beside `rcs(age, 4)`.
        """
        earlier, pieces = [frozenset[str]()], functools.cache(self.pieces)
        for term in self.formula.terms:
            names = frozenset(factor.name for factor in term)
            whole = (not any(names - {factor.name} <= other for other in earlier) for factor in term)
            for product in itertools.product(*map(pieces, term, whole)):
                yield ":".join(factor.name for factor in term), names, product
            earlier += [names, frozenset(factor.inner or factor.name for factor in term)]

    def of_gaps(self) -> Iterator[tuple[str, frozenset[str], tuple[_Piece, ...]]]:
        for one, kind, place in zip(self.described, self.arrays["kind"], self.arrays["place"], strict=True):
            if kind == ABSENCE:
                piece = _Piece(one.feature, (Step("absent", (int(place),)),), MISSING_LEVEL, one.reference)
                yield one.column, frozenset(), (piece,)

    def pieces(self, factor: Factor, whole: bool) -> list[_Piece]:
        if factor.column and (levels := self.source.columns[self.places[factor.column]].levels):
            place, own = self.places[factor.column], [d for d in self.described if d.column == factor.column]
            codes = np.unique(self.columns[:, place][self.columns[:, place] >= 0]).astype(int).tolist()
            if not codes:
                return []
            base = levels.index(own[0].reference) if own else codes[0]
            return [
                _Piece(f"{factor.name}={name}", (Step("level", (place, code, base)),), name, levels[base])
                for code in codes
                if (name := levels[code]) and (whole or code != base)
            ]
        program = tuple(
            self.number(step, factor) if step.operation == "column" else step for step in factor.steps
        )
        if not factor.knots:
            return [_Piece(factor.name, program)]
        knots = self.knots[factor.name] = self.place_knots(factor, program)
        bends = [Step("bend", (knot, knots[0], *knots[-2:])) for knot in knots[:-2]]
        return [_Piece(factor.inner, program)] + [
            _Piece(factor.inner + "'" * order, (*program, bend), bends=(factor.name,))
            for order, bend in enumerate(bends, start=1)
        ]

    def number(self, step: Step, factor: Factor) -> Step:
        place = self.places[self.formula.columns[int(step.values[0])]]
        if (column := self.source.columns[place]).levels is not None:
            raise InputError(
                f"In `formula`, {factor.name} needs numbers, and {column.name!r} has categories."
            )
        fills = self.arrays["constant"][(self.arrays["place"] == place) & (self.arrays["kind"] == VALUE)]
        if not len(fills):  # it is constant, or too few patients have it
            return Step("number", (1.0,))
        return Step("column", (place, float(fills[0]), column.offset))

    def place_knots(self, factor: Factor, program: Program) -> tuple[float, ...]:
        """Harrell's quantiles, rounded, and no further out than the fifth patient."""
        if isinstance(factor.knots, tuple):
            return factor.knots
        places = [int(step.values[0]) for step in program if step.operation == "column"]
        known = ~np.isnan(self.columns[:, places]).any(1)
        values = _defined(evaluate(np, [program], self.columns[known])[:, 0], factor.name)
        inner, outer = inner_range(values, self.patients[known]), _OUTER_KNOT[factor.knots]
        if inner and inner[0] < inner[1]:
            knots = np.quantile(values, np.linspace(outer, 1 - outer, factor.knots)).clip(*inner)
            if len(values) < 100:
                knots[[0, -1]] = inner
            if len(knots := np.unique(rounded(knots, values.std(), FINE_DIGITS))) >= 3:
                return tuple(knots.tolist())
        raise InputError(
            f"In `formula`, {factor.name} has too few different values or patients for three knots. Leave "
            f"the spline out, or write the knots, as in rcs({factor.inner}, [1, 2, 4])."
        )
