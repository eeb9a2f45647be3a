"""`dataset=images`: decodes a user's own flat images, for training or for a stored model."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from morf_jax.inputs.arrays import array_picture, channels_last, model_scale, split_batch, training_scale
from morf_jax.inputs.assembly import assemble, kept_rows, with_doubts
from morf_jax.inputs.case_names import with_cases
from morf_jax.inputs.case_rows import as_cases
from morf_jax.inputs.cases import Case, Listed, Listing, Search
from morf_jax.inputs.depths import depth_notes, dim_bits
from morf_jax.inputs.folders import find_masks
from morf_jax.inputs.formats import IMAGE_FORMATS, files_of, is_image, read_picture
from morf_jax.inputs.formats.pillow import opened_picture
from morf_jax.inputs.grades import with_classes
from morf_jax.inputs.limits import MAX_FILE_BYTES, check_limit
from morf_jax.inputs.listing import new_listing, training_listing
from morf_jax.inputs.manifests import listed_paths
from morf_jax.inputs.memory import is_npz
from morf_jax.inputs.opening import cache_key
from morf_jax.inputs.options import ImagesOptions, NewImageOptions, PixelOptions
from morf_jax.inputs.pixels import WHITE, Picture, PixelRules, fit_picture, to_picture
from morf_jax.inputs.sources import PictureSource
from morf_jax.inputs.stack import Decoder, Layout, Stack, in_own_row, passing_stack, training_stack
from morf_jax.inputs.survey import Survey
from morf_jax.inputs.tiles import OVERVIEWS, Cutter
from ordinal_jax.cache import file_digests
from ordinal_jax.data.dataset import UNLABELLED, Dataset, Views
from ordinal_jax.data.sources import Original, Schema
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError
from ordinal_jax.notes import warning

Source = PictureSource

_MANIFEST = "a manifest of images"
_SAMPLED_FILES, _SAMPLED_SLIDES = 16, 4
_COLOURFUL = 0.02  # the mean gap between a pixel's channels; a grey scan with a coloured label has less


def _listed(table: Table, labelled: bool) -> Listed:
    column = table.require("path", _MANIFEST)
    names, paths = listed_paths(table, _MANIFEST, every_one=labelled)
    if labelled and (folders := np.array([path.is_dir() for path in paths])).any():
        cause = "is no file. List each image or, for a folder of slices, give `dataset=volumes`."
        raise table.refusal(column, folders, cause)
    keys = [os.path.realpath(path) for path in paths]
    return Listed(column, np.array(names), np.array(names), IMAGES.cases(paths), keys)


IMAGES = Search(
    noun="image",
    formats=IMAGE_FORMATS,
    otherwise="For volumes, give `dataset=volumes`.",
    is_file=is_image,
    is_object=lambda item: isinstance(item, Image.Image),
    gather=lambda folder, files: files,
    split=split_batch,
    array=channels_last,
    listed=_listed,
)


def load(options: ImagesOptions, data: Any = None) -> Dataset:
    """`data` is in memory, and stands in for the options' path."""
    search = IMAGES._replace(keep_masks=options.keep_masks)
    listing = with_cases(_with_masks(training_listing(data, options, search), search), options.case, True)
    path = Path(str(options.data)).expanduser() if data is None else data
    if isinstance(path, Path) and is_npz(path) and not (options.image_size or options.tiles):
        own_size = np.clip(_arrays(listing.cases)[0].shape[:2], 8, 4096)
        options = replace(options, image_size=tuple(own_size.tolist()))
    facts = {name: getattr(options, name) for name in ("group", "group_pattern", "keep_masks", "tiles")}
    dataset = load_listed(listing, options, label=options.label or None, case=options.case or None, **facts)
    return replace(dataset, cases=dataset.cases and replace(dataset.cases, drawn=options.images_per_case))


def load_listed(listing: Listing, options: PixelOptions, **facts: Any) -> Dataset:
    """A dataset to train on. `facts` are further fields of its source."""
    scale = training_scale(_arrays(listing.cases), PixelRules.of(options))
    cutter = _cutter(facts.get("tiles"), scale.recipe)
    decode = cutter.look_over if cutter else partial(_picture, recipe=scale.recipe)
    decoders = (partial(decode, case) for case in listing.cases)
    listing = replace(listing, notes=listing.notes + scale.notes)
    content = (key := cache_key(listing.cases)) and (key, cutter.side) if cutter else _content(listing.cases)
    return training_dataset(
        listing, decoders, scale.recipe, options.channels, content, cutter, array_range=scale.values, **facts
    )


def training_dataset(
    listing: Listing,
    decoders: Iterable[Decoder],
    recipe: PixelRules,
    channels: int | None,
    content: Any,
    cutter: Cutter | None = None,
    **facts: Any,
) -> Dataset:
    """In the narrowest layout that holds every picture. White is that of the bits in use: 4095 for 12.

    `content` stands for what is decoded in the cache, or is None.
    """
    fitting = OVERVIEWS if cutter else layout(recipe, True)
    stack = training_stack(decoders, len(listing.ids), fitting, content and (content, recipe))
    pictures = [stored for row, stored in enumerate(stack.pictures) if row not in listing.masks]
    depths = {stored.dtype for stored in pictures if not stored.fault}
    white = WHITE if "uint16" in depths else 255
    if depths == {"uint16"} and not recipe.window and recipe.float_white in (None, WHITE):
        white = 2 ** max(stored.brightest | 255 for stored in pictures).bit_length() - 1
    channels = channels or max(stored.channels for stored in pictures)
    source = PictureSource(
        kind="image",
        classes=listing.classes,
        shape=(recipe.height, recipe.width, channels),
        range=(0, white),
        dtype="uint16" if "uint16" in depths else "uint8",
        recipe=replace(recipe, grey=channels == 1),
        stretched=any(stored.scale == "stretched" for stored in pictures),
        dim_bits=dim_bits(pictures, white),
        **facts,
    )
    dataset = assemble(listing, stack, source, labelled=True)
    dataset = with_doubts(dataset.noting(*depth_notes(pictures, source)))
    return _by_case(dataset, listing, stack, cutter, labelled=True)


def layout(recipe: PixelRules, labelled: bool) -> Layout:
    def fit(picture: Picture) -> np.ndarray:
        return fit_picture(picture.pixels, recipe, picture.aspect)

    return Layout((recipe.height, recipe.width), fit, thumbnails=labelled)


def read(
    data: Any,
    schema: Schema[PictureSource],
    options: NewImageOptions,
    labelled: bool,
    ignored: Callable[[Path], bool] | None = None,
) -> Dataset:
    """Reads what `load` does, or one image. A folder's `ignored` files are neither read nor listed.

    Nothing stays in the cache. For `predict`, whatever is wrong with one file costs only its own row.
    """
    source, channels = schema.source, schema.source.shape[2]
    search = IMAGES._replace(keep_masks=bool(options.keep_masks or source.keep_masks), ignored=ignored)
    listing = _with_masks(new_listing(data, source, options, search, labelled), search)
    if options.case and not source.has_cases:
        raise InputError(
            "`case` grades images together, and this model was trained on single images. Drop it."
        )
    listing = with_cases(listing, options.case or source.case or (), labelled, stored=not options.case)
    if labelled and listing.table is not None and (gaps := listing.labels == UNLABELLED).any():
        cause = "is in a case without a label. Fill it in, or remove the case."
        raise listing.table.refusal(listing.table.require("path", _MANIFEST), gaps, cause)
    cases, window = listing.cases, options.window
    recipe = replace(source.recipe, window=window) if window else model_scale(_arrays(cases), source)

    def rescaled(picture: Picture) -> Picture:
        if window and picture.pixels.dtype == source.dtype == "uint16":
            return picture._replace(pixels=np.rint(picture.pixels * (source.range[1] / WHITE)).astype("u2"))
        return picture

    cutter = _cutter(source.tiles, recipe, channels, rescaled)

    def decode(case: Case) -> Picture:
        return cutter.look_over(case) if cutter else rescaled(_picture(case, recipe, channels))

    decoders = (partial(decode, case) for case in cases)
    if not labelled:
        decoders = (partial(in_own_row, case.name, partial(decode, case)) for case in cases)
    stack = passing_stack(decoders, len(cases), OVERVIEWS if cutter else layout(recipe, labelled))
    dataset = _by_case(assemble(listing, stack, source, labelled), listing, stack, cutter, labelled)
    if not (labelled or dataset.cases):  # so no row was left out
        dataset = replace(dataset, views=Views(original=lambda row: _original(cases[row], recipe, channels)))
    return with_classes(dataset, schema.classes)


def survey(options: ImagesOptions, data: Any = None) -> Survey:
    search = IMAGES._replace(keep_masks=options.keep_masks)
    listing = with_cases(training_listing(data, options, search), options.case, True)
    names = np.arange(len(listing.ids)) if listing.case_names is None else listing.case_names
    first = np.unique(names, return_index=True)[1]
    parts = None if listing.parts is None else listing.parts[first]
    by_case = replace(listing, labels=listing.labels[first], parts=parts)
    found = survey_listed(by_case, options, _cutter(options.tiles, PixelRules.of(options)))
    return found._replace(images=found.images * len(names) / len(first))


def survey_listed(listing: Listing, options: PixelOptions, cutter: Cutter | None = None) -> Survey:
    """By the median height and width of an even sample, in square pixels, and whether most have colour."""
    recipe, sizes, colours, tiles = PixelRules.of(options), [], [], []
    for case in listing.cases[:: -(-len(listing.cases) // (_SAMPLED_SLIDES if cutter else _SAMPLED_FILES))]:
        # Whatever is wrong with an image is reported when all are read.
        with contextlib.suppress(InputError):
            picture = cutter.look_over(case) if cutter else _picture(case, recipe)
            tiles.append(len(picture.tiles.corners) if picture.tiles else 1)
            sizes.append(np.multiply(picture.pixels.shape[:2], (picture.aspect, 1)))
            spread = np.ptp(picture.pixels[::4, ::4], axis=2).mean() / np.iinfo(picture.pixels.dtype).max
            colours.append(spread > _COLOURFUL and not recipe.grey)
    size = np.median(sizes if sizes and not cutter else [(recipe.height, recipe.width)], axis=0).tolist()
    found = Survey.of(listing.classes, listing.labels, listing.parts, size, 2 * sum(colours) > len(colours))
    return found._replace(images=float(np.mean(tiles or [1])))


def _cutter(
    side: int | None,
    recipe: PixelRules,
    channels: int | None = None,
    then: Callable[[Picture], Picture] = lambda picture: picture,
) -> Cutter | None:
    def scale(name: str, values: np.ndarray) -> Picture:
        return then(to_picture(name, values, recipe.window))

    return Cutter(side, lambda case: then(_picture(case, recipe, channels)), scale) if side else None


def _by_case(
    files: Dataset, listing: Listing, stack: Stack, cutter: Cutter | None, labelled: bool
) -> Dataset:
    if listing.case_names is None and not cutter:
        return files
    kept = kept_rows(listing, stack, labelled)
    pictures = [stack.pictures[row] for row in kept]
    tiles = cutter.cut(files, [listing.cases[row] for row in kept], pictures) if cutter else None
    order = np.argsort([stored.digest for stored in pictures], kind="stable")
    return as_cases(files, None if listing.case_names is None else listing.case_names[kept], order, tiles)


def _with_masks(listing: Listing, search: Search) -> Listing:
    """Marks the masks that a list names."""
    rows = np.flatnonzero(find_masks(listing.ids, listing.classes))
    if not (search.keep_masks and len(rows)):
        return replace(listing, masks=frozenset(rows.tolist()))
    text = "{count:,} files seem to be masks, and are read as images."
    note = warning("masks_kept", text, count=len(rows), examples=listing.ids[rows])
    return replace(listing, notes=(*listing.notes, note))


def _arrays(cases: Sequence[Case]) -> list[np.ndarray]:
    return [part for case in cases for part in case.parts if isinstance(part, np.ndarray)]


def _content(cases: Sequence[Case]) -> list | None:
    """Only files are cached. A file's ending chooses its decoder, so it is part of the key."""
    paths = [part for case in cases for part in case.parts]
    if not all(isinstance(path, Path) for path in paths):
        return None
    files = [files_of(path) if os.access(path, os.R_OK) and path.is_file() else [] for path in paths]
    readable = [file for own in files for file in own if file.is_file()]
    for file in readable:
        check_limit(file, file.stat().st_size, MAX_FILE_BYTES, "bytes")
    digests = dict(zip(readable, file_digests(readable), strict=True))
    return [(path.suffix.lower(), *map(digests.get, own)) for path, own in zip(paths, files, strict=True)]


def _picture(case: Case, recipe: PixelRules, channels: int | None = None) -> Picture:
    (image,) = case.parts
    if isinstance(image, Path):
        return read_picture(image, recipe)
    if isinstance(image, np.ndarray):
        return array_picture(case.name, image, recipe, channels)
    return opened_picture(case.name, image, recipe)


def _original(case: Case, recipe: PixelRules, channels: int) -> Original:
    """To be looked at, so an image of more than 8 bits is shown up to its brightest value."""
    picture = _picture(case, recipe, channels)
    pixels = (
        picture.pixels
        if picture.pixels.shape[2] == 3
        else picture.pixels[..., (picture.pixels.shape[2] - 1) // 2]
    )
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels * (255 / max(int(pixels.max()), 1))).astype(np.uint8)
    size = np.array(pixels.shape[:2])
    scales = np.array([recipe.height, recipe.width]) / (size * (picture.aspect, 1))
    height, width = size * scales / {"pad": scales.min(), "crop": scales.max(), "stretch": scales}[recipe.fit]
    return Original(pixels, (height, width))
