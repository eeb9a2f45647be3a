"""Reads a model's formula, such as `stage ~ arm * sex + rcs(age, 4) + (1 | centre)`.

formulaic expands the terms, and evaluates nothing. Each factor becomes steps of arithmetic from a fixed set,
and a model stores those steps, so neither a formula nor a stored model can run code.
"""

import ast
import difflib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ordinal_jax.errors import InputError
from ordinal_jax.notes import shortened

FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
COMPARISONS = {
    **{ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"},
    **{ast.Eq: "equal", ast.NotEq: "not_equal"},
}

_AS_CATEGORY = ("C", "factor")
_AS = re.compile(r"(?<![\w.])as\.(?=(factor|ordered)\()")
_QUOTED = re.compile(r"`([^`]*)`")
_RANDOM = re.compile(r"(?<=[~+])\s*\(\s*1\s*\|\s*(`[^`]+`|[\w.]+)\s*\)(?=\s*($|[-+]))")
_MAX_CHARACTERS = 5000
_MAX_CROSSED = 8


@dataclass(frozen=True)
class Step:
    """Takes its operands off a stack, and puts its result there. A "column" is one of the `Formula`'s."""

    operation: str
    values: tuple[float, ...] = ()


class Factor(NamedTuple):
    """`column` is its name if it is nothing but a column. A spline has a number of `knots`, or those."""

    name: str
    steps: tuple[Step, ...]
    column: str | None = None
    knots: int | tuple[float, ...] = 0
    inner: str = ""


class Formula(NamedTuple):
    """`terms` are products of factors, the simplest first. `columns` are those that they use."""

    label: str | None
    terms: tuple[tuple[Factor, ...], ...]
    columns: tuple[str, ...]
    categorical: tuple[str, ...]
    cluster: str | None


def left_side(text: str) -> str | None:
    """
    >>> left_side("ordered(stage) ~ age"), left_side("`pain score` ~ age"), left_side("~ age")
    ('stage', 'pain score', None)
    """
    left = re.sub(r"^(?:as\.)?(?:factor|ordered|C)\((.*)\)$", r"\1", text.partition("~")[0].strip())
    return left.strip(" `") or None


def parse_formula(text: str, names: Collection[str]) -> Formula:
    """`names` are the table's columns.

    >>> found = parse_formula("y ~ arm * log(dose) + (1 | site)", ["y", "arm", "dose", "site"])
    >>> [":".join(factor.name for factor in term) for term in found.terms], found.cluster
    (['arm', 'log(dose)', 'arm:log(dose)'], 'site')
    """
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"`formula` is past the limit of {_MAX_CHARACTERS:,} characters.")
    return _Reader(text, names).read()


class _Reader:
    def __init__(self, text: str, names: Collection[str]) -> None:
        self.text, self.names = re.sub(r"\s", " ", _AS.sub("", text)), names
        self.columns: list[str] = []
        self.categorical: list[str] = []
        self.quoted: dict[str, str] = {}

    def mistake(self, place: int | str, cause: str) -> InputError:
        if isinstance(place, str):
            found = re.search(rf"(?<![\w.]){re.escape(place)}(?![\w.])", self.text)
            place = found.start() if found else self.text.find("~") + 1
        return InputError(f"`formula` {cause}\n    {self.text}\n    {' ' * place}^")

    def read(self) -> Formula:
        if self.text.count("~") != 1:
            raise self.mistake(0, "needs one ~ between the label and the features, as in stage ~ age + sex.")
        left, clusters = left_side(self.text), list(_RANDOM.finditer(self.text))
        label = self.find(left) if left else None
        if len(clusters) > 1:
            raise self.mistake(clusters[1].start(1), "can have only one random intercept.")
        cluster = self.find(clusters[0][1].strip("`")) if clusters else None
        factors = ([self.factor(part) for part in term if part not in ("0", "1")] for term in self.expand())
        terms = tuple(tuple(term) for term in factors if term)
        if not terms:
            raise self.mistake(self.text.index("~"), "needs a column after the ~.")
        for name, role in ((label, "the label"), (cluster, "the cluster")):
            if name in self.columns:
                raise self.mistake(self.text.rfind(str(name)), f"has {role} {name!r} among its features too.")
        return Formula(label, terms, tuple(self.columns), tuple(self.categorical), cluster)

    def expand(self) -> list[list[str]]:
        """The factors of each term. What is taken out leaves blanks, so that the rest keeps its place."""
        import formulaic  # it takes a while, and most runs have no formula

        start = self.text.index("~") + 1
        fixed = " " * start + _RANDOM.sub(lambda found: "1".center(len(found[0])), self.text)[start:]
        bare = _QUOTED.sub(lambda found: "_" * len(found[0]), fixed)
        if "|" in bare:
            raise self.mistake(
                bare.index("|"), "can have a random intercept, as + (1 | centre), and no more."
            )
        if dot := re.search(r"(?<![\w.])\.(?![\w.])", bare):
            raise self.mistake(dot.start(), "needs each column's name. For all columns, give only `label`.")
        if any(part.replace("**", "").count("*") >= _MAX_CROSSED for part in bare.split("+")):
            raise self.mistake(bare.index("*"), f"can cross at most {_MAX_CROSSED} factors.")
        try:
            terms = formulaic.Formula(re.sub(r"(`[^`]*`)|\^", lambda found: found[1] or "**", fixed))
            return [[factor.expr for factor in term.factors] for term in terms]  # type: ignore[attr-defined]
        except (formulaic.errors.FormulaicError, SyntaxError, ValueError, RecursionError) as error:
            cause, _, shown = re.sub(r"\x1b\[[\d;]*m", "", str(error)).partition("\n\n")
            place = shown.index("⧛") if "⧛" in shown else start
            raise self.mistake(place, f"cannot be read: {cause.rstrip('.')}.") from None

    def find(self, name: str) -> str:
        alike = [other for other in self.names if other.casefold() == name.casefold()]
        if name in self.names or len(alike) == 1:
            return name if name in self.names else alike[0]
        folded = {other.casefold(): other for other in self.names}
        close = [folded[key] for key in difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.4)]
        hint = f" Did you mean {close[0]!r}?" if close else ""
        hint += " Put that name in backticks." * bool(close and not re.fullmatch(r"[\w.]+", close[0]))
        raise self.mistake(name, f"names {name!r}, which is no column.{hint}")

    def column(self, name: str) -> Factor:
        name = self.find(self.quoted.get(name, name))
        self.columns += [name] * (name not in self.columns)
        return Factor(name, (Step("column", (self.columns.index(name),)),), name)

    def factor(self, text: str) -> Factor:
        if text in self.names or "(" not in text:
            return self.column(text)
        self.quoted = {f"_quoted{place}": name for place, name in enumerate(_QUOTED.findall(text))}
        keys = iter(self.quoted)
        try:
            node = ast.parse(_QUOTED.sub(lambda _: next(keys), text), mode="eval").body
        except SyntaxError:
            return self.column(text)
        match node:
            case ast.Call(ast.Name(id=name), [ast.Name() | ast.Attribute() as own], []) if (
                name in _AS_CATEGORY
            ):
                found = self.column(ast.unparse(own))
                self.categorical.append(found.name)
                return found
            case ast.Call(ast.Name(id="rcs"), [inner, *rest], []) if len(rest) <= 1:
                name = re.sub(r"_quoted\d+", lambda key: self.quoted.get(key[0], key[0]), ast.unparse(inner))
                return Factor(text, tuple(self.steps(inner)), knots=self.knots(rest), inner=name)
        return Factor(text, tuple(self.steps(node)))

    def knots(self, given: list[ast.expr]) -> int | tuple[float, ...]:
        match given:
            case []:
                return 5
            case [ast.Constant(int(count))] if 3 <= count <= 7:
                return count
            case [ast.List(parts) | ast.Call(ast.Name(id="c"), parts, [])]:
                texts = [ast.unparse(part) for part in parts]
                if all(re.fullmatch(r"-?[\d.]+(e[-+]\d+)?", text) for text in texts) and len(set(texts)) >= 3:
                    return tuple(sorted(set(map(float, texts))))
        raise self.mistake(
            "rcs", "needs 3 to 7 knots, as in rcs(age, 4), or their places: rcs(age, [30, 50, 70])."
        )

    def steps(self, node: ast.expr) -> Iterator[Step]:
        match node:
            case ast.Constant(int(value) | float(value)) if abs(value) < 1e30:
                yield Step("number", (float(value),))
            case ast.Name() | ast.Attribute():
                yield from self.column(ast.unparse(node)).steps
            case ast.UnaryOp(ast.USub(), operand):
                yield from (*self.steps(operand), Step("number", (-1.0,)), Step("multiply"))
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                yield from (*self.steps(left), *self.steps(right), Step(OPERATORS[type(operator)]))
            case ast.Compare(left, [sign], [right]) if type(sign) in COMPARISONS:
                yield from (*self.steps(left), *self.steps(right), Step(COMPARISONS[type(sign)]))
            case ast.Call(ast.Name(id=name), [operand], []) if name in ("I", *FUNCTIONS):
                yield from (*self.steps(operand), *[Step(name)] * (name != "I"))
            case _:
                part = ast.unparse(node.func if isinstance(node, ast.Call) else node)
                raise self.mistake(
                    part,
                    f"cannot use {shortened(part, 40)} in this way. It has arithmetic and comparisons of "
                    f"numbers within I(), {', '.join(FUNCTIONS)} and, around a whole factor, rcs and C.",
                )
