"""The table of file formats, and what a reader of one must do. A reader is imported for its first file.

A reader is a module. If its format is an array with a place in the patient, it has only
`voxels(path) -> Voxels`, from which both pictures and scans are made. Any other has
`picture(path, recipe) -> Picture`, or `scans(path, request) -> list[Scan]` with one for each channel, or
both. It may raise anything for a damaged file. Another package adds formats by naming a list of `Format` in
the entry point `morf_jax.formats`.
"""

import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from morf_jax.inputs.geometry import Scan
from morf_jax.inputs.limits import MAX_FILE_BYTES, DamagedFile, absence, check_limit, decoding
from morf_jax.inputs.pixels import Picture, PixelRules
from morf_jax.inputs.walk import files_below
from ordinal_jax.errors import InputError


class Format(NamedTuple):
    """`axes` has 2 if its files may be flat images, and 3 if they may be volumes."""

    name: str
    module: str
    endings: tuple[str, ...]
    axes: tuple[int, ...] = (2, 3)


class Request(NamedTuple):
    """What is wanted of a file or a folder of volumes.

    Attributes:
        series_uid, phase: choose among a folder's DICOM slices. A phase is a tag's value: "EchoTime=4.6".
        array_spacing: that of an array, which does not say.
        mask: whether it is read as a mask, which may be a single slice or have several layers.
        segments: the numbers or labels of a mask's segments that count. Without any, all do.
    """

    series_uid: str = ""
    phase: str = ""
    array_spacing: tuple[float, ...] = ()
    mask: bool = False
    segments: tuple[str, ...] = ()


_PILLOW_ENDINGS = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".svs", ".bmp", ".webp")
_PILLOW = Format("PNG, JPEG, TIFF, BMP, WebP", f"{__name__}.pillow", _PILLOW_ENDINGS, (2,))
_DICOM = Format("DICOM", f"{__name__}.dicom", (".dcm", ".dicom", ".ima"))
FORMATS = (
    _PILLOW,
    _DICOM,
    Format("NIfTI", f"{__name__}.nifti", (".nii", ".nii.gz")),
    Format("NRRD", f"{__name__}.nrrd", (".nrrd", ".nhdr")),
    Format("MetaImage", f"{__name__}.metaimage", (".mha", ".mhd")),
    Format(".npy", f"{__name__}.npy", (".npy",), (3,)),
)
IMAGE_FORMATS, VOLUME_FORMATS = (
    " or ".join(", ".join(one.name for one in FORMATS if axes in one.axes).rsplit(", ", 1)) for axes in (2, 3)
)
FLAT = "For flat images, give `dataset=images`."

_HEADERS, _HEADERS_DATA = (".mhd", ".nhdr"), re.compile(r"\.(z?raw(\.gz|\.bz2)?|txt)$", re.IGNORECASE)
_PREAMBLE_BYTES = 128
# A tag of the group 0002 or 0008, in either byte order, and then the letters of its type or a short length.
_FIRST_TAG = re.compile(rb"([\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20])([A-Z]{2}|[\0-\xff]\0\0\0)")
_DICOM_INDEX = re.compile(rb"\x02\0\x02\0UI\x14\x001\.2\.840\.10008\.1\.3\.10")  # the class of a DICOMDIR


@cache
def _installed() -> tuple[Format, ...]:
    return (*FORMATS, *(one for point in entry_points(group="morf_jax.formats") for one in point.load()))


def _by_ending(path: Path) -> Format | None:
    name = path.name.lower()
    return next((one for one in _installed() if name.endswith(one.endings)), None)


def _start(path: Path) -> bytes:
    """A file that may not be opened counts as DICOM, since reading it will then give the cause."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(2 * _PREAMBLE_BYTES)
    except PermissionError:
        return bytes(_PREAMBLE_BYTES) + b"DICM"


def _format(path: Path) -> Format | None:
    """Scanners often write no ending, and old ones no preamble, so DICOM is known by its first bytes too."""
    if (named := _by_ending(path)) not in (None, _PILLOW):
        return named
    start = _start(path)
    dicom = start.startswith(b"DICM", _PREAMBLE_BYTES) or _FIRST_TAG.match(start)
    return _DICOM if dicom and not _DICOM_INDEX.search(start) else named


def is_dicom(path: Path) -> bool:
    return _format(path) is _DICOM


def is_image(path: Path) -> bool:
    return (found := _by_ending(path) or _format(path)) is not None and 2 in found.axes


def is_volume_file(path: Path) -> bool:
    """A volume, or in DICOM perhaps one of its slices."""
    return (found := _format(path)) is not None and 3 in found.axes


def is_companion(path: Path) -> bool:
    """Whether the file only serves others: an index of DICOM files, or the voxels beside a header."""
    if _HEADERS_DATA.search(path.name):
        return any(path.with_name(_HEADERS_DATA.sub(ending, path.name)).exists() for ending in _HEADERS)
    return _by_ending(path) is None and _DICOM_INDEX.search(_start(path)) is not None


def files_of(path: Path) -> list[Path]:
    """All the files on which reading this file or folder depends."""
    if path.is_dir():
        return files_below(path)
    if path.name.lower().endswith(_HEADERS) and (found := _by_ending(path)):
        with suppress(InputError), decoding(path, found.name):
            return [path, import_module(found.module).voxels(path).data]
    return [path]


def read_picture(path: Path, recipe: PixelRules) -> Picture:
    with decoding(path, "an image"):
        found = _checked_format(path)
        reader = import_module((found if found and 2 in found.axes else _PILLOW).module)
        return (
            reader.voxels(path).picture(recipe) if hasattr(reader, "voxels") else reader.picture(path, recipe)
        )


def open_scans(path: Path, request: Request) -> list[Scan]:
    """One for each channel of a file, or of a folder of DICOM slices. No voxel is read yet."""
    with decoding(path, "a volume"):
        found = _DICOM if path.is_dir() else _checked_format(path)
    if found is None:
        raise InputError(f"{path} is not {VOLUME_FORMATS}. Convert it to NIfTI.")
    if 3 not in found.axes:
        raise InputError(f"{path} is a flat image. {FLAT}")
    reader = import_module(found.module)
    with decoding(path, found.name):
        return (
            [reader.voxels(path).scan(request)] if hasattr(reader, "voxels") else reader.scans(path, request)
        )


def _checked_format(path: Path) -> Format | None:
    if not path.is_file():
        raise DamagedFile(path, absence(path))
    check_limit(path, path.stat().st_size, MAX_FILE_BYTES, "bytes")
    return _format(path)
