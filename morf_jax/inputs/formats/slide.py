"""Reads regions of a large TIFF, such as a scanned slide, by decoding only its tiles or strips there."""

import functools
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from morf_jax.inputs.limits import MAX_PIXELS, MAX_SLIDE_PIXELS, DamagedFile, check_limit, decoding
from morf_jax.inputs.pixels import on_black

_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_KEPT_BYTES = 2**26
_HARMLESS_BYTES, _MAX_SWELLING = 2**32, 500
"""Blank glass shrinks to a 150th as JPEG. No slide that holds any tissue shrinks as far as this."""
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _YCBCR = 0, 1, 2, 6
_ALPHA, _JPEG = 2, (6, 7, 33003)


class Level:
    """One resolution of the file. The segments that were decoded last are kept."""

    def __init__(self, path: Path, page: Any) -> None:
        self._path, self._page = path, page
        self.shape = page.imagelength, page.imagewidth
        self._steps = _segment_size(page)
        size = math.prod(self._steps) * page.samplesperpixel * page.dtype.itemsize
        self._segment = functools.lru_cache(max(1, _KEPT_BYTES // size))(
            functools.partial(_segment, path, page, page.decode, page.jpegtables, page.jpegheader)
        )

    def region(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        """`(height, width, 1 or 3)`, with bright meaning more. A segment that the file lacks is black."""
        page, (down, across) = self._page, self._steps
        values = np.zeros((height, width, page.samplesperpixel), page.dtype)
        for row in range(top // down, -(-(top + height) // down)):
            for column in range(left // across, -(-(left + width) // across)):
                with decoding(self._path, "TIFF"):
                    segment = self._segment(row * -(-self.shape[1] // across) + column)
                if segment is not None:
                    y, x = row * down - top, column * across - left
                    part = segment[0, max(-y, 0) : height - y, max(-x, 0) : width - x]
                    values[max(y, 0) :, max(x, 0) :][: len(part), : part.shape[1]] = part
        colours = 3 if page.photometric in (_RGB, _YCBCR) else 1
        if page.extrasamples[:1] == (_ALPHA,):
            return on_black(values[..., : colours + 1])
        return ~values[..., :1] if page.photometric == _WHITE_IS_ZERO else values[..., :colours]


def open_slide(path: Path) -> list[Level] | None:
    """Its resolutions, finest first, or None for a file that is better read whole. Only headers are read."""
    with decoding(path, "an image"), path.open("rb") as file:
        if file.read(4) not in _MAGIC:
            return None
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as tiff:
        largest = max(tiff.series, key=lambda series: series.keyframe.size)
        pages = [level.keyframe for level in largest.levels]
        pixels = pages[0].imagelength * pages[0].imagewidth
        odd = "several planes" if len(largest.pages) > 1 else _oddity(pages[0])
        if pixels <= MAX_PIXELS and (odd or not (pages[0].is_tiled or len(pages) > 1)):
            return None
        check_limit(path, pixels, MAX_SLIDE_PIXELS, "pixels")
        if odd:
            raise DamagedFile(
                path, f"has {odd}. So large a TIFF must be tiled, and of 8 or 16 bits in grey or RGB"
            )
        if pages[0].nbytes > max(_HARMLESS_BYTES, _MAX_SWELLING * tiff.filehandle.size):
            raise DamagedFile(
                path, f"would unpack to over {_MAX_SWELLING} times its size: it is cut short, or blank"
            )
        ends = np.add(pages[0].dataoffsets, pages[0].databytecounts)
        if len(ends) < math.prod(pages[0].chunked) or ends.max() > tiff.filehandle.size:
            raise DamagedFile(path, "is cut short")
        return [Level(path, page) for page in pages if not _oddity(page)]


def _oddity(page: Any) -> str:
    """What keeps this page from being read by region, or ""."""
    plain = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB)
    plain |= page.photometric == _YCBCR and page.compression in _JPEG
    if not (plain and page.bitspersample in (8, 16) and page.dtype.kind == "u"):
        return "an unusual kind of pixel"
    if page.shaped[:2] != (1, 1) or (
        page.samplesperpixel > 1 + len(page.extrasamples) and page.photometric < _RGB
    ):
        return "several planes"
    if page.photometric < _RGB and page.extrasamples not in ((), (_ALPHA,)):
        return "several channels"
    if page.tags.valueof("Orientation", 1) != 1:
        return "a tag that turns it"
    return "a strip or tile too large to decode" if math.prod(_segment_size(page)) > MAX_PIXELS else ""


def _segment_size(page: Any) -> tuple[int, int]:
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)


def _segment(path: Path, page: Any, decode: Any, tables: Any, header: Any, index: int) -> np.ndarray | None:
    """The file is opened for each, so that threads share no position and thousands of slides no handle."""
    if not (page.dataoffsets[index] and page.databytecounts[index]):
        return None
    with path.open("rb") as file:
        file.seek(page.dataoffsets[index])
        content = file.read(page.databytecounts[index])
    return decode(content, index, jpegtables=tables, jpegheader=header)[0]
