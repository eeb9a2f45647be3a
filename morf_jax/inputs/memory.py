"""Lists the cases that a Python caller gives in place of a path, and the arrays of a .npz file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from morf_jax.inputs.cases import Listing, Search
from morf_jax.inputs.grades import known_labels
from morf_jax.inputs.limits import MAX_NPZ_BYTES, absence, decoding, load_npz
from morf_jax.inputs.walk import as_on_disk
from ordinal_jax.data.classes import encode_groups, encode_labels
from ordinal_jax.data.tables.numbers import format_number
from ordinal_jax.errors import InputError

_FORMS = "Give `(images, labels)` or `(images, labels, groups)`, where the images are arrays or paths."
_NPZ_PARTS = {"train": "train", "val": "validation", "test": "test"}


class Given(NamedTuple):
    """Images or volumes with their ids and, as they came, their labels and groups."""

    name: str
    ids: np.ndarray
    items: list[Any]
    labels: Any = None
    groups: Any = None
    parts: np.ndarray | None = None


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and path.is_file()


def unpack(data: Any, search: Search, channels: int | None = None) -> Given:
    """`channels` is the model's, if there is one. An array's id is its row's number, from 0.

    For training the numbers have leading zeros. Folds are dealt in the order of the ids, and so come out as
    they do for the same images in files.
    """
    if isinstance(data, Path):
        return _npz_arrays(data, search, channels)
    batch, *columns = data if _has_labels(data) else (data,)
    items = _items(batch, search, channels)
    digits = 0 if channels else len(str(len(items) - 1))
    ids = [
        item.as_posix() if isinstance(item, Path) else str(row).zfill(digits)
        for row, item in enumerate(items)
    ]
    return Given("the data", np.array(ids), items, *columns)


def to_train_on(given: Given, classes: Sequence[str], search: Search) -> Listing:
    if given.labels is None:
        raise InputError(f"Training needs labels. {_FORMS}")
    if given.parts is not None and "train" not in given.parts:
        raise InputError(f"{given.name} has no train_images. Add the images to learn from.")
    paths = pd.Series([os.path.realpath(item) for item in given.items if isinstance(item, Path)])
    if paths.duplicated().any():
        raise InputError(f"{paths[paths.duplicated()].iloc[0]} is listed twice. Keep one.")
    return _listing(given, *_graded(given, classes or _own_order(given.labels)), search)


def to_predict(given: Given, classes: tuple[str, ...], labelled: bool, search: Search) -> Listing:
    if labelled and given.labels is None:
        raise InputError(f"This needs the {search.noun}s' labels. {_FORMS}")
    labels = _graded(given, classes)[0] if labelled else known_labels(_texts(given, "labels"), classes)
    return _listing(given._replace(parts=None), labels, classes, search)


def _has_labels(data: Any) -> bool:
    """A tuple may also be two or three images."""
    if not (isinstance(data, tuple) and len(data) in (2, 3)) or isinstance(data[0], str | os.PathLike):
        return False
    if any(isinstance(part, Image.Image) for part in data):
        return False
    first = getattr(data[0], "ndim", None)
    return first is None or first == 1 or first != getattr(data[1], "ndim", None)


def _items(batch: Any, search: Search, channels: int | None) -> list[Any]:
    """Paths, arrays, and the images of Pillow or nibabel."""
    if search.is_object(batch):
        batch = [batch]
    elif hasattr(batch, "__array__") and np.asarray(batch).dtype.kind not in "OUT":
        batch = search.split(np.asarray(batch), channels)
    if not isinstance(batch, Iterable) or isinstance(batch, Mapping | set | pd.DataFrame):
        raise InputError(f"The {search.noun}s are a {type(batch).__name__}. {_FORMS}")

    def checked(row: int, item: Any) -> Any:
        if isinstance(item, str | os.PathLike):
            return Path(item).expanduser()
        return item if search.is_object(item) else search.array(search.name(row), item, channels)

    if not (items := [checked(row, item) for row, item in enumerate(batch)]):
        raise InputError(f"There is no {search.noun} in the data.")
    on_disk = iter(as_on_disk(item for item in items if isinstance(item, Path)))
    return [next(on_disk) if isinstance(item, Path) else item for item in items]


def _npz_arrays(path: Path, search: Search, channels: int | None) -> Given:
    """Every part under MedMNIST's keys (Yang et al., 2023). An id is a part and a row there: `test/0`."""
    keys = [f"{part}_{what}" for part in _NPZ_PARTS for what in ("images", "labels")]
    with decoding(path, "a .npz file"):
        arrays = load_npz(path, keys, MAX_NPZ_BYTES)
    items, ids, labels, parts = [], [], [], []
    for part, name in _NPZ_PARTS.items():
        if not (batch := arrays.get(f"{part}_images", np.zeros(0))).size:
            continue
        found = _items(batch[..., None] if batch.ndim == 3 else batch, search, channels)
        grades = arrays.get(f"{part}_labels", np.full(len(found), ""))
        if grades.shape not in ((len(found),), (len(found), 1)):
            raise InputError(
                f"{path} has {len(found):,} {part}_images, and its {part}_labels have the shape "
                f"{grades.shape}. Give one grade for each image."
            )
        items += found
        ids += [f"{part}/{row}" for row in range(len(found))]
        labels += list(grades.ravel())
        parts += [name] * len(found)
    if not items:
        raise InputError(f"{path} has no images. Name its arrays as MedMNIST does: {', '.join(keys)}.")
    own_split = np.array(parts) if len(set(parts)) > 1 else None
    return Given(str(path), np.array(ids), items, labels, parts=own_split)


def _graded(given: Given, classes: Sequence[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    for row, path in enumerate(given.items):
        if isinstance(path, Path) and not os.path.lexists(path):
            raise InputError(f"Item {row} of {given.name}, {path}, {absence(path)}. Correct the path.")
    return encode_labels(_texts(given, "labels"), classes, f"The list of labels in {given.name}")


def _own_order(labels: Any) -> tuple[str, ...]:
    """The grades of an ordered categorical, lowest first. Other labels have none."""
    dtype = getattr(labels, "dtype", None)
    return (
        tuple(map(_text, dtype.categories))
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
        else ()
    )


def _listing(given: Given, labels: np.ndarray, classes: tuple[str, ...], search: Search) -> Listing:
    patients, notes = encode_groups(_texts(given, "groups"), np.full(len(labels), ""))
    return Listing(
        name=given.name,
        ids=given.ids,
        cases=search.cases(given.items),
        labels=labels,
        classes=classes,
        patients={} if given.groups is None else {"the groups that were given": patients},
        groups=None if given.groups is None else patients,
        parts=given.parts,
        notes=notes,
    )


def _texts(given: Given, what: str) -> list[str]:
    count = len(given.items)
    if (column := getattr(given, what)) is None:
        return [""] * count
    values = np.asarray(column if hasattr(column, "__array__") else np.array(column, object))
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"There are {count:,} images in {given.name}, and the {what} have the shape {values.shape}. "
            "Give one value for each image."
        )
    return [_text(value) for value in values.ravel()]


def _text(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    if isinstance(value, float | np.floating):
        return format_number(float(str(value)))
    return (value.decode() if isinstance(value, bytes) else str(value)).strip()
