"""Finds the files below a folder."""

import os
from pathlib import Path

from ordinal_jax.errors import InputError

_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini", "dicomdir")


def files_below(root: Path) -> list[Path]:
    """Every file, sorted, but hidden ones and systems' own. Links are followed, except round in a circle."""
    files = []
    for name, folders, names in os.walk(root, onerror=_refuse, followlinks=True):
        folder = Path(name)
        depth = len(folder.relative_to(root).parts)
        above = {path.resolve() for path in [folder, *folder.parents][: depth + 1]}
        folders[:] = [
            inner for inner in folders if _wanted(inner) and (folder / inner).resolve() not in above
        ]
        files += [folder / file for file in names if _wanted(file)]
    return sorted(files, key=Path.as_posix)


def _wanted(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename} cannot be read: {error.strerror}. Check the path.") from error
