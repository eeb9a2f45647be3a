"""How images and volumes were read: the records that a model stores of them."""

from dataclasses import dataclass

from morf_jax.inputs.pixels import PixelRules
from ordinal_jax.data.sources import ImageSource, VolumeSource

WHITE = 4095
PLACES = {"volume": "the scan's middle", "centre": "the listed centre", "mask": "the middle of the mask"}


@dataclass(frozen=True)
class FeatureNames:
    """The features of a prepared tensorflow-datasets set."""

    image: str
    label: str
    group: str


@dataclass(frozen=True, kw_only=True)
class PictureSource(ImageSource):
    """Pictures, fitted by `recipe` and held as `dtype`.

    Attributes:
        classes: the data's grades, of which a protocol may have kept some from the model.
        label: the option that named the manifest's column of grades, or its readers' columns.
        group, group_pattern: the options that said who the patient is.
        array_range: rounded bounds of the signed or fractional arrays of the training data.
        stretched: whether images of the training data were each spread over their own range.
        dim_bits: a 16-bit image that uses no more bits than this is unlike the training images.
        keep_masks: whether files named like masks were read as images.
    """

    FRONT_END = "morf_jax.front_end:for_pictures"

    classes: tuple[str, ...]
    dtype: str
    recipe: PixelRules
    label: tuple[str, ...] | None = None
    group: str | None = None
    group_pattern: str | None = None
    features: FeatureNames | None = None
    array_range: tuple[float, float] | None = None
    stretched: bool | None = None
    dim_bits: int | None = None
    keep_masks: bool | None = None


@dataclass(frozen=True)
class Scale:
    """How one channel's values become grey levels.

    Attributes:
        window: black and white. Without one, each volume gets its own.
        ct: whether the training volumes were CT.
        suv: whether they were PET, whose window is in SUV.
    """

    window: tuple[float, float] | None
    ct: bool
    suv: bool = False


@dataclass(frozen=True, kw_only=True)
class ScanSource(VolumeSource):
    """Scans, resampled about one point each.

    Attributes:
        classes: the data's grades, of which a protocol may have kept some from the model.
        around: that point: the middle of the "volume", a listed "centre", or the middle of a "mask".
        scales: one for each channel.
        coarsest: a rounded bound of the training scans' spacing along each axis.
        sequences, label: the manifest's columns that name the files, and those of the grades.
        coordinates: what the manifest meant by x, y and z.
        array_spacing: that of the training arrays, if there were any.
        in_mm: whether the training volumes' spacing was known. That of arrays may have been taken as 1.
        group, group_pattern, keep_masks: the options that said who the patient is, and what a sample.
    """

    FRONT_END = "morf_jax.front_end:for_scans"

    classes: tuple[str, ...]
    around: str
    scales: tuple[Scale, ...]
    coarsest: tuple[float, float, float]
    sequences: tuple[str, ...]
    label: tuple[str, ...]
    coordinates: str | None
    array_spacing: tuple[float, ...]
    in_mm: bool
    group: str | None
    group_pattern: str | None
    keep_masks: bool

    def preparation(self) -> list[str]:
        spacing = "×".join(f"{step:.3g}" for step in self.spacing)
        resampled = (
            f"They were resampled along the patient's axes to {spacing} mm, around {PLACES[self.around]}."
        )
        scaled = (
            "converted to SUV by body weight and " * scale.suv
            + (
                "windowed from {:g} to {:g}".format(*scale.window)
                if scale.window
                else "scaled for each volume"
            )
            for scale in self.scales
        )
        by_channel = ", channel by channel," * (len(self.scales) > 1)
        return [*[resampled] * self.in_mm, f"Their values were{by_channel} {'; '.join(scaled)}."]
