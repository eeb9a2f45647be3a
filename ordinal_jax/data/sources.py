"""What a dataset's inputs are, and how they were read. A model stores this, to read new input alike."""

from dataclasses import dataclass
from typing import Generic

from ordinal_jax.data.dataset import Original, SomeSource, Source

__all__ = ["ImageSource", "Original", "Schema", "SomeSource", "Source", "VolumeSource"]


@dataclass(frozen=True, kw_only=True)
class ImageSource(Source):
    """`take` gives one `(rows, height, width, channels)` array of integers.

    Attributes:
        kind: "image" where the channels are grey or colours; any other kind has a volume's planes there.
        shape: height, width and channels.
        range: the two stored values that mean black and white.
        case: the columns that say which images are graded together.
        tiles: the side in pixels of the tiles that each image is cut into.
    """

    kind: str
    shape: tuple[int, int, int]
    range: tuple[int, int]
    case: tuple[str, ...] | None = None
    tiles: int | None = None

    @property
    def has_cases(self) -> bool:
        """Whether a row is a case of several images or tiles."""
        return bool(self.case or self.tiles)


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


@dataclass(frozen=True)
class Schema(Generic[SomeSource]):
    """All that a reader of new input knows of a model, and the further columns that it must keep, `by`."""

    source: SomeSource
    classes: tuple[str, ...]
    task_names: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
