"""Lists a user's images or volumes, whether in class folders, a manifest, a .npz file or memory."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morf_jax.inputs import folders, manifests, memory
from morf_jax.inputs.cases import Listing, Search
from morf_jax.inputs.grades import new_grades, require_manifest
from morf_jax.inputs.options import ListingOptions, NewLabelOptions
from morf_jax.inputs.sources import PictureSource, ScanSource
from ordinal_jax.data.classes import encode_groups
from ordinal_jax.data.joined.building import manifest_roles
from ordinal_jax.data.tables.frames import frame_table
from ordinal_jax.data.tables.reading import is_table, read_table
from ordinal_jax.errors import InputError


def training_listing(data: Any, options: ListingOptions, search: Search) -> Listing:
    """`data` is in memory, and stands in for the options' path."""
    if data is None and options.data is None:
        raise InputError(
            f"`dataset={search.noun}s` needs `data`: a folder with one folder for each class, or a manifest."
        )
    if options.group and options.group_pattern:
        raise InputError("`group` and `group_pattern` both say who the patient is. Drop one.")
    data = Path(str(options.data)).expanduser() if data is None else data
    require_manifest(data, options.label)
    listing = _to_train_on(data, options, search)
    return _by_pattern(listing, options.group_pattern, required=True)


def new_listing(
    data: Any, source: PictureSource | ScanSource, options: NewLabelOptions, search: Search, labelled: bool
) -> Listing:
    """Lists for a model what `training_listing` does, or one case."""
    require_manifest(data, options.label)
    in_file = isinstance(data, Path) and not memory.is_npz(data)
    if in_file and (data.is_dir() or (data.exists() and search.is_file(data))):
        listing = folders.new_cases(data, source.classes, labelled, search)
    elif isinstance(data, pd.DataFrame) or (in_file and data.exists() and is_table(data)):
        table = read_table(data, options) if in_file else frame_table(data, options)
        in_cases = bool(getattr(options, "case", ()) or getattr(source, "case", ()))
        grades = new_grades(table, options.label, source.label or (), source.classes, labelled, in_cases)
        listing = manifests.manifest_listing(table, search.listed(table, labelled), grades, source.group)
    elif in_file:
        raise InputError(
            f"{data} {'is of another format' if data.exists() else 'does not exist'}. The model takes one "
            f"{search.noun} ({search.formats}), a folder of them, a manifest or a .npz file."
        )
    else:
        given = memory.unpack(data, search, source.shape[-1])
        listing = memory.to_predict(given, source.classes, labelled, search)
    return _by_pattern(listing, source.group_pattern, required=False)


def _to_train_on(data: Any, options: ListingOptions, search: Search) -> Listing:
    if isinstance(data, pd.DataFrame):
        return manifests.manifest(frame_table(data, options), options, search)
    arrays = not isinstance(data, Path) or memory.is_npz(data)
    if not (arrays or data.is_dir()):
        if not (data.exists() and is_table(data)):
            raise InputError(f"{data} is no folder and no manifest, such as a .csv file. Check `data`.")
        return manifests.manifest(read_table(data, options), options, search)
    manifest_roles(None, options)
    if options.group or options.split_column:
        cause = (
            "this data has none. With arrays, give the patients as `(images, labels, groups)`"
            if arrays
            else f"{data} is a folder. Use `group_pattern`, and folders named train, val and test"
        )
        raise InputError(f"`group` and `split_column` name a manifest's columns, and {cause}.")
    if not arrays:
        return folders.class_folders(data, options.classes, search)
    given = memory.unpack(data, search)
    if given.groups is not None and options.group_pattern:
        raise InputError("The groups and `group_pattern` both say who the patient is. Drop one.")
    return memory.to_train_on(given, options.classes, search)


def _by_pattern(listing: Listing, pattern: str | None, required: bool) -> Listing:
    """The pattern is sought in each file's name or, if it has a slash, in its whole path as listed."""
    if not pattern:
        return listing
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"`group_pattern={pattern}` is no regular expression: {error}.") from error
    found = []
    for name in (listing.ids if listing.files is None else listing.files).tolist():
        match = compiled.search(name if "/" in pattern else name.rpartition("/")[2])
        patient = match and match.group(min(compiled.groups, 1))
        if required and not patient:
            raise InputError(f"`group_pattern={pattern}` finds no patient in {name}. Correct either.")
        found.append(patient or "")
    patients, notes = encode_groups(found, np.full(len(found), ""))
    by = {"the patient in each file's name": patients, **listing.patients}
    return replace(listing, patients=by, notes=listing.notes + notes)
