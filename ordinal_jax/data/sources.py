"""What a dataset's inputs are, and how they were read. A model stores this, to read new input alike."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, NamedTuple, Self, TypeVar

import numpy as np

if TYPE_CHECKING:
    from ordinal_jax.data.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class Source:
    """The base of the records. A reader's own record adds its rules, in fields that JSON can hold."""

    def trained_on(self, dataset: "Dataset", rows: np.ndarray) -> Self:
        """The record, with what it must know of the training rows to tell when new ones are unlike them."""
        return self


@dataclass(frozen=True, kw_only=True)
class ImageSource(Source):
    """`take` gives one `(rows, height, width, channels)` array of integers.

    Attributes:
        kind: "image" where the channels are grey or colours; any other kind has a volume's planes there.
        shape: height, width and channels.
        range: the two stored values that mean black and white.
    """

    kind: str
    shape: tuple[int, int, int]
    range: tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class VolumeSource(Source):
    """`take` gives one `(rows, depth, height, width, channels)` array of integers.

    The axes run from feet to head, from front to back, and from the patient's right to the left. So a plane
    looks like an axial slice in a DICOM viewer, and the last spatial axis is the one that a mirror reverses.

    Attributes:
        shape: depth, height, width and channels.
        range: the two stored values that mean black and white.
        spacing: the millimetres from one voxel to the next along the three axes.
    """

    shape: tuple[int, int, int, int]
    range: tuple[int, int]
    spacing: tuple[float, float, float]

    def preparation(self) -> list[str]:
        """Sentences for a paper's methods, on how the volumes were made alike."""
        return []


class Original(NamedTuple):
    """An image at its own size.

    Attributes:
        pixels: bytes, `(height, width)` or `(height, width, 3)`.
        span: the height and the width, in those pixels, that the model's input covers about their centre.
    """

    pixels: np.ndarray
    span: tuple[float, float]


SomeSource = TypeVar("SomeSource", bound=Source, covariant=True)


@dataclass(frozen=True)
class Schema(Generic[SomeSource]):
    """All that a reader of new input knows of a model, and the further columns that it must keep, `by`."""

    source: SomeSource
    classes: tuple[str, ...]
    task_names: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
