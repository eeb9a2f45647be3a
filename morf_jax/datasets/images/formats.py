"""Decodes image files into pictures, upright and with bright meaning more."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from nibabel import orientations
from PIL import ExifTags, Image, ImageOps
from pydicom.pixels import apply_color_lut, apply_modality_lut

from morf_jax.datasets.damage import DamagedFile, decoding
from morf_jax.datasets.images.pixels import Recipe, spread, to_picture
from morf_jax.datasets.limits import MAX_PIXELS, check_limit
from morf_jax.datasets.scans.dicom import is_dicom, read_dicom, stored_pixels
from morf_jax.datasets.scans.nifti import is_nifti, read_nifti
from ordinal_jax.errors import InputError

FORMATS = "PNG, JPEG, TIFF, BMP, DICOM or NIfTI"

_PILLOW_ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
_PILLOW_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _PILLOW_ENDINGS or is_nifti(path) or is_dicom(path)


def read_picture(path: Path, recipe: Recipe) -> np.ndarray:
    with decoding(path, "an image"):
        if is_nifti(path):
            return _nifti_picture(path, recipe)
        if is_dicom(path):
            return _dicom_picture(path, recipe)
        # Given a path instead, Pillow maps the file, and scrambles a TIFF whose tags ask for a turn.
        with path.open("rb") as file:
            return pillow_picture(str(path), file, recipe)


def _slice_to_read(name: Path | str, count: int, recipe: Recipe) -> int:
    if count > 1 and not recipe.middle_slice:
        raise InputError(f"{name} has {count} slices. Save one to a file, or train with --middle_slice.")
    return count // 2


def pillow_picture(name: str, file: IO[bytes], recipe: Recipe) -> np.ndarray:
    try:
        opened: Any = Image.open(file, formats=_PILLOW_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{name} has far more pixels than the limit of {MAX_PIXELS:,}. Shrink it."
        ) from error
    except Image.UnidentifiedImageError as error:
        raise DamagedFile(name, f"cannot be read as {FORMATS}") from error
    with opened:
        check_limit(name, opened.width * opened.height, MAX_PIXELS, "pixels")
        inverted = False
        if opened.format == "TIFF":
            opened.seek(_slice_to_read(name, opened.n_frames, recipe))
            inverted = opened.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):
        # Pillow undoes a TIFF's "white is zero" itself, but only up to 8 bits.
        picture = to_picture(name, np.asarray(image), recipe.window)
        return ~picture if inverted else picture
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return to_picture(name, np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")), ())


def _dicom_picture(path: Path, recipe: Recipe) -> np.ndarray:
    tags = read_dicom(path)
    stored = stored_pixels(path, tags, _slice_to_read(path, int(tags.get("NumberOfFrames") or 1), recipe))
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        return to_picture(str(path), apply_color_lut(stored, tags)[..., :3], ())
    if stored.ndim == 3:
        return to_picture(str(path), stored, ())
    values = apply_modality_lut(stored, tags)
    window = (recipe.window if stored.itemsize > 1 else ()) or _own_window(tags)
    if not window and stored.dtype == np.uint16 and np.array_equal(values, stored):
        window = (0, 2**tags.BitsStored - 1)
    picture = spread(values, *window)[..., None] if window else to_picture(str(path), values, ())
    return ~picture if tags.PhotometricInterpretation == "MONOCHROME1" else picture


def _own_window(tags: Any) -> tuple[float, ...]:
    """The first window that the file suggests, by the formula of DICOM PS3.3, C.11.2.1.2."""
    if tags.get("WindowCenter") is None or tags.get("WindowWidth") is None:
        return ()
    centre, width = (float(np.ravel(value)[0]) for value in (tags.WindowCenter, tags.WindowWidth))
    return (centre - width / 2, centre + width / 2 - 1) if width > 1 else ()


def _nifti_picture(path: Path, recipe: Recipe) -> np.ndarray:
    """Turned as a radiologist expects: the front or the head is up, and the patient's left is right."""
    image = read_nifti(path)
    turn = orientations.ornt_transform(
        orientations.io_orientation(image.affine), orientations.axcodes2ornt("LPI")
    )
    across = image.shape.index(1) if 1 in image.shape else int(turn[:, 0].argmax())
    count = image.shape[across]
    check_limit(path, int(np.prod(image.shape)) // count, MAX_PIXELS, "pixels")
    index = _slice_to_read(path, count, recipe)
    index = index if turn[across, 1] > 0 else count - 1 - index
    values = image.dataobj[(slice(None),) * across + (slice(index, index + 1),)]
    upright = orientations.apply_orientation(values, turn).squeeze(int(turn[across, 0])).T
    return to_picture(str(path), upright, recipe.window)
