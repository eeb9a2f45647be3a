"""`Model.explain`: a heat map for each image, in memory or in files that replace nothing but their like."""

import collections
import io
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import ImageSource, Source, VolumeSource
from ordinal_jax.errors import InputError
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.progress import log, progress_bar
from ordinal_jax.runs import outputs

_INFIX = ".heat"
_ENDING = f"{_INFIX}.png"
_MARK = "Software", "morf-jax heat map"
_FILE_ENDING = re.compile(r"\.([a-z]{3,5}|jp2|nii\.gz)$", re.IGNORECASE)


def check(source: Source, folder: Path | None, data: Path | None) -> None:
    if not isinstance(source, ImageSource | VolumeSource):
        raise InputError("`explain` draws heat maps over images, and this model takes none. Drop it.")
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"`explain={folder}` is a file. Name a folder.")
    if folder and data and folder.resolve().is_relative_to(data.resolve()):
        raise InputError(
            f"`explain={folder}` lies in the input's folder, where its heat maps would later be read as "
            "images. Choose another folder."
        )


def explain(predictor: Predictor, dataset: Dataset, folder: Path | None) -> dict[str, Image.Image | Path]:
    """Beside each picture in `folder` lies the reader's `overlay`, if it has one."""
    from ordinal_jax.report import case_pictures, pictures  # matplotlib is slow to import

    rows = np.arange(len(dataset)) if dataset.unreadable is None else np.flatnonzero(~dataset.unreadable)
    ids, overlay = dataset.ids[rows].tolist(), dataset.views.overlay
    kinds = {_ENDING: outputs.Kind("heat map", (".png",), _is_heat_map)}
    if overlay:
        kinds[_INFIX + overlay.ending] = outputs.Kind(
            "heat map", (Path(f"x{overlay.ending}").suffix,), overlay.is_ours
        )
    stems = [folder / stem for stem in file_stems(ids)] if folder else []
    for stem, (ending, kind) in itertools.product(stems, kinds.items()):
        outputs.check(Path(f"{stem}{ending}"), kind, name="explain")
    made = pictures.heat_maps(predictor, dataset, rows)
    if dataset.cases:
        made = ((one.picture, np.empty(0)) for one in case_pictures.decided(predictor, dataset, rows))
    with progress_bar(made, desc="Heat maps", total=len(rows), leave=False) as maps:
        if folder is None:
            return {name: picture for name, (picture, _) in zip(ids, maps, strict=True)}
        for row, stem, (picture, heat) in zip(rows.tolist(), stems, maps, strict=True):
            contents = [_as_png(picture), *([overlay.encode(row, heat)] if overlay else [])]
            for (ending, kind), content in zip(kinds.items(), contents, strict=True):
                with outputs.writing(Path(f"{stem}{ending}"), kind, name="explain") as partial:
                    partial.write_bytes(content)
    log.info(f"Wrote {len(stems):,} heat maps to {folder}")
    return {name: Path(f"{stem}{_ENDING}") for name, stem in zip(ids, stems, strict=True)}


def file_stems(ids: Sequence[str]) -> list[str]:
    """The input's paths, made to stay inside a folder and to differ even where capitals do not count.

    Paths that start elsewhere lose the folders that they all share. An ending stays where it tells two apart.

    >>> file_stems(["mild/a.jpg", "mild/a.png", "mild/b.nii.gz", "1.2.840", "1.2.840"])
    ['mild/a.jpg', 'mild/a.png', 'mild/b', '1.2.840', '1.2.840-2']
    >>> file_stems(["/scans/new/mild/a.png", "/scans/new/severe/a.png", "../../b.png"])
    ['scans/new/mild/a', 'scans/new/severe/a', 'b']
    >>> file_stems(["/scans/new/mild/a.png", "/scans/new/severe/a.png"])
    ['mild/a', 'severe/a']
    """
    parts = [[part for part in re.split(r"[/\\:]", name) if part.strip(".")] or ["image"] for name in ids]
    elsewhere = all(re.match(r"[/\\]|\.\.|\w:", name) for name in ids)
    folders = zip(*(one[:-1] for one in parts), strict=False) if elsewhere else ()
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, folders)))
    paths = ["/".join(one[shared:]) for one in parts]
    short = {path: _FILE_ENDING.sub("", path) or path for path in paths}
    claims = collections.Counter(stem.casefold() for stem in short.values())
    stems: dict[str, str] = {}
    for path in paths:
        stem = wanted = short[path] if claims[short[path].casefold()] == 1 else path
        copies = itertools.count(2)
        while stem.casefold() in stems:
            stem = f"{wanted}-{next(copies)}"
        stems[stem.casefold()] = stem
    return list(stems.values())


def _as_png(picture: Image.Image) -> bytes:
    mark, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
    mark.add_text(*_MARK)
    picture.save(buffer, "png", pnginfo=mark, compress_level=1)
    return buffer.getvalue()


def _is_heat_map(path: Path) -> bool:
    with Image.open(path) as image:
        return image.info.get(_MARK[0]) == _MARK[1]
