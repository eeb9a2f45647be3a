"""`dataset=images`: a user's own images, from class folders or a manifest."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from morf_jax.datasets.damage import decoding
from morf_jax.datasets.images import finding
from morf_jax.datasets.images.assembly import Catalogue, assemble, new_source
from morf_jax.datasets.images.duplicates import group_duplicates, thumbnail_recipe
from morf_jax.datasets.images.formats import FORMATS, is_image, read_picture
from morf_jax.datasets.images.pixels import PixelRules
from morf_jax.datasets.images.source import PictureSource
from morf_jax.datasets.images.stack import Stack, build_stack
from morf_jax.datasets.limits import MAX_FILE_BYTES, check_limit
from morf_jax.datasets.listing import with_classes
from morf_jax.datasets.options import BusiOptions, ImagesOptions
from ordinal_jax.cache import file_digests
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import Schema
from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.data.tables.reading import is_table, read_table
from ordinal_jax.errors import InputError

Source = PictureSource


def load(options: ImagesOptions) -> Dataset:
    catalogue, paths = _find(options)
    if options.group_pattern:
        catalogue = finding.groups_by_pattern(catalogue, options.group_pattern, required=True)
    dataset = load_files(replace(catalogue, notes=catalogue.notes + _warnings(catalogue)), paths, options)
    source = replace(
        dataset.source_as(PictureSource), group=options.group, group_pattern=options.group_pattern
    )
    return replace(dataset, source=source)


def _find(options: ImagesOptions) -> finding.Found:
    if options.data is None:
        raise InputError(
            "`dataset=images` needs `data`: a folder with one folder for each class, or a manifest."
        )
    if options.group and options.group_pattern:
        raise InputError("`group` and `group_pattern` both say who the patient is. Drop one.")
    path = Path(options.data).expanduser()
    if path.is_dir():
        if options.group or options.split_column:
            raise InputError(
                f"`group` and `split_column` name a manifest's columns, and {path} is a folder. "
                "Use `group_pattern`, and folders named train, val and test."
            )
        return finding.class_folders(path, options.classes)
    if not (path.exists() and is_table(path)):
        raise InputError(f"{path} is no folder and no manifest, such as a .csv file. Check `data`.")
    return finding.manifest(read_table(path, options), options)


def _warnings(catalogue: Catalogue) -> tuple[str, ...]:
    notes = []
    if alone := int((catalogue.groups == catalogue.ids).sum()):
        notes.append(
            f"{alone:,} images name no patient, so each counts as one. If a patient has several, the figures "
            "will flatter the model: give a manifest with a column named group, or `group_pattern`."
        )
    if masks := [name for name in catalogue.ids.tolist() if is_mask(Path(name))]:
        notes.append(f"{len(masks):,} files, such as {masks[0]}, seem to be masks, and are read as images.")
    return tuple(notes)


def is_mask(path: Path) -> bool:
    return re.search(r"_mask(_\d+)?$", path.stem, re.IGNORECASE) is not None


def load_files(catalogue: Catalogue, paths: Sequence[Path], options: ImagesOptions | BusiOptions) -> Dataset:
    """A dataset to train on, through the cache."""
    _check_sizes(paths)
    content, recipe = _content(paths), PixelRules.of(options)
    stack = _stack(paths, recipe, content)
    dataset = assemble(
        catalogue, stack, new_source(stack, options.channels, catalogue.classes), labelled=True
    )
    kept = np.flatnonzero(np.isin(catalogue.ids, dataset.ids)).tolist()
    if options.duplicate_similarity is not None:
        thumbnails = _stack(
            [paths[row] for row in kept], thumbnail_recipe(recipe), [content[row] for row in kept]
        )
        return group_duplicates(dataset, thumbnails, options.duplicate_similarity)
    if copies := len(kept) - len({stack.pictures[row].digest for row in kept}):
        note = f"{copies:,} images are exact copies. `duplicate_similarity=1` keeps each with its original."
        return replace(dataset, notes=(*dataset.notes, note))
    return dataset


def read(
    path: Path,
    schema: Schema[PictureSource],
    options: TableFileOptions,
    labelled: bool,
    is_sample: Callable[[Path], bool] = finding.any_image,
) -> Dataset:
    """Reads one image, a folder of them or a manifest. Nothing of them stays in the cache."""
    source, classes = schema.source, schema.source.classes
    if path.is_dir() or (path.exists() and is_image(path)):
        catalogue, paths = finding.new_images(path, classes, labelled, is_sample)
    elif path.exists() and is_table(path):
        table = read_table(path, options)
        catalogue, paths = finding.new_manifest(table, classes, labelled, source.group)
    else:
        raise InputError(
            f"{path} {'is of another format' if path.exists() else 'does not exist'}. "
            f"The model takes an image ({FORMATS}), a folder of images or a manifest."
        )
    if source.group_pattern:
        catalogue = finding.groups_by_pattern(catalogue, source.group_pattern, required=False)
    _check_sizes(paths)
    dataset = assemble(catalogue, _stack(paths, source.recipe), source, labelled)
    return with_classes(dataset, schema.classes)


def _check_sizes(paths: Sequence[Path]) -> None:
    for path in paths:
        with decoding(path, "an image"):
            check_limit(path, path.stat().st_size, MAX_FILE_BYTES, "bytes")


def _content(paths: Sequence[Path]) -> list[tuple[str, str]]:
    """A file's ending chooses its decoder, so it is part of the key."""
    return list(zip((path.suffix.lower() for path in paths), file_digests(paths), strict=True))


def _stack(paths: Sequence[Path], recipe: PixelRules, content: list | None = None) -> Stack:
    return build_stack((partial(read_picture, path, recipe) for path in paths), len(paths), recipe, content)
