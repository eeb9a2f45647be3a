"""Decodes a DICOM file into a picture, as a viewer shows it."""

from pathlib import Path
from typing import Any

import numpy as np
from pydicom.pixels import apply_color_lut, apply_modality_lut

from morf_jax.datasets.images.pixels import PixelRules, spread, to_picture
from morf_jax.datasets.scans.dicom import read_dicom, stored_pixels


def dicom_picture(path: Path, recipe: PixelRules) -> np.ndarray:
    tags = read_dicom(path)
    stored = stored_pixels(path, tags, recipe.slice_to_read(path, int(tags.get("NumberOfFrames") or 1)))
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        return to_picture(str(path), apply_color_lut(stored, tags)[..., :3], ())
    if stored.ndim == 3:
        return to_picture(str(path), stored, ())
    values = apply_modality_lut(stored, tags)
    window = (recipe.window if stored.itemsize > 1 else ()) or _own_window(tags)
    spare_bits = stored.dtype == np.uint16 or (stored.dtype == np.uint8 and tags.BitsStored < 8)
    if not window and spare_bits and np.array_equal(values, stored):
        window = (0, 2**tags.BitsStored - 1)
    picture = spread(values, *window)[..., None] if window else to_picture(str(path), values, ())
    return ~picture if tags.PhotometricInterpretation == "MONOCHROME1" else picture


def _own_window(tags: Any) -> tuple[float, ...]:
    """The first window that the file suggests, by the formula of DICOM PS3.3, C.11.2.1.2."""
    if tags.get("WindowCenter") is None or tags.get("WindowWidth") is None:
        return ()
    centre, width = (float(np.ravel(value)[0]) for value in (tags.WindowCenter, tags.WindowWidth))
    return (centre - width / 2, centre + width / 2 - 1) if width > 1 else ()
