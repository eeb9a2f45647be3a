"""Decodes image files into pictures, upright and with bright meaning more."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from morf_jax.datasets.damage import DamagedFile, decoding
from morf_jax.datasets.images.pixels import PixelRules, to_picture
from morf_jax.datasets.limits import MAX_PIXELS, check_limit
from morf_jax.datasets.scans.recognition import is_dicom, is_nifti
from ordinal_jax.errors import InputError

FORMATS = "PNG, JPEG, TIFF, BMP, DICOM or NIfTI"

Input = Path | np.ndarray | Image.Image

_PILLOW_ENDINGS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
_PILLOW_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _PILLOW_ENDINGS or is_nifti(path) or is_dicom(path)


def read_picture(path: Path, recipe: PixelRules) -> np.ndarray:
    """nibabel and pydicom are slow to import, so only their own files load them."""
    with decoding(path, "an image"):
        if is_nifti(path):
            from morf_jax.datasets.images.nifti import nifti_picture

            return nifti_picture(path, recipe)
        if is_dicom(path):
            from morf_jax.datasets.images.dicom import dicom_picture

            return dicom_picture(path, recipe)
        # Given a path instead, Pillow maps the file, and scrambles a TIFF whose tags ask for a turn.
        with path.open("rb") as file:
            return pillow_picture(str(path), file, recipe)


def pillow_picture(name: str, file: IO[bytes], recipe: PixelRules) -> np.ndarray:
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
            opened.seek(recipe.slice_to_read(name, opened.n_frames))
            inverted = opened.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0
        picture = opened_picture(name, opened, recipe)
        # Pillow undoes a TIFF's "white is zero" itself, but only up to 8 bits.
        return ~picture if inverted and opened.mode.startswith(("I", "F")) else picture


def opened_picture(name: str, opened: Image.Image, recipe: PixelRules) -> np.ndarray:
    with decoding(name, "an image"):
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):
        return to_picture(name, np.asarray(image), recipe.window, recipe.float_white)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return to_picture(name, np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")), ())
