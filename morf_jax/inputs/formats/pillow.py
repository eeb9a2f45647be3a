"""Reads PNG, JPEG, TIFF, BMP and WebP, upright and with bright meaning more."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from morf_jax.inputs.formats import IMAGE_FORMATS
from morf_jax.inputs.limits import MAX_PIXELS, DamagedFile, check_limit, decoding
from morf_jax.inputs.pixels import Picture, PixelRules, on_black, to_picture
from ordinal_jax.errors import InputError

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_PNG_DEPTH_AT = 24
_TOO_LARGE = "Shrink it, or save it as a tiled TIFF and give `tiles`."
_TAG = ExifTags.Base
_WHITE_IS_ZERO, _RGB, _PLANAR, _ALPHA = 0, 2, 2, 2


def picture(path: Path, recipe: PixelRules) -> Picture:
    # Given a path instead, Pillow maps the file, and scrambles a TIFF whose tags ask for a turn.
    with path.open("rb") as file:
        return pillow_picture(str(path), file, recipe)


def pillow_picture(name: str, file: IO[bytes], recipe: PixelRules) -> Picture:
    try:
        opened: Any = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{name} has far more pixels than the limit of {MAX_PIXELS:,}. {_TOO_LARGE}"
        ) from error
    except Image.UnidentifiedImageError as error:
        raise DamagedFile(name, f"cannot be read as {IMAGE_FORMATS}") from error
    with opened:
        if opened.format in ("TIFF", "WEBP"):
            pages = _largest_pages(opened)
            opened.seek(pages[recipe.slice_to_read(name, len(pages))])
        check_limit(name, opened.width * opened.height, MAX_PIXELS, "pixels", _TOO_LARGE)
        tags = getattr(opened, "tag_v2", {})
        if (values := _beyond_pillow(opened, tags, file)) is not None:
            upright = _upright(values, opened.getexif().get(_TAG.Orientation))
            found = to_picture(name, upright, recipe.window, recipe.float_white)
        else:
            found = opened_picture(name, opened, recipe)
        # Pillow undoes a TIFF's "white is zero" itself, but only up to 8 bits.
        inverted = tags.get(_TAG.PhotometricInterpretation) == _WHITE_IS_ZERO and _is_deep(opened)
        return found._replace(pixels=~found.pixels) if inverted else found


def opened_picture(name: str, opened: Image.Image, recipe: PixelRules) -> Picture:
    with decoding(name, "an image"):
        image = ImageOps.exif_transpose(opened)
    if _is_deep(image):
        return to_picture(name, np.asarray(image), recipe.window, recipe.float_white)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return to_picture(name, np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")))


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _largest_pages(opened: Image.Image) -> list[int]:
    """Smaller pages are thumbnails, or the levels of a pyramid."""
    areas = [page.width * page.height for page in ImageSequence.Iterator(opened)]
    return np.flatnonzero(np.equal(areas, max(areas))).tolist()


def _beyond_pillow(opened: Image.Image, tags: Any, file: IO[bytes]) -> np.ndarray | None:
    """The pixels of a file of over 8 bits that Pillow would cut to 8, or whose planes it would scramble."""
    file.seek(_PNG_DEPTH_AT)
    png = opened.format == "PNG" and not _is_deep(opened) and file.read(1) == bytes([16])
    planar, meaning = tags.get(_TAG.PlanarConfiguration) == _PLANAR, tags.get(_TAG.PhotometricInterpretation)
    tiff = np.max(tags.get(_TAG.BitsPerSample, 1)) > 8 and (meaning == _RGB or (planar and _is_deep(opened)))
    if not (png or tiff):
        return None
    import imagecodecs

    file.seek(0)
    if png:
        values = np.atleast_3d(imagecodecs.png_decode(file.read()))
        has_alpha = values.shape[2] in (2, 4)
    else:
        values = imagecodecs.tiff_decode(file.read(), index=opened.tell())
        values = np.moveaxis(values, 0, -1) if planar and values.ndim == 3 else np.atleast_3d(values)
        has_alpha = values.shape[2] > 3 and tuple(tags.get(_TAG.ExtraSamples, ()))[:1] in ((), (_ALPHA,))
    values = on_black(values[..., :4]) if has_alpha else values[..., :3]
    return values if (values != values[..., :1]).any() else values[..., :1]


def _upright(values: np.ndarray, orientation: int | None) -> np.ndarray:
    """EXIF's eight orientations."""
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
