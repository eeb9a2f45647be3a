"""Turns the frozen dataclasses that a model stores into JSON, and back."""

import contextlib
import dataclasses
import typing
from collections.abc import Mapping
from types import UnionType
from typing import Any, TypeVar

import msgspec

Record = TypeVar("Record")


def to_json(value: Any) -> Any:
    """Dicts, lists and plain values. A field that is None by default is left out while it is None."""
    if dataclasses.is_dataclass(value):
        items = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {f.name: to_json(item) for f, item in items if item is not None or f.default is not None}
    if isinstance(value, Mapping):
        return {name: to_json(item) for name, item in value.items()}
    return list(map(to_json, value)) if isinstance(value, list | tuple) else value


def from_json(content: Any, kind: type[Record]) -> Record:
    """Raises a `ValueError` that names the field if `content` is no such record.

    Of a union of records, the first that fits is taken.
    """
    kinds: tuple[Any, ...] = typing.get_args(kind) if isinstance(kind, UnionType) else (kind,)
    for other in kinds[:-1]:
        with contextlib.suppress(msgspec.ValidationError):
            return msgspec.convert(content, other)
    return msgspec.convert(content, kinds[-1])
