"""Derives absl flags from options classes, and options from the flags that were given."""

import collections
import dataclasses
import difflib
import textwrap
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from absl import flags

from launch import catalogue
from ordinal_jax.errors import InputError
from ordinal_jax.options import Options

Given = dict[str, Any]
"""The flags on a command line, by name: text, a bool, or a list of text for a repeated flag."""
Groups = Mapping[str, Iterable[type[Options]]]
"""A command's options classes, under the headings of its help."""
SomeOptions = TypeVar("SomeOptions", bound=Options)


def field_names(*classes: type[Options]) -> set[str]:
    return {field.name for cls in classes for field in dataclasses.fields(cls)}


def parse(argv: Sequence[str], groups: Groups) -> Given:
    values = flags.FlagValues()
    fields = {
        field.name: field
        for classes in groups.values()
        for cls in classes
        for field in dataclasses.fields(cls)
    }
    for name, field in fields.items():
        if _element_type(field) is bool:
            flags.DEFINE_bool(name, None, "", values)
        elif field.metadata["repeat"]:
            flags.DEFINE_multi_string(name, None, "", values)
        else:
            flags.DEFINE_string(name, None, "", values)
    try:
        _, *rest = values(["", *argv])
    except flags.UnrecognizedFlagError as error:
        close = ", ".join(f"--{name}" for name in difflib.get_close_matches(error.flagname, fields))
        raise InputError(
            f"There is no flag --{error.flagname}. " + (f"Did you mean {close}?" if close else "See --help.")
        ) from error
    except flags.Error as error:
        raise InputError(str(error)) from error
    if rest:
        raise InputError(f"{rest[0]!r} is not a flag. Write --name=value, and quote a value with spaces.")
    return {name: values[name].value for name in fields if values[name].present}


def build(cls: type[SomeOptions], given: Given, *presets: Mapping[str, Any]) -> SomeOptions:
    """The options of `cls`. A flag beats a preset, and a later preset an earlier one."""
    values = {}
    for field in dataclasses.fields(cls):
        for preset in presets:
            if field.name in preset:
                values[field.name] = preset[field.name]
        if field.name in given:
            values[field.name] = _convert(field, given[field.name])
    return cls(**values)


def refuse_unused(given: Iterable[str], used: set[str], user: str) -> None:
    if unused := [f"--{name}" for name in given if name not in used]:
        raise InputError(f"{', '.join(unused)} has no effect on {user}. Drop it.")


def _element_type(field: dataclasses.Field) -> Any:
    return next(iter(typing.get_args(field.type)), field.type)


def _convert(field: dataclasses.Field, raw: Any) -> Any:
    kind = _element_type(field)
    try:
        if typing.get_origin(field.type) is tuple:
            if isinstance(raw, str):
                raw = [raw] if field.metadata["repeat"] else flags.ListParser().parse(raw)
            return tuple(map(kind, raw))
        if raw == "" and isinstance(field.type, types.UnionType):
            return None
        return flags.BooleanParser().parse(raw) if kind is bool else kind(raw)
    except ValueError:
        wanted = {int: "whole numbers", float: "numbers", bool: "true or false"}.get(kind, "one line of text")
        raise InputError(f"--{field.name} takes {wanted}, not {raw!r}.") from None


def describe(groups: Groups) -> str:
    """The text of `--help`."""
    lines = []
    for heading, classes in groups.items():
        namesakes: dict[str, list[dataclasses.Field]] = {}
        for cls in classes:
            for field in dataclasses.fields(cls):
                namesakes.setdefault(field.name, []).append(field)
        lines += ["", f"{heading}:"] if namesakes else []
        for fields in namesakes.values():
            [(usual, _)] = collections.Counter(field.default for field in fields).most_common(1)
            field = next(field for field in fields if field.default == usual)
            text = field.metadata["help"]
            for value, names in _other_defaults(field, classes).items():
                text += f" Default for {', '.join(names)}: {_typed(value) or 'unset'}."
            default = f"  (default: {_typed(usual)})" if _typed(usual) else ""
            lines += [
                f"  {_spelling(field)}{default}",
                textwrap.fill(text, 100, initial_indent=" " * 6, subsequent_indent=" " * 6),
            ]
    return "\n".join(lines)


def _other_defaults(field: dataclasses.Field, classes: Iterable[type[Options]]) -> dict[Any, list[str]]:
    """The methods and datasets, of the family of `classes`, that give this flag another default."""
    others: dict[Any, list[str]] = {}
    for methods, datasets in catalogue.FAMILIES.values():
        entries = methods | datasets
        if any(entry.options in classes for entry in entries.values()):
            for name, entry in entries.items():
                own = {other.name: other.default for other in dataclasses.fields(entry.options)}
                value = (own | dict(entry.presets.get("default", {}))).get(field.name, field.default)
                if value != field.default:
                    others.setdefault(value, []).append(name)
    return others


def _spelling(field: dataclasses.Field) -> str:
    kind = _element_type(field)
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
