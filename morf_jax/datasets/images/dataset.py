"""`dataset=images`: a user's own images, from class folders, a manifest, a .npz file or memory."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from morf_jax.datasets.damage import decoding
from morf_jax.datasets.images import finding, memory
from morf_jax.datasets.images.arrays import array_picture, model_scale, training_scale
from morf_jax.datasets.images.assembly import Catalogue, assemble, new_source
from morf_jax.datasets.images.duplicates import group_duplicates, thumbnail_recipe
from morf_jax.datasets.images.formats import FORMATS, Input, is_image, opened_picture, read_picture
from morf_jax.datasets.images.npz import is_npz, read_npz
from morf_jax.datasets.images.pixels import PixelRules
from morf_jax.datasets.images.source import PictureSource
from morf_jax.datasets.images.stack import Decoder, Stack, cached_stack, passing_stack
from morf_jax.datasets.limits import MAX_FILE_BYTES, check_limit
from morf_jax.datasets.listing import with_classes
from morf_jax.datasets.options import BusiOptions, ImagesOptions
from ordinal_jax.cache import file_digests
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import Schema
from ordinal_jax.data.tables.frames import frame_table
from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.data.tables.reading import is_table, read_table
from ordinal_jax.errors import InputError
from ordinal_jax.files import cache_folder

Source = PictureSource


def load(options: ImagesOptions, data: Any = None) -> Dataset:
    """`data` is in memory, and stands in for the options' path."""
    if data is None and options.data is not None:
        data = Path(options.data).expanduser()
    catalogue, images = _find(data, options)
    if isinstance(data, Path) and is_npz(data) and not options.image_size:
        options = replace(
            options, image_size=tuple(np.clip(np.shape(_arrays(images)[0])[:2], 8, 4096).tolist())
        )
    if options.group_pattern:
        catalogue = finding.groups_by_pattern(catalogue, options.group_pattern, required=True)
    dataset = load_images(replace(catalogue, notes=catalogue.notes + _warnings(catalogue)), images, options)
    source = replace(
        dataset.source_as(PictureSource), group=options.group, group_pattern=options.group_pattern
    )
    return replace(dataset, source=source)


def _find(data: Any, options: ImagesOptions) -> finding.Found:
    if data is None:
        raise InputError(
            "`dataset=images` needs `data`: a folder with one folder for each class, or a manifest."
        )
    if options.group and options.group_pattern:
        raise InputError("`group` and `group_pattern` both say who the patient is. Drop one.")
    if isinstance(data, pd.DataFrame):
        return finding.manifest(frame_table(data, options), options)
    if not isinstance(data, Path) or is_npz(data):
        if options.group or options.split_column:
            raise InputError(
                "`group` and `split_column` name a manifest's columns, and this data has none. "
                "With arrays, give the patients as `(images, labels, groups)`."
            )
        given = read_npz(data) if isinstance(data, Path) else memory.unpack(data)
        if given.parts is not None and "train" not in given.parts:
            raise InputError(f"{given.name} has no train_images. Add the images to learn from.")
        if given.groups is not None and options.group_pattern:
            raise InputError("The groups and `group_pattern` both say who the patient is. Drop one.")
        return memory.to_train_on(given, options.classes), given.images
    path = data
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
            "will flatter the model: give a manifest with a column named group, `group_pattern` or, with "
            "arrays, their groups."
        )
    if masks := [name for name in catalogue.ids.tolist() if is_mask(Path(name))]:
        notes.append(f"{len(masks):,} files, such as {masks[0]}, seem to be masks, and are read as images.")
    return tuple(notes)


def is_mask(path: Path) -> bool:
    return re.search(r"_mask(_\d+)?$", path.stem, re.IGNORECASE) is not None


def load_images(
    catalogue: Catalogue, images: Sequence[Input], options: ImagesOptions | BusiOptions
) -> Dataset:
    """A dataset to train on."""
    _check_sizes(images)
    scale = training_scale(_arrays(images), PixelRules.of(options))
    stack = _training_stack(images, scale.recipe)
    source = replace(new_source(stack, options.channels, catalogue.classes), array_range=scale.values)
    dataset = assemble(replace(catalogue, notes=catalogue.notes + scale.notes), stack, source, labelled=True)
    kept = np.flatnonzero(np.isin(catalogue.ids, dataset.ids)).tolist()
    if options.duplicate_similarity is not None:
        thumbnails = _training_stack([images[row] for row in kept], thumbnail_recipe(scale.recipe))
        return group_duplicates(dataset, thumbnails, options.duplicate_similarity)
    if copies := len(kept) - len({stack.pictures[row].digest for row in kept}):
        note = f"{copies:,} images are exact copies. `duplicate_similarity=1` keeps each with its original."
        return replace(dataset, notes=(*dataset.notes, note))
    return dataset


def read(
    data: Any,
    schema: Schema[PictureSource],
    options: TableFileOptions,
    labelled: bool,
    is_sample: Callable[[Path], bool] = finding.any_image,
) -> Dataset:
    """Reads what `load` does, or one image. Nothing of it stays in the cache."""
    source = schema.source
    catalogue, images = _find_new(data, source, options, labelled, is_sample)
    if source.group_pattern:
        catalogue = finding.groups_by_pattern(catalogue, source.group_pattern, required=False)
    _check_sizes(images)
    recipe = model_scale(_arrays(images), source)
    stack = passing_stack(_decoders(images, recipe, source.shape[2]), len(images), recipe)
    return with_classes(assemble(catalogue, stack, source, labelled), schema.classes)


def _find_new(
    data: Any,
    source: PictureSource,
    options: TableFileOptions,
    labelled: bool,
    is_sample: Callable[[Path], bool],
) -> finding.Found:
    classes, channels = source.classes, source.shape[2]
    if isinstance(data, pd.DataFrame):
        return finding.new_manifest(frame_table(data, options), classes, labelled, source.group)
    if not isinstance(data, Path) or is_npz(data):
        given = read_npz(data, channels) if isinstance(data, Path) else memory.unpack(data, channels)
        return memory.to_predict(given._replace(parts=None), classes, labelled), given.images
    if data.is_dir() or (data.exists() and is_image(data)):
        return finding.new_images(data, classes, labelled, is_sample)
    if data.exists() and is_table(data):
        return finding.new_manifest(read_table(data, options), classes, labelled, source.group)
    raise InputError(
        f"{data} {'is of another format' if data.exists() else 'does not exist'}. "
        f"The model takes an image ({FORMATS}), a folder of images, a manifest or a .npz file."
    )


def _check_sizes(images: Sequence[Input]) -> None:
    for path in images:
        if isinstance(path, Path):
            with decoding(path, "an image"):
                check_limit(path, path.stat().st_size, MAX_FILE_BYTES, "bytes")


def _arrays(images: Sequence[Input]) -> list[np.ndarray]:
    return [image for image in images if isinstance(image, np.ndarray)]


def _training_stack(images: Sequence[Input], recipe: PixelRules) -> Stack:
    """Only files are cached. A file's ending chooses its decoder, so it is part of the key."""
    paths = [image for image in images if isinstance(image, Path)]
    if len(paths) < len(images):
        cache_folder().mkdir(parents=True, exist_ok=True)
        return passing_stack(_decoders(images, recipe), len(images), recipe, cache_folder())
    content = list(zip((path.suffix.lower() for path in paths), file_digests(paths), strict=True))
    return cached_stack(_decoders(images, recipe), len(images), recipe, content)


def _decoders(images: Sequence[Input], recipe: PixelRules, channels: int | None = None) -> Iterator[Decoder]:
    for row, image in enumerate(images):
        if isinstance(image, Path):
            yield partial(read_picture, image, recipe)
        elif isinstance(image, np.ndarray):
            yield partial(array_picture, f"Image {row}", image, recipe, channels)
        else:
            yield partial(opened_picture, f"Image {row}", image, recipe)
