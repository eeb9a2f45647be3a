"""The options of a user's own images and volumes. This module imports neither JAX nor pandas."""

from dataclasses import dataclass

from ordinal_jax.data.columns.options import JoinOptions
from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.errors import InputError
from ordinal_jax.options import DatasetOptions, option

DEFAULT_SIZE = 128

CT_WINDOW = (-1000, 400)
DEFAULT_VOXELS = 48**3
MAX_INPUT_VOXELS = 2**23
MIN_SIDE = 8
AROUND_CENTRE_MM = 48

FITS = ("pad", "crop", "stretch")
COORDINATES = ("lps", "ras", "voxel")
_ARRAY_SPACING_HELP = "The mm between the voxels of arrays: one number, or depth, height and width."
CENTRES_HELP = (
    "What a list of centres means by x, y and z: mm in LPS, as in DICOM and ITK; mm in RAS, as in NIfTI; or "
    "voxels from 0, as ITK counts them."
)
FIT_HELP = "How an image of other proportions is made to fit."
CHANNELS_HELP = "1 for grey and 3 for colour. Unset: colour if any image has it."
WINDOW_HELP = "The values that are black and white in images of over 8 bits, in volumes or in CT crops."
_LABEL_HELP = "The manifest's column of grades, or a column for each of several readers."
_CASE_HELP = (
    "The manifest's column, or columns, whose equal rows are graded together as one case. "
    "folder makes a case of each folder's images."
)
_MASKS_HELP = "Read files such as a_mask.png and masks/a.png as images, instead of leaving them out."


@dataclass(frozen=True, kw_only=True)
class PixelOptions(DatasetOptions):
    """How any image becomes the model's input. All of it is stored with the model."""

    image_size: tuple[int, ...] = option(
        (),
        f"The input's side, or height and width. Unset: {DEFAULT_SIZE}, or a tfds set's fixed size.",
        minimum=8,
        maximum=4096,
    )
    image_fit: str = option("pad", FIT_HELP, choices=FITS)
    channels: int | None = option(None, CHANNELS_HELP, choices=(1, 3))
    window: tuple[float, ...] = option((), WINDOW_HELP)
    middle_slice: bool = option(False, "Read the middle slice of a file that has several.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.image_size) > 2:
            raise InputError("`image_size` takes a side, such as 128, or a height and a width: 128,192.")
        if self.window:
            check_window(self.window)


@dataclass(frozen=True, kw_only=True)
class ListingOptions(JoinOptions, DatasetOptions, TableFileOptions):
    """What folders and manifests say of a user's own images or volumes."""

    label: tuple[str, ...] = option((), f"{_LABEL_HELP} Unset: the one named label.")
    classes: tuple[str, ...] = option((), "The grades, lowest first. Needed unless they are numbers.")
    group: str | None = option(
        None, "The column whose rows are never split. Unset: one named group, or like patient_id."
    )
    group_pattern: str | None = option(
        None,
        "A regular expression whose first bracket finds the patient in a file's name, such as ^(p[0-9]+)_.",
    )
    split_column: str | None = option(None, "The column that says train, validation, calibration or test.")


@dataclass(frozen=True, kw_only=True)
class ImagesOptions(ListingOptions, PixelOptions):  # the fields' order is in the name of a run's folder
    keep_masks: bool = option(False, _MASKS_HELP)
    case: tuple[str, ...] = option((), _CASE_HELP)
    tiles: int | None = option(
        None,
        "Cut each image into tiles of this side, at its own resolution, and grade those that are no "
        "background as one case. The side is then the default `image_size`.",
        minimum=MIN_SIDE,
        maximum=4096,
    )
    images_per_case: int | None = option(
        None,
        "How many of a case's images or tiles a training step draws. Unset: all of a usual case, up to 64, "
        "or far more on a frozen network. A prediction always sees all.",
        minimum=1,
        maximum=2**16,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.images_per_case and not (self.case or self.tiles):
            raise InputError(
                "`images_per_case` has no effect without `case` or `tiles`. Add one, or drop it."
            )


@dataclass(frozen=True, kw_only=True)
class VolumesOptions(ListingOptions):
    """How any volume becomes the model's input. All of it is stored with the model."""

    volume_size: tuple[int, ...] = option(
        (),
        "The input's side in voxels, or its depth, height and width. Unset: what holds the volumes.",
        minimum=MIN_SIDE,
        maximum=1024,
    )
    spacing: tuple[float, ...] = option(
        (),
        "The mm between the input's voxels: one number, or depth, height and width. Unset: the scans' own, "
        "or as much more as fits them into `volume_size` or about 48×48×48 voxels.",
        minimum=0.001,
        maximum=1000,
    )
    around: str | None = option(
        None,
        "What the input is cut around: the volume's middle, a manifest's x, y and z, or its column mask. "
        "Unset: whichever the manifest has.",
        choices=("volume", "centre", "mask"),
    )
    coordinates: str | None = option(None, CENTRES_HELP, choices=COORDINATES)
    sequences: tuple[str, ...] = option(
        ("path",), "The manifest's columns that name a row's scans, which become its channels."
    )
    window: tuple[float, ...] = option((), WINDOW_HELP)
    scaling: tuple[str, ...] = option(
        (),
        "For all channels or for each, whether values go through `window`, or each volume is scaled by its "
        "own brightness. Unset: window for CT and PET, and own for MR.",
        choices=("window", "own"),
    )
    array_spacing: tuple[float, ...] = option((), _ARRAY_SPACING_HELP, minimum=0.001, maximum=1000)
    keep_masks: bool = option(False, _MASKS_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_axes(volume_size=self.volume_size, spacing=self.spacing, array_spacing=self.array_spacing)
        for start in range(0, len(self.window), 2):
            check_window(self.window[start : start + 2])
        if not self.sequences:
            raise InputError("`sequences` must name a column, such as path.")


@dataclass(frozen=True, kw_only=True)
class NewLabelOptions(TableFileOptions):
    label: tuple[str, ...] = option(
        (),
        f"{_LABEL_HELP} Unset: the columns that the model was trained on, or else the one named label.",
    )


@dataclass(frozen=True, kw_only=True)
class NewImageOptions(NewLabelOptions):
    """How new images differ from those that a model was trained on."""

    window: tuple[float, ...] = option((), WINDOW_HELP)
    keep_masks: bool = option(False, _MASKS_HELP)
    case: tuple[str, ...] = option((), f"{_CASE_HELP} Unset: as the model was trained.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window:
            check_window(self.window)


@dataclass(frozen=True, kw_only=True)
class NewVolumeOptions(NewLabelOptions):
    """How new volumes differ from those that a model was trained on. Unset, they do not."""

    coordinates: str | None = option(None, CENTRES_HELP, choices=COORDINATES)
    array_spacing: tuple[float, ...] = option((), _ARRAY_SPACING_HELP, minimum=0.001, maximum=1000)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_axes(array_spacing=self.array_spacing)


def _check_axes(**options: tuple[float, ...]) -> None:
    for name, values in options.items():
        if len(values) not in (0, 1, 3):
            raise InputError(f"`{name}` takes one number, or three: for depth, height and width.")


def check_window(window: tuple[float, ...]) -> None:
    if len(window) != 2 or window[0] >= window[1]:
        raise InputError("`window` takes two rising values, black and white, such as `window=-1000,400`.")
