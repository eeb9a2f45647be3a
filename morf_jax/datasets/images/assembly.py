"""Joins a stack of pictures and what is known of each into a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from morf_jax.datasets.damage import DamagedFile
from morf_jax.datasets.images.pixels import WHITE
from morf_jax.datasets.images.source import PictureSource
from morf_jax.datasets.images.stack import Stack, Stored
from morf_jax.datasets.listing import with_left_out
from ordinal_jax.cache import digest
from ordinal_jax.data.dataset import UNLABELLED, Dataset
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """What is known of the images in the file or folder `name` before they are decoded."""

    name: str
    ids: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    parts: np.ndarray | None = None
    table: Table | None = None
    notes: tuple[str, ...] = ()
    left_out: list[tuple[str, str]] = field(default_factory=list)


def new_source(stack: Stack, channels: int | None, classes: Sequence[str]) -> PictureSource:
    """The narrowest layout that holds every picture. White is that of the bits in use: 4095 for 12."""
    depths = {stored.dtype for stored in stack.pictures if not stored.fault}
    white = WHITE if "uint16" in depths else 255
    if depths == {"uint16"} and not stack.recipe.window and stack.recipe.float_white in (None, WHITE):
        white = 2 ** max(stored.brightest | 255 for stored in stack.pictures).bit_length() - 1
    channels = channels or max(stored.channels for stored in stack.pictures)
    return PictureSource(
        kind="image",
        classes=tuple(classes),
        shape=(stack.recipe.height, stack.recipe.width, channels),
        range=(0, white),
        dtype="uint16" if "uint16" in depths else "uint8",
        recipe=replace(stack.recipe, grey=channels == 1),
    )


def assemble(catalogue: Catalogue, stack: Stack, source: PictureSource, labelled: bool) -> Dataset:
    """Labelled data goes on without its damaged and unlabelled images. For `predict`, every row counts."""
    faults = {row: f"it {stored.fault}" for row, stored in enumerate(stack.pictures) if stored.fault}
    if faults and (not labelled or len(faults) == len(stack.pictures)):
        row = min(faults)
        raise DamagedFile(f"In {catalogue.name}, {catalogue.ids[row]}", stack.pictures[row].fault)
    if labelled:
        faults |= dict.fromkeys(np.flatnonzero(catalogue.labels == UNLABELLED).tolist(), "it has no label")
    kept = np.setdiff1d(np.arange(len(stack.pictures)), list(faults))
    if not len(kept):
        raise InputError(f"No image in {catalogue.name} has a label. Add the labels.")
    pictures, channels = [stack.pictures[row] for row in kept], source.shape[2]
    if odd := {stored.channels for stored in pictures} - {1, channels}:
        raise InputError(
            f"{catalogue.name} has images of {min(odd)} channels, and the model takes {channels}. "
            "Give it images like those that it was trained on, and check `channels`."
        )
    dataset = Dataset(
        ids=catalogue.ids[kept],
        groups=catalogue.groups[kept],
        labels=catalogue.labels[kept],
        classes=catalogue.classes,
        take=lambda rows: stack.take(
            [pictures[row] for row in rows], source.dtype, channels, source.range[1]
        ),
        source=source,
        digest=digest([stored.digest for stored in pictures]),
        parts=None if catalogue.parts is None else catalogue.parts[kept],
        table=catalogue.table and catalogue.table.with_frame(catalogue.table.frame.iloc[kept]),
        remarks=np.array([_remark(stored, source) for stored in pictures]),
        notes=catalogue.notes + _dark_notes(pictures, source),
    )
    left_out = [(str(catalogue.ids[row]), faults[row]) for row in sorted(faults)]
    return with_left_out(dataset, left_out + catalogue.left_out)


def _brightness(stored: Stored, source: PictureSource) -> float:
    """The picture's brightest pixel, where 1 is the model's white."""
    return stored.brightest / (
        source.range[1] if stored.dtype == source.dtype else np.iinfo(stored.dtype).max
    )


def _remark(stored: Stored, source: PictureSource) -> str:
    if _brightness(stored, source) > 1:
        return "brighter than the training images can be: is its bit depth another?"
    return "nearly black: is its bit depth another?" if _is_dark(stored, source) else ""


def _is_dark(stored: Stored, source: PictureSource) -> bool:
    return stored.dtype == "uint16" and _brightness(stored, source) <= 1 / 16


def _dark_notes(pictures: Sequence[Stored], source: PictureSource) -> tuple[str, ...]:
    if not (count := sum(_is_dark(stored, source) for stored in pictures)):
        return ()
    return (
        f"{count:,} images of more than 8 bits are nearly black on the model's scale. "
        "If they use fewer bits than the others, train with their black and white, as in `window=0,4095`.",
    )
