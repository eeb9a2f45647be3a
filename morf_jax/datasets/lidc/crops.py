"""The crops file: one cube for each nodule, with its scores, in NumPy's .npz format."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from morf_jax.datasets.damage import decoding
from morf_jax.datasets.lidc.nodules import Nodule
from morf_jax.datasets.limits import MAX_CROPS_BYTES, check_limit
from morf_jax.datasets.options import CUBE, MAX_READERS
from ordinal_jax.errors import InputError
from ordinal_jax.files import replacing

KINDS = {"outline": "outlines", "slab": "CT slabs", "cube": "whole CT cubes"}

# Each array's type, and its shape after the first axis.
_LAYOUT: dict[str, tuple[type, tuple[int, ...]]] = {
    "volume": (np.int16, (CUBE,) * 3),
    "z_valid": (bool, (CUBE,)),
    "malignancy": (np.int8, (MAX_READERS,)),
    "malignancy_mean": (np.float32, ()),
    "n_readers": (np.int8, ()),
    "nodule_id": (str, ()),
    "patient_id": (str, ()),
    "series_uid": (str, ()),
    "diameter_mm": (np.float32, ()),
    "slice_spacing_mm": (np.float32, ()),
}
_REMEDY = "Write the file again with launch.prepare, or see docs/image-datasets.md for its format."


@dataclass(frozen=True)
class Crops:
    """Arrays with one row for each nodule.

    Attributes:
        kind: "cube" is CT throughout; "slab" only where a slice cuts the nodule; "outline" is a mask.
        crop: the rule that sized the cubes.
        left_out: an id and a reason for each scan or nodule that is not here.
    """

    arrays: Mapping[str, np.ndarray]
    kind: str
    crop: str
    left_out: tuple[tuple[str, str], ...] = ()

    def __len__(self) -> int:
        return len(self.arrays["volume"])

    def with_readers(self, least: int) -> "Crops":
        """Leaves out the nodules that fewer readers rated."""
        if least == 1:
            return self
        if "n_readers" not in self.arrays:
            raise InputError("The crops have no array n_readers. Drop --min_readers.")
        kept = self.arrays["n_readers"] >= least
        reason = f"fewer than {least} readers rated it"
        dropped = tuple((name, reason) for name in self.arrays["nodule_id"][~kept].tolist())
        arrays = {name: array[kept] for name, array in self.arrays.items()}
        return replace(self, arrays=arrays, left_out=self.left_out + dropped)


class _Scan(Protocol):
    @property
    def patient(self) -> str: ...
    @property
    def series_uid(self) -> str: ...
    @property
    def slice_z(self) -> np.ndarray: ...


def crop_record(
    name: str, nodule: Nodule, scan: _Scan, cube: np.ndarray, valid: np.ndarray
) -> dict[str, Any]:
    """One nodule's row of each array."""
    return {
        "volume": cube,
        "z_valid": valid,
        "malignancy": np.pad(nodule.scores, (0, MAX_READERS - len(nodule.scores))),
        "malignancy_mean": np.mean(nodule.scores),
        "n_readers": len(nodule.scores),
        "nodule_id": name,
        "patient_id": scan.patient,
        "series_uid": scan.series_uid,
        "diameter_mm": nodule.diameter_mm,
        "slice_spacing_mm": np.median(np.abs(np.diff(scan.slice_z))),
    }


def stack_records(
    records: Sequence[Mapping[str, Any]], left_out: Sequence[tuple[str, str]], kind: str, crop: str
) -> Crops:
    arrays: dict[str, np.ndarray] = {
        name: np.array([record[name] for record in records], dtype).reshape(-1, *shape)
        for name, (dtype, shape) in _LAYOUT.items()
    }
    return Crops(arrays, kind, crop, tuple(left_out))


def join_crops(parts: Sequence[Crops]) -> Crops:
    arrays = {name: np.concatenate([part.arrays[name] for part in parts]) for name in _LAYOUT}
    return replace(parts[0], arrays=arrays, left_out=tuple(row for part in parts for row in part.left_out))


def write_crops(path: Path, crops: Crops) -> None:
    left_out = np.array(crops.left_out, str).reshape(-1, 2)
    arrays: dict[str, Any] = {**crops.arrays, "kind": crops.kind, "crop": crops.crop, "left_out": left_out}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)


def read_crops(path: Path) -> Crops:
    """Reads and checks a crops file. Only `volume` and `nodule_id` must be there."""
    stored = _read_arrays(path)
    arrays = {name: stored[name] for name in _LAYOUT if name in stored}
    require_arrays(path, arrays, "volume", "nodule_id")
    _check_layout(path, arrays)
    arrays |= {name: arrays[name].astype(str) for name in arrays if _LAYOUT[name][0] is str}
    arrays["volume"] = _whole_numbers(path, arrays["volume"], arrays["nodule_id"])
    padded = "z_valid" in arrays and not arrays["z_valid"].all()
    kind, crop = str(stored.get("kind", "slab" if padded else "cube")), str(stored.get("crop", "32mm"))
    left_out = stored.get("left_out", np.empty((0, 2)))
    if kind not in KINDS or crop not in ("32mm", "diameter") or left_out.shape[1:] != (2,):
        raise InputError(
            f"{path}: its array kind ({kind}), crop ({crop}) or left_out is not valid. {_REMEDY}"
        )
    return Crops(arrays, kind, crop, tuple(map(tuple, left_out.tolist())))


def require_arrays(path: Path | str, arrays: Mapping[str, np.ndarray], *names: str) -> None:
    if missing := [name for name in names if name not in arrays]:
        raise InputError(f"{path} has no array {' or '.join(missing)}. {_REMEDY}")


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a crops file (.npz), or a folder of DICOM and XML.")
    with decoding(path, "a crops file (.npz): it is cut short, or of another format"):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_limit(path, size, MAX_CROPS_BYTES, "bytes unpacked")
        with np.load(path) as stored:
            return {name: np.asarray(stored[name]) for name in stored}


def _check_layout(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    for name, array in arrays.items():
        dtype, shape = _LAYOUT[name]
        if array.shape != (*arrays["volume"].shape[:1], *shape):
            wanted = " × ".join(map(str, ("nodules", *shape)))
            raise InputError(f"{path}: {name} has the shape {array.shape}, not {wanted}. {_REMEDY}")
        if dtype is not str and array.dtype.kind not in "biuf":
            raise InputError(f"{path}: {name} holds {array.dtype}, not numbers. {_REMEDY}")


def _whole_numbers(path: Path, volume: np.ndarray, ids: np.ndarray) -> np.ndarray:
    if volume.dtype == np.int16 or not len(volume):
        return volume
    if not (usable := (np.abs(volume) <= np.iinfo(np.int16).max).all((1, 2, 3))).all():
        raise InputError(
            f"{path}: volume has NaN pixels, or values far beyond any HU, in {(~usable).sum()} nodules, "
            f"first in {ids[~usable][0]}. Remove those nodules, or fill the pixels with -1024."
        )
    if volume.dtype.kind == "f" and volume.min() > -100 and not np.array_equal(volume, np.rint(volume)):
        raise InputError(f"{path}: volume holds fractions and no air, so it seems rescaled. Store HU.")
    return np.rint(volume).astype(np.int16)
