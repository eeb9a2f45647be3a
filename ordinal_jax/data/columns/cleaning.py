"""Takes rare levels and extremes out of a model whose training rows are no longer at hand."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ordinal_jax.data.classes import fold_text
from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS, rounded
from ordinal_jax.data.columns.preprocessing import LEVEL, VALUE, Description
from ordinal_jax.data.columns.rules import without_rare_words
from ordinal_jax.data.columns.source import Column, Seen, TableSource
from ordinal_jax.data.columns.tasks import with_tasks
from ordinal_jax.errors import InputError

_RARE = "(rare {})"
_BEYOND_TWO_DEVIATIONS = 0.025
_SMALL_TABLE = 51  # Up to so many rows, the first percentile is the least value.


class Cleaned(NamedTuple):
    source: TableSource
    task_names: tuple[str, ...]
    fit: Any
    arrays: dict[str, Any]


def cleaned(
    source: TableSource, task_names: tuple[str, ...], fit: Any, arrays: dict[str, Any], visits: float = 1.0
) -> Cleaned:
    """`fit` and `arrays` are the method's records and arrays, of one model or several.

    The counts come from the preprocessing, with `visits` rows for each patient. A rare level or task loses
    its name, so a new row that has it counts as the commonest. Ranges become two deviations about the mean.
    """
    encodings, least = list(_encodings(arrays)), LEAST_PATIENTS * visits
    columns, names, seen = [], {}, dict[str, Seen]()
    for place, column in enumerate(source.columns):
        before = source.seen.get(column.name)
        if column.levels is None:
            after = before and _with_usual_range(before, column, place, encodings)
        else:
            counts = np.round(_shares(column, before, place, encodings) * sum(source.task_rows))
            new = {old: _RARE.format(code) for code, old in enumerate(column.levels) if counts[code] < least}
            names[column.name], levels = new, tuple(new.get(old, old) for old in column.levels)
            column = replace(column, levels=levels, other=int(counts.argmax()) if new else None)
            after = before and replace(before, levels=tuple(new.get(old, old) for old in before.levels or ()))
        columns.append(column)
        seen |= {column.name: after} if after else {}
    arrays = with_rounded_ends(arrays, source)
    source = replace(source, columns=tuple(columns), seen=seen)
    sizes = [*source.task_rows, *[0] * len(task_names)][: len(task_names)]
    if any(column.levels for column in source.task) and min(sizes) < least:
        task_names = tuple(_RARE.format(t) if sizes[t] < least else name for t, name in enumerate(task_names))
        source = with_tasks(source, task_names, int(np.argmax(sizes)))
    return Cleaned(without_rare_words(source), task_names, _renamed(fit, names), arrays)


def without_rare_names(source: TableSource, task_names: Sequence[str]) -> tuple[TableSource, tuple[str, ...]]:
    """The levels and tasks that were kept though they are rare are named "", which no cell is."""

    def blanked(names: Sequence[str], rare: tuple[int, ...] | None) -> tuple[str, ...]:
        return tuple("" if code in (rare or ()) else name for code, name in enumerate(names))

    names, after = blanked(task_names, source.rare_tasks), source
    if source.rare_tasks:
        if not names[int(np.argmax(source.task_rows))]:  # A row with no task is given the largest.
            raise InputError("This model's largest task has fewer than five patients. Train without `task`.")
        after = replace(with_tasks(source, names, 0), other_task=source.other_task)
    columns = tuple(
        replace(one, levels=one.levels and blanked(one.levels, one.rare)) for one in source.columns
    )
    rules = dict(source.rules)
    pairs: list[Any] = [
        *zip(source.columns, columns, strict=True),
        *zip(source.task, after.task, strict=True),
    ]
    for old, new in pairs:
        gone = set(map(fold_text, old.levels or ())) - set(map(fold_text, new.levels or ()))
        if gone and (recode := rules.get(old.name, {}).get("recode")):
            kept = {cell: word for cell, word in recode.items() if fold_text(word) not in gone}
            rules[old.name] = rules[old.name] | {"recode": kept}
    return replace(after, columns=columns, rules=rules), names


def _encodings(arrays: Any) -> Iterator[Mapping[str, np.ndarray]]:
    if isinstance(arrays, Mapping):
        if {"place", "kind", "constant"} <= arrays.keys():
            yield {name: np.asarray(values) for name, values in arrays.items()}
        for inner in arrays.values():
            yield from _encodings(inner)


def _shares(column: Column, seen: Seen | None, place: int, encodings: list[Mapping]) -> np.ndarray:
    """Each level's share of the training rows. The reference has no indicator, and so has what is left."""
    trained = np.isin(column.levels or (), (seen and seen.levels) or ())
    shares = np.zeros((len(encodings) + 1, len(trained)))
    for own, encoding in zip(shares, encodings, strict=False):
        chosen = (encoding["place"] == place) & (encoding["kind"] == LEVEL)
        own[encoding["constant"][chosen].astype(int)] = encoding["centre"][chosen]
        if len(rest := np.flatnonzero(trained & (own == 0))) == 1:
            own[rest] = 1 - encoding["centre"][encoding["place"] == place].sum()
    return shares.max(0)


def _with_usual_range(seen: Seen, column: Column, place: int, encodings: list[Mapping]) -> Seen:
    for encoding in encodings:
        for feature in np.flatnonzero((encoding["place"] == place) & (encoding["kind"] == VALUE)):
            centre, scale = (
                float(encoding["centre"][feature]) + column.offset,
                float(encoding["scale"][feature]),
            )
            low, high = rounded(centre + np.array([-2, 2]) * scale, 4 * scale).tolist()
            return Seen(range=(low, high), missing=seen.missing, beyond=_BEYOND_TWO_DEVIATIONS)
    return Seen(missing=seen.missing)


def with_rounded_ends(arrays: Any, source: TableSource) -> Any:
    """In a small table, the exact end of a spline is its column's extreme."""
    if not isinstance(arrays, Mapping) or sum(source.task_rows) > _SMALL_TABLE:
        return arrays
    arrays = {name: with_rounded_ends(inner, source) for name, inner in arrays.items()}
    if not {"splines", "preprocessing"} <= arrays.keys():
        return arrays
    splines, encoding = (
        {name: np.array(one) for name, one in arrays["splines"].items()},
        arrays["preprocessing"],
    )
    for feature in np.unique(splines["source"][np.isfinite(splines["start"])]):
        offset = source.columns[int(encoding["place"][feature])].offset
        centre, scale = float(encoding["centre"][feature]) + offset, float(encoding["scale"][feature])
        stretches = np.flatnonzero(splines["source"] == feature)
        for end, stretch, way in (("start", stretches[0], np.floor), ("end", stretches[-1], np.ceil)):
            own = centre + scale * float(splines[end][stretch])
            splines[end][stretch] = (rounded(own, scale, way=way) - centre) / scale
    return arrays | {"splines": splines}


def _renamed(record: Any, names: Mapping[str, Mapping[str, str]]) -> Any:
    if isinstance(record, Description):
        new = names.get(record.column, {})
        level, reference = (new.get(old, old) for old in (record.level, record.reference))
        feature = f"{record.column}={level}" if level else record.feature
        return replace(record, feature=feature, level=level, reference=reference)
    if dataclasses.is_dataclass(record) and not isinstance(record, type):
        fields = (field.name for field in dataclasses.fields(record))
        return replace(record, **{name: _renamed(getattr(record, name), names) for name in fields})
    return tuple(_renamed(one, names) for one in record) if type(record) is tuple else record
