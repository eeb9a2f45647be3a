"""The image datasets' names, options and presets. This module imports neither JAX nor pandas."""

from dataclasses import dataclass

from ordinal_jax.errors import InputError
from ordinal_jax.options import DatasetOptions, Entry, option

CUBE = 32
"""Voxels along each side of a nodule's crop."""

MAX_READERS = 4


@dataclass(frozen=True, kw_only=True)
class CropOptions(DatasetOptions):
    crop: str | None = option(
        None,
        "What a nodule's cube spans: 32 mm, or twice its diameter. Unset: the crops file's rule, or 32mm.",
        choices=("32mm", "diameter"),
    )
    min_readers: int = option(
        1, "Leave out nodules that fewer radiologists rated.", minimum=1, maximum=MAX_READERS
    )


@dataclass(frozen=True, kw_only=True)
class LidcOptions(CropOptions):
    planes: int = option(
        CUBE, "How many central planes become channels; 1 is plane 15 alone.", minimum=1, maximum=CUBE
    )
    hu_window: tuple[int, ...] = option((-1000, 400), "The HU that are black and white. Outlines have no HU.")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_window("hu_window", self.hu_window)


def check_window(flag: str, window: tuple[float, ...]) -> None:
    if len(window) != 2 or window[0] >= window[1]:
        raise InputError(f"--{flag} takes two rising values, black and white, such as --{flag}=-1000,400.")


_EVERY_TURN = ("mirror", "flip", "rotate", "shift")

DATASETS = {
    "lidc": Entry(
        "morf_jax.datasets.lidc.dataset",
        LidcOptions,
        {"default": {"augment": _EVERY_TURN}, "paper": {"learning_rate": 1e-3, "weight_decay": 1e-4}},
    ),
}
