"""Decodes one slice of a NIfTI file into a picture."""

from pathlib import Path

import numpy as np
from nibabel import orientations

from morf_jax.datasets.images.pixels import PixelRules, to_picture
from morf_jax.datasets.limits import MAX_PIXELS, check_limit
from morf_jax.datasets.scans.nifti import read_nifti


def nifti_picture(path: Path, recipe: PixelRules) -> np.ndarray:
    """Turned as a radiologist expects: the front or the head is up, and the patient's left is right."""
    image = read_nifti(path)
    turn = orientations.ornt_transform(
        orientations.io_orientation(image.affine), orientations.axcodes2ornt("LPI")
    )
    across = image.shape.index(1) if 1 in image.shape else int(turn[:, 0].argmax())
    count = image.shape[across]
    check_limit(path, int(np.prod(image.shape)) // count, MAX_PIXELS, "pixels")
    index = recipe.slice_to_read(path, count)
    index = index if turn[across, 1] > 0 else count - 1 - index
    values = image.dataobj[(slice(None),) * across + (slice(index, index + 1),)]
    upright = orientations.apply_orientation(values, turn).squeeze(int(turn[across, 0])).T
    return to_picture(str(path), upright, recipe.window, recipe.float_white)
