"""Finds which rows of a listing are graded together, and refuses a case whose rows contradict each other."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from morf_jax.inputs.cases import Listing
from morf_jax.inputs.folders import PART
from morf_jax.inputs.grades import known_labels
from ordinal_jax.data.classes import encode_groups, fold_text, quoted
from ordinal_jax.data.dataset import UNLABELLED
from ordinal_jax.errors import InputError

_FOLDER, _PATH, _GROUP = "folder", "path", "group"
_BY_FOLDER = "Give each case a folder of its own inside its grade's folder, or give a manifest."


def with_cases(listing: Listing, case: Sequence[str], labelled: bool, stored: bool = False) -> Listing:
    """The listing with its `case_names`. A grade or a patient on one of a case's rows counts for them all.

    A `case` that is `stored` with a model names its columns only. Other input is then taken as it comes:
    folders by folder, and images in memory by their groups or else as one case.
    """
    if not case:
        return listing
    if listing.table is not None:
        names = keys = _in_manifest(listing, case)
    elif tuple(case) == (_PATH,):
        names = keys = listing.ids
    elif listing.root is None:
        names = keys = _in_memory(listing, case, labelled, stored)
    else:
        names, keys = _in_folders(listing, listing.root, case, labelled, stored)
    patients = {
        words: one_value(listing.name, names, own, f"patients in {words}")
        for words, own in listing.patients.items()
    }
    if listing.parts is not None:
        one_value(listing.name, keys, listing.parts, "parts of the split")
    return _with_case_grades(replace(listing, case_names=names, patients=patients), keys, labelled)


def one_value(where: str, cases: np.ndarray, values: np.ndarray, what: str) -> np.ndarray:
    """For each row, the one text that the rows of its case have, or "" if they have none."""
    given = pd.Series(values, dtype=object).where(values != "").groupby(cases, sort=False)
    if len(mixed := (counts := given.nunique())[counts > 1]):
        found = quoted(list(given.get_group(mixed.index[0]).dropna().unique()))
        more = f" So do {len(mixed) - 1:,} more." * (len(mixed) > 1)
        raise InputError(
            f"In {where}, the case {str(mixed.index[0])!r} has several {what}: {found}.{more} A case is "
            "graded as one, so correct that or, if these are different cases, give them different names."
        )
    return given.transform("first").fillna("").to_numpy(str)


def _with_case_grades(listing: Listing, keys: np.ndarray, labelled: bool) -> Listing:
    """For `predict`, a label is only shown, so a case whose labels differ has none."""
    names = np.array([*listing.classes, ""])

    def shared(grades: np.ndarray, what: str) -> np.ndarray:
        return known_labels(one_value(listing.name, keys, names[grades], what).tolist(), listing.classes)

    if not labelled:
        known = pd.Series(listing.labels).where(listing.labels != UNLABELLED).groupby(keys)
        agreed = known.transform("max").where(known.transform("nunique") == 1, UNLABELLED)
        return replace(listing, labels=agreed.to_numpy(int))
    if (readers := listing.readers) is None:
        return replace(listing, labels=shared(listing.labels, "labels"))
    each = zip(readers.grades.T, readers.names, strict=True)
    grades = np.column_stack([shared(grades, f"labels from {name!r}") for grades, name in each])
    readers = replace(readers, grades=grades)
    return replace(listing, readers=readers, labels=readers.middle_grades()[0])


def _in_manifest(listing: Listing, case: Sequence[str]) -> np.ndarray:
    """Several columns, such as the patient and the side, name a case together."""
    table = listing.table
    assert table is not None
    if tuple(case) == (_FOLDER,) and not table.find(_FOLDER):
        return _folders(listing.ids, table.path.parent)
    parts = []
    for column in [table.require(name, "`case`") for name in case]:
        names = encode_groups(table.text(column), np.full(len(listing.ids), ""))[0]
        if (names == "").any():
            raise table.refusal(column, names == "", "names no case. Fill it in, or remove the row.")
        parts.append(listing.ids if column == table.find(_PATH) else names)
    return np.array(list(map("/".join, zip(*parts, strict=True))))


def _in_memory(listing: Listing, case: Sequence[str], labelled: bool, stored: bool) -> np.ndarray:
    if (
        tuple(case) == (_FOLDER,)
        and not stored
        and all(isinstance(one.parts[0], Path) for one in listing.cases)
    ):
        return _folders(listing.ids, Path())
    if listing.groups is not None and (stored or tuple(case) == (_GROUP,)) and (listing.groups != "").all():
        return listing.groups
    if stored and not labelled and listing.groups is None:
        return np.full(len(listing.ids), "0")
    raise InputError(
        "Nothing says which of these images are one case. Give a manifest with the column that `case` names, "
        "or `(images, labels, groups)` with `case=group`, where each image's group names its case."
    )


def _in_folders(
    listing: Listing, root: Path, case: Sequence[str], labelled: bool, stored: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's folder, and that without its grade and its part: mild/p1 and severe/p1 are one case."""
    if not stored and tuple(case) != (_FOLDER,):
        raise InputError(
            f"`case={','.join(case)}` names a manifest's columns, and {listing.name} is a folder. To grade "
            "the images of each subfolder together, give `case=folder`."
        )
    names = _folders(listing.ids, root)
    if not labelled:
        folders = [PurePosixPath(name).name for name in np.unique(names)]
        if stored and len(folders) > 1 and (known_labels(folders, listing.classes) != UNLABELLED).all():
            raise InputError(
                f"The folders in {listing.name} are named like grades, and the model grades cases. If each "
                "is one case, give `case=folder`; if each image is, give `case=path`."
            )
        return names, names
    keys = {}
    for name, label in dict(zip(names.tolist(), listing.labels.tolist(), strict=True)).items():
        parts = PurePosixPath(name).parts
        below = parts[1 + int(np.argmax(known_labels(parts, listing.classes) == label)) :]
        keys[name] = "/".join(part for part in below if not PART.fullmatch(fold_text(part))) or name
        if keys[name] == name and label != UNLABELLED:
            raise InputError(
                f"In {listing.name}, {listing.ids[names == name][0]} is in no case. {_BY_FOLDER}"
            )
    return names, np.array([keys[name] for name in names.tolist()])


def _folders(ids: np.ndarray, root: Path) -> np.ndarray:
    own = Path(os.path.abspath(root)).name  # noqa: PTH100 (a link keeps its own name)
    return np.array([name.rpartition("/")[0] or own for name in ids.tolist()])
