"""Lists the cases below a folder. The names of folders give the grades, and perhaps the split."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from morf_jax.inputs.cases import LeftOut, Listing, Search
from morf_jax.inputs.formats import is_companion
from morf_jax.inputs.grades import known_labels
from morf_jax.inputs.limits import absence
from morf_jax.inputs.walk import files_below
from ordinal_jax.data.classes import encode_labels, encode_parts, fold_text, quoted
from ordinal_jax.data.dataset import UNLABELLED
from ordinal_jax.errors import InputError

MASK = "its name says that it is a mask; `keep_masks` keeps it"

PART = re.compile(r"train(ing)?|val(id(ation)?)?|calibration|test(ing)?")
_MASK_FILE = re.compile(r"(^|[-_. ])(masks?([-_. ]?\(?\d+\)?)?|seg|segmentation)(\.nii|\.seg)?(\.\w+)?$")
_MASK_FOLDER = re.compile(r"mask|(.*[-_ ])?masks|segs?|segmentations?|ground[-_ ]?truths?")


def class_folders(root: Path, classes: Sequence[str], search: Search) -> Listing:
    """Reads `root/CLASS/...`, `root/PART/CLASS/...` or `root/CLASS/PART/...`."""
    paths, left_out = _cases_below(root, classes, search)
    tops = {fold_text(top) for path in paths for top in path.parts[:1]} - set(map(fold_text, classes))
    depth = 1 if tops & {"train", "training"} else 0
    loose = [path for path in paths if len(path.parts) <= depth + 1]
    if series := next((root / path for path in loose if (root / path).is_dir()), None):
        raise InputError(
            f"{series} holds DICOM slices. Give each series a folder of its own inside its grade's folder, "
            f"or list the series in a manifest. {search.otherwise}"
        )
    left_out += [(path.as_posix(), "it is in no class's folder") for path in loose]
    if not (paths := [path for path in paths if len(path.parts) > depth + 1]):
        raise InputError(
            f"{root} has no folder for each class. Sort the {search.noun}s into those, or give a manifest."
        )
    where = f"The list of folders in {root}"
    labels, classes = encode_labels([path.parts[depth] for path in paths], classes, where)
    named = [path.parts[0] for path in paths] if depth else _inner_parts(root, paths)
    parts = encode_parts(named, where) if named else None
    return _listing(root, paths, search, labels=labels, classes=classes, parts=parts, left_out=left_out)


def new_cases(path: Path, classes: tuple[str, ...], labelled: bool, search: Search) -> Listing:
    """One case, or all below a folder. A case's label is the first folder above it that names a class."""
    root, (paths, left_out) = path, _cases_below(path, classes, search) if path.is_dir() else ([Path()], [])
    if paths == [Path()]:
        if labelled:
            raise InputError(
                f"{path} is one {search.noun} without a grade. Give class folders, or a manifest."
            )
        whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
        root, paths = whole.parent, [Path(whole.name)]
    named = [known_labels(one.parts[:-1], classes) for one in paths]
    labels = np.array([next(iter(found[found != UNLABELLED]), UNLABELLED) for found in named])
    if labelled:
        _require_class_folders(path, paths, named, classes)
    return _listing(root, paths, search, labels=labels, classes=classes, left_out=left_out)


def find_masks(ids: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """For each path, whether it is a mask. If all seem so, the masks are the data, and none counts."""
    paths = [PurePosixPath(fold_text(name)).parts for name in ids]
    shared, grades = len(os.path.commonprefix(paths)), set(map(fold_text, classes))  # noqa: RUF071
    masks = np.array(
        [
            any(map(_MASK_FILE.search, parts[-1:]))
            or any(_MASK_FOLDER.fullmatch(folder) for folder in set(parts[shared:-1]) - grades)
            for parts in paths
        ],
        bool,
    )
    return masks & ~masks.all()


def _listing(root: Path, paths: Sequence[Path], search: Search, **facts: Any) -> Listing:
    ids = np.array([path.as_posix() for path in paths])
    cases = search.cases([root / path for path in paths])
    return Listing(name=str(root), ids=ids, cases=cases, root=root, **facts)


def _cases_below(root: Path, classes: Sequence[str], search: Search) -> tuple[list[Path], LeftOut]:
    """The cases' paths from `root`, which is "." if that is a series itself, and the other files."""
    by_folder, left_out = defaultdict(list), []
    for path in files_below(root):
        if (search.ignored and search.ignored(path)) or is_companion(path):
            continue
        if search.is_file(path):
            by_folder[path.parent].append(path)
        else:
            cause = f"is not {search.formats}" if path.is_file() else absence(path)
            left_out.append((path.relative_to(root).as_posix(), f"it {cause}"))
    if not by_folder:
        raise InputError(
            f"{root} holds no {search.noun} ({search.formats}). Check the path. {search.otherwise}"
        )
    found = (path for folder, files in by_folder.items() for path in search.gather(folder, files))
    paths = sorted((path.relative_to(root) for path in found), key=Path.as_posix)
    if search.keep_masks:
        return paths, left_out
    masks = find_masks([path.as_posix() for path in paths], classes)
    left_out += [(paths[row].as_posix(), MASK) for row in np.flatnonzero(masks)]
    return [paths[row] for row in np.flatnonzero(~masks)], left_out


def _inner_parts(root: Path, paths: Sequence[Path]) -> list[str]:
    """Each case's folder below its class that names a part, or nothing if the folders make no split."""
    named = [next(filter(PART.fullmatch, map(fold_text, path.parts[1:-1])), "") for path in paths]
    if len(set(named)) == 1 or set(named) <= {"", "train", "training"}:
        return []
    if "" in named:
        marked = next(path for path, part in zip(paths, named, strict=True) if part)
        raise InputError(
            f"In {root}, {marked.parent.as_posix()} is part of a split, and "
            f"{paths[named.index('')].as_posix()} is in none. Put every file below train, val or test."
        )
    return named


def _require_class_folders(
    root: Path, paths: Sequence[Path], named: Sequence[np.ndarray], classes: Sequence[str]
) -> None:
    """Scores that lack a misspelt grade would look sound, so a folder that names no grade is refused."""
    known = [np.flatnonzero(found != UNLABELLED) for found in named]
    if not (depths := [int(places[0]) for places in known if len(places)]):
        raise InputError(
            f"{root} has no folder named {' or '.join(classes)}. Make those, or give a manifest."
        )
    depth = min(depths) + 1
    strays = {
        "/".join(path.parts[:depth])
        for path, places in zip(paths, known, strict=True)
        if not len(places) and len(path.parts) > depth
    }
    if strays:
        raise InputError(
            f"{root} has files in {quoted(sorted(strays))}, outside the classes {', '.join(classes)}. "
            "Correct the folder's name, or move it away."
        )
