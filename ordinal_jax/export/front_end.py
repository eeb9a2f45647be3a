"""What an export takes as `image`, and how that becomes what a dataset's `take` gives."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class FrontEnd(NamedTuple):
    """A source's `FRONT_END` names, as "module:name", a function of the source and `bits` that gives one.

    Attributes:
        shape: of one image. A size that the caller chooses has a name, and may have a limit in `most`.
        range: the values that mean black and white.
        steps: what the caller must still do, in sentences.
        apply: pure, for a batch. With a height and a width too, it reads only so much of each image.
        save: writes one image to a file that `predict` reads alike under its `options`, and gives the path.
    """

    shape: tuple[int | str, ...]
    dtype: str
    range: tuple[int, int]
    steps: Sequence[str]
    apply: Callable[..., Any] = lambda images: images
    most: Mapping[str, int] = {}
    save: Callable[[Path, np.ndarray], Path] | None = None
    options: Mapping[str, Any] = {}


def front_end_of(source: Any, dtype: str, bits: int | None) -> FrontEnd:
    """`dtype` is that of `take`, and `bits` the depth that the caller would like to give."""
    if hasattr(source, "FRONT_END"):
        return pkgutil.resolve_name(source.FRONT_END)(source, dtype, bits)
    return prepared(source, dtype)


def prepared(source: Any, dtype: str, *steps: str) -> FrontEnd:
    """For input that the caller must bring to the model's size and scale."""
    black, white = source.range
    last = (
        f"Give each as {'×'.join(map(str, source.shape))} values, where {black} is black and {white} white."
    )
    return FrontEnd(tuple(source.shape), dtype, source.range, (*steps, last))
