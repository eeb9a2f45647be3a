"""`Model.explain`: a heat map for each image, in memory or in files that replace nothing but their like."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, PngImagePlugin

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import ImageSource, Source, VolumeSource
from ordinal_jax.errors import InputError
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.files import replacing
from ordinal_jax.progress import log

_ENDING = ".heat.png"
_MARK = "Software", "morf-jax heat map"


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
    from ordinal_jax.report.heat_maps import heat_maps  # matplotlib is slow to import

    rows = np.arange(len(dataset)) if dataset.unreadable is None else np.flatnonzero(~dataset.unreadable)
    ids, maps = dataset.ids[rows].tolist(), heat_maps(predictor, dataset, rows)
    if folder is None:
        return dict(zip(ids, maps, strict=True))
    paths = [folder / name for name in file_names(ids)]
    if taken := [path for path in paths if path.exists() and not _is_heat_map(path)]:
        raise InputError(
            f"`explain={folder}` would replace {taken[0]}, which is no heat map. Choose another folder."
        )
    mark = PngImagePlugin.PngInfo()
    mark.add_text(*_MARK)
    for path, image in zip(paths, maps, strict=True):
        with replacing(path) as partial:
            image.save(partial, pnginfo=mark, compress_level=1)
    log.info(f"Wrote {len(paths):,} heat maps to {folder}")
    return dict(zip(ids, paths, strict=True))


def file_names(ids: Sequence[str]) -> list[str]:
    """Relative paths that stay inside their folder, and differ even where capitals do not count.

    >>> file_names(["mild/a.jpg", "mild/A.png", "../../b.png", "/scans/1.2.840"])
    ['mild/a.heat.png', 'mild/A-2.heat.png', 'b.heat.png', 'scans/1.2.840.heat.png']
    """
    names: dict[str, str] = {}
    for given in ids:
        parts = [part for part in re.split(r"[/\\:]", given) if part.strip(".")]
        stem = re.sub(r"\.([A-Za-z]{3,5}|nii\.gz)$", "", str(PurePosixPath(*parts or ["image"])))
        name, copy = stem, 1
        while name.casefold() in names:
            copy += 1
            name = f"{stem}-{copy}"
        names[name.casefold()] = name + _ENDING
    return list(names.values())


def _is_heat_map(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.info.get(_MARK[0]) == _MARK[1]
    except OSError:
        return False
