"""Finds a user's images, with their labels, patients and split, in folders or in a manifest."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from morf_jax.datasets.images.assembly import Catalogue
from morf_jax.datasets.images.formats import FORMATS, Input, is_image
from morf_jax.datasets.listing import column_or, known_labels, listed_labels, listed_paths, passed_over
from morf_jax.datasets.options import ImagesOptions
from morf_jax.datasets.walk import files_below
from ordinal_jax.data.classes import encode_groups, encode_labels, encode_parts, fold_text
from ordinal_jax.data.dataset import UNLABELLED
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError

Found = tuple[Catalogue, Sequence[Input]]

_MANIFEST = "a manifest of images"


def any_image(path: Path) -> bool:
    return True


def _images_below(root: Path, is_sample: Callable[[Path], bool]) -> tuple[list[Path], list[tuple[str, str]]]:
    """The images' paths from `root`, and the other files."""
    images: list[Path] = []
    others: list[Path] = []
    for path in filter(is_sample, files_below(root)):
        (images if is_image(path) else others).append(path.relative_to(root))
    if not images:
        raise InputError(f"{root} holds no image ({FORMATS}). Check the path.")
    return images, [(path.as_posix(), f"it is not {FORMATS}") for path in others]


def class_folders(root: Path, classes: Sequence[str], is_sample: Callable[[Path], bool] = any_image) -> Found:
    """Reads `root/CLASS/...` or, if one of the folders is named train, `root/PART/CLASS/...`."""
    images, left_out = _images_below(root, is_sample)
    tops = {fold_text(path.parts[0]) for path in images} - set(map(fold_text, classes))
    depth = 1 if tops & {"train", "training"} else 0
    left_out += [
        (path.as_posix(), "it is in no class's folder") for path in images if len(path.parts) <= depth + 1
    ]
    images = [path for path in images if len(path.parts) > depth + 1]
    if not images:
        raise InputError(
            f"{root} has no folder for each class. Sort the images into those, or give a manifest."
        )
    where = f"The list of folders in {root}"
    labels, classes = encode_labels([path.parts[depth] for path in images], classes, where)
    parts = encode_parts([path.parts[0] for path in images], where) if depth else None
    ids = np.array([path.as_posix() for path in images])
    catalogue = Catalogue(
        name=str(root), ids=ids, groups=ids, labels=labels, classes=classes, parts=parts, left_out=left_out
    )
    return catalogue, [root / path for path in images]


def new_images(
    path: Path, classes: tuple[str, ...], labelled: bool, is_sample: Callable[[Path], bool] = any_image
) -> Found:
    """One image, or all below a folder. An image's label is the first folder above it that names a class."""
    root, (images, left_out) = (
        (path, _images_below(path, is_sample)) if path.is_dir() else (path.parent, ([Path(path.name)], []))
    )
    named = [known_labels(image.parts[:-1], classes) for image in images]
    labels = np.array([next(iter(found[found != UNLABELLED]), UNLABELLED) for found in named])
    if labelled and (labels == UNLABELLED).all():
        raise InputError(
            f"{path} has no folder named {' or '.join(classes)}. Make those, or give a manifest."
        )
    ids = np.array([image.as_posix() for image in images])
    catalogue = Catalogue(
        name=str(root), ids=ids, groups=ids, labels=labels, classes=classes, left_out=left_out
    )
    return catalogue, [root / image for image in images]


def manifest(table: Table, options: ImagesOptions) -> Found:
    """A manifest to train on."""
    label = table.require("label", _MANIFEST)
    classes = options.classes or table.orders.get(label, ())
    labels, classes = encode_labels(table.frame[label], classes, f"{table.path}, column {label!r},")
    group = table.require(options.group, "`group`") if options.group else "group"
    catalogue, paths = _listed(table, labels, classes, group)
    repeated = np.ones(len(paths), bool)
    repeated[np.unique([str(path.resolve()) for path in paths], return_index=True)[1]] = False
    if repeated.any():
        raise table.refusal(table.require("path", _MANIFEST), repeated, "is listed twice. Keep one row.")
    if options.split_column:
        column = table.require(options.split_column, "`split_column`")
        catalogue = replace(
            catalogue, parts=encode_parts(table.frame[column], f"{table.path}, column {column!r},")
        )
    elif unused := table.find("split"):
        note = f"The manifest's column {unused!r} is not used. To split by it, give `split_column={unused}`."
        catalogue = replace(catalogue, notes=(*catalogue.notes, note))
    return catalogue, paths


def new_manifest(table: Table, classes: tuple[str, ...], labelled: bool, group: str | None) -> Found:
    return _listed(table, listed_labels(table, classes, labelled), classes, group or "group")


def _listed(
    table: Table, labels: np.ndarray, classes: tuple[str, ...], group: str
) -> tuple[Catalogue, list[Path]]:
    names, paths = listed_paths(table, _MANIFEST)
    if (folders := np.array([not path.is_file() for path in paths])).any():
        raise table.refusal(table.require("path", _MANIFEST), folders, "is no file. List each image.")
    groups, notes = encode_groups(column_or(table, group, ""), np.array(names))
    catalogue = Catalogue(
        name=str(table.path),
        ids=np.array(names),
        groups=groups,
        labels=labels,
        classes=classes,
        table=table,
        notes=table.notes + notes,
        left_out=passed_over(table),
    )
    return catalogue, paths


def groups_by_pattern(catalogue: Catalogue, pattern: str, required: bool) -> Catalogue:
    """The pattern is sought in each file's name or, if it has a slash, in the whole id."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"`group_pattern={pattern}` is no regular expression: {error}.") from error
    patients = []
    for name in catalogue.ids.tolist():
        match = compiled.search(name if "/" in pattern else name.rpartition("/")[2])
        patient = match and match.group(min(compiled.groups, 1))
        if required and not patient:
            raise InputError(f"`group_pattern={pattern}` finds no patient in {name}. Correct either.")
        patients.append(patient or "")
    groups, notes = encode_groups(patients, catalogue.groups)
    return replace(catalogue, groups=groups, notes=catalogue.notes + notes)
