"""Cuts large images into tiles at their own resolution, and leaves out the empty background.

An image is looked over once, at a quarter of its size. That gives its tiles' places and a small overview, and
only those are stored. The tiles themselves are read from the file whenever they are taken.
"""

import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from morf_jax.inputs.cases import Case
from morf_jax.inputs.formats.slide import open_slide
from morf_jax.inputs.limits import MAX_TILES, check_limit
from morf_jax.inputs.pixels import Picture, PixelRules, Tiles, fit_picture, widened
from morf_jax.inputs.sources import PictureSource
from morf_jax.inputs.stack import Layout, Stored
from ordinal_jax.cache import digest
from ordinal_jax.data.dataset import Dataset, Tiling

_OVERVIEW = PixelRules(384, 384, "pad", False, (), False)
OVERVIEWS = Layout((384, 384), lambda picture: fit_picture(picture.pixels, _OVERVIEW), thumbnails=True)

_BLOCK = 4
"""Pixels are averaged in blocks of this side, so that a sensor's noise does not count as content."""
_FLAT, _DARK, _BRIGHT = 0.04, 0.1, 0.75
"""As shares of white: background varies by no more than the first, and lies beyond one of the others."""
_OPEN_FILES = 2


class _Array(NamedTuple):
    pixels: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape[:2]

    def region(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        return self.pixels[top : top + height, left : left + width]


@dataclass(frozen=True)
class Cutter:
    """`decode` reads a whole image, and `scale` does to a region of a slide what it would have done."""

    side: int
    decode: Callable[[Case], Picture]
    scale: Callable[[str, np.ndarray], Picture]

    def look_over(self, case: Case) -> Picture:
        """The overview, with the `tiles` that hold anything. If none does, the least blank one stays."""
        levels, whole = self._open(case)
        size = levels[0].shape
        count = math.prod(-(-length // self.side) for length in size)
        check_limit(case.name, count, MAX_TILES, "tiles", "Raise `tiles`.")
        level = [one for one in levels if size[1] / one.shape[1] < 1.05 * _BLOCK][-1]
        factors = np.divide(level.shape, size)
        sides = np.maximum(1, np.minimum(self.side, size) * factors).astype(int).tolist()
        block = max(1, min(round(_BLOCK * factors[1]), *sides))
        corners = np.array(list(itertools.product(*(_starts(length, self.side) for length in size))))
        shrink = min(1, 2 * _OVERVIEW.width / max(size))
        hashed, ends, overview, brightest, scale = hashlib.sha256(), [], None, 0, ""
        for corner in corners:
            values = level.region(*(corner * factors).astype(int).tolist(), *sides)
            picture = whole._replace(pixels=values) if whole else self.scale(case.name, values)
            scale = scale or picture.scale
            hashed.update(np.ascontiguousarray(picture.pixels).data)
            means, brightest = _block_means(picture.pixels, block), max(brightest, int(picture.pixels.max()))
            ends.append([(plane.min(), plane.max()) for plane in means])
            if overview is None:
                shape = np.ceil(np.multiply(size, shrink)).astype(int)
                overview = np.zeros((*shape, len(means)), picture.pixels.dtype)
            shown = means if shrink * _BLOCK <= 1 else _block_means(picture.pixels, 1)
            _paste(overview, shown, corner * shrink, np.minimum(corner + self.side, size) * shrink)
        assert overview is not None
        white = (
            2 ** (brightest | 255).bit_length() - 1 if scale == "unstated" else np.iinfo(overview.dtype).max
        )
        low, high = np.moveaxis(np.array(ends) / white, 2, 0)
        contrast = (high - low).max(1)
        kept = (contrast > _FLAT) | ((high.max(1) > _DARK) & (low.min(1) < _BRIGHT))
        remark = "; ".join(filter(None, [picture.remark, "it seems to be all background" * (not kept.any())]))
        kept[contrast.argmax()] |= not kept.any()
        tiles = Tiles(size[0], size[1], corners[kept].tolist(), brightest, hashed.hexdigest()[:32])
        return picture._replace(pixels=overview, scale=scale, aspect=1.0, remark=remark, tiles=tiles)

    def cut(
        self, wholes: Dataset, cases: Sequence[Case], pictures: Sequence[Stored]
    ) -> tuple[Dataset, Tiling]:
        """A row for each tile of these images. One that could not be read has a single black tile."""
        source = wholes.source_as(PictureSource)
        found = [Tiles(*(stored.tiles or (1, 1, [(0, 0)], 0, ""))) for stored in pictures]
        whole = np.repeat(np.arange(len(found)), [len(tiles.corners) for tiles in found])
        corners = np.concatenate([tiles.corners for tiles in found])
        sizes = np.array([tiles[:2] for tiles in found])[whole]
        sides = np.minimum(self.side, sizes)
        opened = functools.lru_cache(_OPEN_FILES)(lambda file: self._open(cases[file]))

        def take(rows: np.ndarray) -> np.ndarray:
            batch = np.zeros((len(rows), *source.shape), source.dtype)
            for place in np.argsort(rows, kind="stable"):  # file by file, and from top to bottom
                if pictures[file := int(whole[row := rows[place]])].fault:
                    continue
                levels, decoded = opened(file)
                values = levels[0].region(*corners[row].tolist(), *sides[row].tolist())
                values = values if decoded else self.scale(cases[file].name, values).pixels
                if (spare := self.side - sides[row]).any():
                    values = np.pad(values, [(0, spare[0]), (0, spare[1]), (0, 0)])
                batch[place] = widened(fit_picture(values, source.recipe), source.dtype, source.range[1])
            return batch

        shrink = _OVERVIEW.width / sizes.max(1, keepdims=True)
        starts = (_OVERVIEW.width - sizes * shrink) / 2 + corners * shrink
        boxes = np.hstack([starts[:, ::-1], (starts + sides * shrink)[:, ::-1]])
        places = zip(wholes.ids[whole].tolist(), corners.tolist(), strict=True)
        ids = np.array([f"{name} at x={left}, y={top}" for name, (top, left) in places], object)
        tiles = Dataset(
            ids=ids,
            groups=ids,
            labels=wholes.labels[whole],
            classes=wholes.classes,
            take=take,
            source=source,
            digest=digest(wholes.digest, self.side, source.shape),
        )
        return tiles, Tiling(wholes, whole, boxes)

    def _open(self, case: Case) -> tuple[list[Any], Picture | None]:
        """The image's resolutions, and the picture if it had to be read whole."""
        (part,) = case.parts
        if isinstance(part, Path) and part.is_file() and (levels := open_slide(part)):
            return levels, None
        picture = self.decode(case)
        return [_Array(picture.pixels)], picture


def how_to_cut(side: int) -> str:
    """For the caller of an exported model."""
    return (
        f"Cut the image, at its own resolution, into tiles of {side}×{side} pixels. The last one of a row "
        "or a column overlaps its neighbour, and a smaller image is padded with black. Leave out the "
        f"background: the tiles whose means over blocks of {_BLOCK}×{_BLOCK} pixels vary by at most "
        f"{_FLAT:.0%} of white in each channel, and are all under {_DARK:.0%} or all over {_BRIGHT:.0%}. "
        "If that leaves none, keep the one that varies most. For this rule, the white of a 16-bit PNG or "
        "TIFF file is the largest value of the bits that it uses, such as 4095."
    )


def _starts(length: int, side: int) -> list[int]:
    """The last tile overlaps its neighbour, so that it ends at the edge.

    >>> _starts(10, 4), _starts(8, 4), _starts(3, 4)
    ([0, 4, 6], [0, 4], [0])
    """
    return [*range(0, length - side, side), max(0, length - side)]


def _block_means(pixels: np.ndarray, block: int) -> list[np.ndarray]:
    """For each channel. The blocks at the far edges may be smaller."""
    planes = np.moveaxis(pixels, 2, 0).astype(np.float32, order="C")
    return [np.asarray(Image.fromarray(plane).reduce(block)) for plane in planes]


def _paste(overview: np.ndarray, planes: list[np.ndarray], start: np.ndarray, end: np.ndarray) -> None:
    (top, left), (bottom, right) = start.astype(int), np.ceil(end).astype(int)
    spot = overview[top:bottom, left:right]
    for channel, plane in enumerate(planes):
        small = Image.fromarray(plane).resize(spot.shape[1::-1], Image.Resampling.BOX)
        spot[..., channel] = np.rint(np.asarray(small))
