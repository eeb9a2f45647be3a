"""A quick look at a dataset, before the size at which it is read has been chosen."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.errors import InputError
from ordinal_jax.options import DatasetOptions, Entry


class Survey(NamedTuple):
    """`counts` are the rows of each grade. The size is that of a typical image, before any resizing.

    Only volumes have a `depth`. Their size is that of the region to be read, in voxels as fine as the scans'.
    Where the rows are cases, each has so many `images` or tiles on average.
    """

    counts: dict[str, int]
    own_training_rows: int | None
    height: int
    width: int
    colour: bool
    depth: int | None = None
    images: float = 1

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        labels: np.ndarray,
        parts: np.ndarray | None,
        size: Sequence[float],
        colour: bool,
    ) -> "Survey":
        counts = {name: int(np.sum(labels == number)) for number, name in enumerate(classes)}
        own = None if parts is None else int(np.sum(parts == "train"))
        *depth, height, width = (max(1, round(side)) for side in size)
        return cls(counts, own, height, width, bool(colour), *depth)


def survey_images(entry: Entry, options: DatasetOptions, data: Any) -> Survey:
    """A dataset's module may have `survey(options, data)`. Any other is read at its default size."""
    module = entry.load()
    if data is not None and not entry.usual:
        raise InputError("This `dataset` reads files, so `data` must be a path.")
    if hasattr(module, "survey"):
        return module.survey(options, data)
    dataset = module.load(options)
    if isinstance(dataset.source, VolumeSource):
        return Survey.of(dataset.classes, dataset.labels, dataset.parts, dataset.source.shape[:3], False)
    source = dataset.source_as(ImageSource)
    colour = source.kind == "image" and source.shape[2] == 3
    return Survey.of(dataset.classes, dataset.labels, dataset.parts, source.shape[:2], colour)
