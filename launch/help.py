"""The text of `--help`."""

import collections
import dataclasses
import textwrap
import typing
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from launch.flags import Groups
from ordinal_jax.options import Options, SplitOptions, UncertaintyOptions
from ordinal_jax.runs import catalogue, settings
from ordinal_jax.runs.arguments import element_type

_Namesakes = dict[str, list[dataclasses.Field]]


def describe(groups: Groups, first: Sequence[str] = (), method: str = "", dataset: str = "") -> str:
    """Lists the flags `first`, and then the others. A `method` or a `dataset` hides the flags of the rest."""
    chosen = _chosen(method, dataset)
    trains = settings.GROUPS.keys() <= groups.keys()  # no other command takes the methods' defaults
    entries = catalogue.METHODS | catalogue.DATASETS
    hidden = {entry.options for entry in entries.values()} - {entries[name].options for name in chosen}
    sections: dict[str, dict[str, str]] = {}
    for heading, classes in groups.items():
        shown = [cls for cls in classes if cls not in hidden or heading not in settings.GROUPS]
        namesakes: _Namesakes = {}
        for field in (field for cls in shown for field in dataclasses.fields(cls)):
            namesakes.setdefault(field.name, []).append(field)
        sections[heading] = {
            name: _entry(fields, shown, chosen if trains else ()) for name, fields in namesakes.items()
        }
    common = {}
    for name in first:
        if holders := [section for section in sections.values() if name in section]:
            common[name] = holders[-1][name]
            for section in holders:
                if section[name] == common[name]:
                    del section[name]
    sections = {"What most runs need": common, **sections}
    return "".join(f"\n{heading}:\n{''.join(flags.values())}" for heading, flags in sections.items() if flags)


def _chosen(method: str, dataset: str) -> set[str]:
    """The methods and datasets that go with these, either of which may be unknown."""
    names: set[str] = set()
    for methods, datasets in catalogue.FAMILIES.values():
        if method in methods or dataset in datasets:
            names |= {method} if method in methods else set(methods)
            names |= {dataset} if dataset in datasets else set(datasets)
    return names or {*catalogue.METHODS, *catalogue.DATASETS}


def _entry(fields: list[dataclasses.Field], classes: Iterable[type[Options]], chosen: Collection[str]) -> str:
    [(usual, _)] = collections.Counter(field.default for field in fields).most_common(1)
    field = next(field for field in fields if field.default == usual)
    text = field.metadata["help"]
    for value, names in _other_defaults(field, classes, chosen).items():
        text += f" Default for {', '.join(names)}: {_typed(value) or 'unset'}."
    default = f"  (default: {_typed(usual)})" if _typed(usual) else ""
    indented = textwrap.fill(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return f"  {_spelling(field)}{default}\n{indented}\n"


def _other_defaults(
    field: dataclasses.Field, classes: Iterable[type[Options]], chosen: Collection[str]
) -> dict[Any, list[str]]:
    """The `chosen` methods and datasets, of the family of `classes`, that give this flag another default.

    A flag that every run has belongs to all families.
    """
    others: dict[Any, list[str]] = {}
    shared = bool({SplitOptions, UncertaintyOptions} & set(classes))
    for methods, datasets in catalogue.FAMILIES.values():
        entries = {name: entry for name, entry in (methods | datasets).items() if name in chosen}
        if all(field.name in methods[name].firm for name in entries if name in methods):
            entries = {name: entry for name, entry in entries.items() if name in methods}
        if shared or any(entry.options in classes for entry in entries.values()):
            for name, entry in entries.items():
                own = {other.name: other.default for other in dataclasses.fields(entry.options)}
                value = (own | dict(entry.presets.get("default", {}))).get(field.name, field.default)
                if _typed(value) != _typed(field.default):
                    others.setdefault(value, []).append(name)
    return others


def _spelling(field: dataclasses.Field) -> str:
    kind = element_type(field)
    if kind is bool:
        return f"--[no]{field.name}"
    value = "|".join(map(str, field.metadata["choices"])) or {int: "N", float: "X"}.get(kind, "TEXT")
    listed = ",..." if typing.get_origin(field.type) is tuple and not field.metadata["repeat"] else ""
    return f"--{field.name}={value}{listed}"


def _typed(value: Any) -> str:
    """A value as a user would type it."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
