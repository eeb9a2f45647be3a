"""A linear model as an equation in its columns' own units, and that equation as people read it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from ordinal_jax.data.columns.disclosure import OTHER, rounded
from ordinal_jax.data.columns.formula import Step
from ordinal_jax.data.columns.source import Column

_BY_TASK = ("coef", "slopes", "cuts", "thresholds", "by_cut", "intercepts")
_READING = ("column", "level", "absent")
_SIGNS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "/", "power": "^"}
_TESTS = {
    "less": "<",
    "less_equal": "≤",
    "greater": ">",
    "greater_equal": "≥",
    "equal": "=",
    "not_equal": "≠",
}


class Equation(NamedTuple):
    """`P(y > k) = F(slope · score + by_cut_k · terms + intercept - cut_k)`, where `score = coef · terms`.

    Attributes:
        terms: the steps of a formula, or a last "clip" between two values.
        means: what a term counts as where it is not defined.
        coef, slopes, cuts: `(tasks, terms)`, `(tasks,)` and `(tasks, cuts)`.
        link: the name of `F`.
        thresholds: `(tasks, cuts)`, if the method's own grade is the number of them below the score.
        freed, by_cut: the terms with a further coefficient at each cut, and those, `(tasks, cuts, freed)`.
        intercepts: `(tasks, clusters, 2)`, the mean and the spread of a normal distribution to average over.
        grid: `(2, any)`, the points and the weights of that average.
    """

    terms: tuple[tuple[Step, ...], ...]
    means: np.ndarray
    coef: np.ndarray
    slopes: np.ndarray
    cuts: np.ndarray
    link: str = "logit"
    thresholds: np.ndarray | None = None
    freed: np.ndarray = np.empty(0, int)
    by_cut: np.ndarray | None = None
    intercepts: np.ndarray | None = None
    grid: np.ndarray | None = None

    def without_unnamed(self, columns: Sequence[Column], task_names: Sequence[str]) -> "Equation":
        """Without the levels and tasks that are named "", which no input reaches."""

        def is_named(step: Step) -> bool:
            return step.operation != "level" or bool(
                (columns[int(step.values[0])].levels or ())[int(step.values[1])]
            )

        kept = np.array([all(map(is_named, term)) for term in self.terms])
        found = self._replace(
            terms=tuple(itertools.compress(self.terms, kept)),
            means=self.means[kept],
            coef=self.coef[:, kept],
            freed=(np.cumsum(kept) - 1)[self.freed[kept[self.freed]]],
            by_cut=None if self.by_cut is None else self.by_cut[..., kept[self.freed]],
        )
        named = np.array([bool(name) for name in task_names]) if len(self.coef) > 1 else np.ones(1, bool)
        by_task = {name: own for name in _BY_TASK if (own := getattr(found, name)) is not None}
        hidden: dict[str, Any] = {name: np.where(named, own.T, 0).T for name, own in by_task.items()}
        return found._replace(**hidden)

    def weighted(self, columns: Sequence[Column]) -> Iterator[tuple[str, str]]:
        """The columns in the terms that some task gives a weight, each with the step that reads it."""
        for place in np.union1d(np.flatnonzero(self.coef.any(0)), self.freed):
            for step in self.terms[place]:
                if step.operation in _READING:
                    yield columns[int(step.values[0])].name, step.operation

    def fills(self, columns: Sequence[Column]) -> dict[str, float | str]:
        """The number or the level that a gap in each column counts as."""
        found: dict[str, float | str] = {}
        for step in itertools.chain(*self.terms):
            if step.operation in ("column", "level"):
                column = columns[int(step.values[0])]
                levels, fill = column.levels, float(str(np.float32(step.values[1]))) + column.offset
                found[column.name] = (levels[int(step.values[2])] or OTHER) if levels else fill
        return found


def number(value: float, digits: int = 15) -> str:
    return f"{value + 0.0:.{digits}g}".replace("-", "−")


def signed(value: float, digits: int = 8) -> str:
    """As it follows another part of a sum.

    >>> signed(-1 / 3, 3), signed(2.0)
    ('− 0.333', '+ 2')
    """
    return f"{'−' if value < 0 else '+'} {number(abs(value), digits)}"


def written(steps: Sequence[Step], columns: Sequence[Column]) -> Markup:
    """A term in HTML, fit to follow a multiplication sign.

    >>> steps = Step("column", (0, 50, 0)), Step("log"), Step("absent", (0,)), Step("multiply")
    >>> print(written(steps, [Column("a<b")]))
    log(<var>a&lt;b</var>) × [<var>a&lt;b</var> is empty]
    """
    stack: list[tuple[str, bool]] = []  # each with whether it is a product, which may need brackets

    def operand() -> str:
        text, product = stack.pop()
        return Markup("({})").format(text) if product else text

    for step in steps:
        name, values = step.operation, step.values
        parts: tuple[object, ...]
        if name == "number":
            form, parts = "({})" if values[0] < 0 else "{}", (number(values[0]),)
        elif name in _READING:
            form, parts = _of_column(step, columns[int(values[0])])
        elif name == "clip":
            ends = rounded(values, values[1] - values[0], 5)  # The rest is the noise of float32.
            form, parts = "min(max({}, {}), {})", (stack.pop()[0], *map(number, ends))
        elif name == "bend":
            form, parts = _bend(*values), (operand(),)
        elif name == "multiply":
            form, parts = "{1} × {0}", (stack.pop()[0], stack.pop()[0])
        elif name in _SIGNS | _TESTS:
            form = "({2} {0} {1})" if name in _SIGNS else "[{2} {0} {1}]"
            parts = (_SIGNS | _TESTS)[name], operand(), operand()
        else:
            form, parts = "{1}({0})" if name != "log1p" else "log(1 + {0})", (stack.pop()[0], name)
        stack.append((Markup(form).format(*parts), name == "multiply"))
    return Markup(stack.pop()[0])


def _of_column(step: Step, column: Column) -> tuple[str, tuple[object, ...]]:
    if step.operation == "absent":
        return "[<var>{}</var> is empty]", (column.name,)
    if column.levels:
        return "[<var>{}</var> is <q>{}</q>]", (column.name, column.levels[int(step.values[1])])
    if shift := step.values[2] - column.offset:
        return "(<var>{}</var> {})", (column.name, signed(shift, 15))
    return "<var>{}</var>", (column.name,)


def _bend(knot: float, first: float, before: float, last: float) -> str:
    """A cubic term of a restricted spline as Harrell writes it, with {0} for its variable."""
    own, near, far = (f"max({{0}} {signed(-place, 15)}, 0)³" for place in (knot, before, last))
    shares = (number((end - knot) / (last - before), 12) for end in (last, before))
    return f"({own} − {next(shares)} × {near} + {next(shares)} × {far}) / {number((last - first) ** 2, 12)}"
