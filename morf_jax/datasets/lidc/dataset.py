"""`dataset=lidc`: nodules graded benign, unsure or malignant by their readers' mean score.

Each source's reader is imported where it is needed, so that a run from the cache starts without them.
"""

from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from morf_jax.datasets.lidc.crops import (
    KINDS,
    OUTLINE_WHITE,
    Crops,
    cached_crops,
    check_crops_file,
    read_crops,
    require_arrays,
)
from morf_jax.datasets.options import CUBE, CentreOptions, CropOptions, LidcOptions
from morf_jax.inputs.assembly import with_left_out
from morf_jax.inputs.grades import listed_labels, with_classes
from morf_jax.inputs.walk import files_below
from ordinal_jax.cache import digest, file_digest
from ordinal_jax.data.dataset import UNLABELLED, Account, Cohort, Dataset, Views
from ordinal_jax.data.readers import Readers
from ordinal_jax.data.sources import ImageSource, Schema, VolumeSource
from ordinal_jax.data.tables.reading import is_table, read_table
from ordinal_jax.data.tables.table import Table
from ordinal_jax.errors import InputError
from ordinal_jax.export.front_end import FrontEnd, prepared
from ordinal_jax.notes import Note, info, warning

CLASSES = ("benign", "unsure", "malignant")
SCORE_CUTS = (2.5, 3.5)

_MIDDLE = 15
_LUNG_HU = -300
_AIR_HU = -900
_ROUNDING = 0.01
_NEW_SCAN = (
    "For a new scan, give a CSV file with the columns path, x, y and z: the scan and a nodule's centre."
)


@dataclass(frozen=True, kw_only=True)
class NoduleSource(ImageSource):
    """The central planes of cubes of a `kind` in `KINDS`, cut by the rule `crop`."""

    FRONT_END = f"{__name__}:front_end"

    crop: str

    @property
    def planes(self) -> int:
        return self.shape[2]


@dataclass(frozen=True, kw_only=True)
class CubeSource(VolumeSource):
    """Those cubes whole. Under `crop=diameter` each has its own spacing, and 1 mm stands for them all."""

    FRONT_END = f"{__name__}:front_end"

    kind: str
    crop: str

    @property
    def planes(self) -> int:
        return self.shape[0]


Source = CubeSource | NoduleSource


def front_end(source: Source, dtype: str, bits: int | None) -> FrontEnd:
    span = "32 mm" if source.crop == "32mm" else "twice its diameter"
    values = "its outline" if source.kind == "outline" else "Hounsfield units, which are not cut off"
    first = _first_plane(source.planes)
    steps = [
        f"Resample a cube of {CUBE} voxels a side that spans {span} around the nodule, as launch.prepare "
        f"does, with axial planes first. It holds {values}."
    ]
    if isinstance(source, NoduleSource):
        steps.append(f"Its planes {first} to {first + source.planes - 1}, counted from 0, are the channels.")
    return prepared(source, dtype, *steps)


def _first_plane(planes: int) -> int:
    return _MIDDLE - (planes - 1) // 2


def load(options: LidcOptions) -> Dataset:
    crops = prepare(options)
    black, white = (0, OUTLINE_WHITE) if crops.kind == "outline" else map(int, options.window)
    facts: dict[str, Any] = {"kind": crops.kind, "range": (black, white), "crop": crops.crop}
    source = (
        CubeSource(shape=(CUBE, CUBE, CUBE, 1), spacing=(1.0, 1.0, 1.0), **facts)
        if options.as_volumes
        else NoduleSource(shape=(CUBE, CUBE, options.planes), **facts)
    )
    return _rated_dataset(str(options.data), crops, source, labelled=True)


def prepare(options: CropOptions) -> Crops:
    """The crops that `data` holds or, without it, the outlines."""
    crops = _open_to_train(options.data, options.crop or "32mm")
    if options.crop not in (None, crops.crop):
        raise InputError(
            f"{options.data} was cut with `crop={crops.crop}`. Drop `crop`, or prepare it again."
        )
    return _not_empty(str(options.data), crops.with_readers(options.min_readers))


def read(path: Path, schema: Schema[Source], options: CentreOptions, labelled: bool) -> Dataset:
    """Reads a crops file, a download of LIDC-IDRI, or a table of scans and nodule centres."""
    return with_classes(_read(path, schema.source, options, labelled), schema.classes)


def _read(path: Path, source: Source, options: CentreOptions, labelled: bool) -> Dataset:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a crops file (.npz) or a list of nodules (.csv).")
    if path.is_file() and path.suffix.lower() != ".npz":
        _check_kind(path, "cube", source)
        if not is_table(path):
            raise InputError(f"{path} is no crops file (.npz) and no list of nodules. {_NEW_SCAN}")
        return _listed_nodules(read_table(path, options), source, options, labelled)
    if path.is_dir():
        _check_kind(path, "cube", source)
        if not any(file.suffix.lower() == ".xml" for file in files_below(path)):
            raise InputError(f"{path} has no XML file that says where the nodules are. {_NEW_SCAN}")
    crops = _open(path, source.crop)
    _check_kind(path, crops.kind, source)
    if crops.crop != source.crop:
        raise InputError(
            f"{path} was cut with `crop={crops.crop}`, and the model's nodules with `crop={source.crop}`. "
            "Prepare it again with the model's rule."
        )
    return _rated_dataset(str(path), _not_empty(str(path), crops), replace(source, kind=crops.kind), labelled)


def _listed_nodules(table: Table, source: Source, options: CentreOptions, labelled: bool) -> Dataset:
    from morf_jax.datasets.lidc.centres import centre_crops

    labels = listed_labels(table, CLASSES, labelled)
    crops, faults, overlay = centre_crops(table, source.crop, options, every_one=labelled)
    dataset = _dataset(crops, replace(source, kind="cube"), labels)
    if faults:
        remarks = np.array([faults.get(row, remark) for row, remark in enumerate(_remarks(crops))])
        dataset = replace(dataset, remarks=remarks, unreadable=np.isin(np.arange(len(dataset)), list(faults)))
    whole = isinstance(source, CubeSource)
    return replace(
        dataset.noting(*table.notes),
        cohort=Cohort(table=table),
        views=Views(overlay=overlay if whole else None),
    )


def _open(path: Path, crop: str) -> Crops:
    if not path.is_dir():
        return read_crops(path)
    from morf_jax.datasets.lidc.archive import archive_crops

    return archive_crops(path, crop)


def _open_to_train(data: str | None, crop: str) -> Crops:
    if data is None:
        return cached_crops(("outlines", version("pylidc"), crop), lambda: _draw_outlines(crop))
    if (path := Path(data).expanduser()).is_dir():
        return _open(path, crop)
    check_crops_file(path)
    return cached_crops(file_digest(path), lambda: read_crops(path))


def _draw_outlines(crop: str) -> Crops:
    from morf_jax.datasets.lidc.outlines import outline_crops

    return outline_crops(crop)


def _not_empty(name: str, crops: Crops) -> Crops:
    if not len(crops):
        cause = "".join(f" {row}: {reason.rstrip('.')}." for row, reason in crops.left_out[:3])
        raise InputError(f"{name} gives no rated nodule.{cause} Give other data, or lower `min_readers`.")
    return crops


def _check_kind(path: Path, kind: str, source: Source) -> None:
    trained = source.kind
    if trained == "outline" != kind:
        remedy = (
            "Train on CT, with `data`, or give it the outlines that launch.prepare writes without `data`."
        )
    elif kind == "outline" != trained:
        remedy = "Give it CT, or train on the outlines, without `data`."
    elif kind != trained and source.planes > 1:
        remedy = f"Only their middle planes are alike: train with `planes=1`, or on {KINDS[kind]}."
    else:
        return
    raise InputError(f"{path} gives {KINDS[kind]}, and the model was trained on {KINDS[trained]}. {remedy}")


def grade(scores: np.ndarray) -> np.ndarray:
    """Mean scores up to 2.5 are benign, and those from 3.5 malignant.

    >>> grade(np.array([2.5, 2.75, 3.25, 3.5])).tolist()
    [0, 1, 1, 2]
    """
    return (scores > SCORE_CUTS[0]).astype(int) + (scores >= SCORE_CUTS[1])


def _rated_dataset(name: str, crops: Crops, source: Source, labelled: bool) -> Dataset:
    if labelled:
        require_arrays(name, crops.arrays, "malignancy_mean", "patient_id")
    scores = crops.arrays.get("malignancy_mean", np.full(len(crops), np.nan)).astype(float)
    rated = (scores >= 1) & (scores <= 5)
    if labelled and not rated.all():
        raise InputError(
            f"{name}: malignancy_mean must lie between 1 and 5, and is {scores[~rated][0]} "
            f"for {crops.arrays['nodule_id'][~rated][0]}. Correct or remove that nodule."
        )
    dataset = _dataset(crops, source, np.where(rated, grade(scores), UNLABELLED))
    dataset = replace(dataset, views=Views(scores=scores, score_cuts=SCORE_CUTS)) if rated.all() else dataset
    return _with_radiologists(dataset, crops.arrays.get("malignancy")) if labelled else dataset


def _with_radiologists(dataset: Dataset, scores: np.ndarray | None) -> Dataset:
    """Their own grades, to set the model beside. `scores` are `(nodules, readers)`, and 0 for no reader."""
    if scores is None or dataset.views.scores is None:
        return dataset
    given = scores > 0
    means = np.where(given, scores, 0).sum(1) / np.maximum(given.sum(1), 1)
    if (wrong := np.abs(means - dataset.views.scores) > _ROUNDING).any():
        text = (
            "The array malignancy_mean is not the mean of the scores in malignancy for {count:,} nodules. "
            "So the model is not compared with the readers."
        )
        note = warning("readers_mismatch", text, count=wrong.sum(), examples=dataset.ids[wrong])
        return dataset.noting(note)
    return replace(dataset, readers=Readers(np.where(given, grade(scores), UNLABELLED), learned=False))


def _dataset(crops: Crops, source: Source, labels: np.ndarray) -> Dataset:
    ids, planes = crops.arrays["nodule_id"], source.planes
    first = _first_plane(planes)
    images = np.ascontiguousarray(crops.arrays["volume"][:, first : first + planes].transpose(0, 2, 3, 1))

    def cubes(rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(images[rows], -1, 1))[..., None]

    dataset = Dataset(
        ids=ids,
        groups=crops.arrays.get("patient_id", ids),
        labels=labels,
        classes=CLASSES,
        take=cubes if isinstance(source, CubeSource) else images.__getitem__,
        source=source,
        digest=digest(images),
        remarks=_remarks(crops) if crops.kind == "cube" else None,
        account=Account(_notes(crops.kind, planes)),
    )
    return with_left_out(dataset, crops.left_out)


def _remarks(crops: Crops) -> np.ndarray:
    volume = crops.arrays["volume"]
    doubts = {
        "no lung near this centre: check the coordinates, and that the scan is in HU": volume.min((1, 2, 3))
        > _LUNG_HU,
        "nothing but air near this centre: check the coordinates": volume.max((1, 2, 3)) < _AIR_HU,
        "the cube reaches beyond the scan": ~crops.arrays.get("z_valid", np.ones((1, 1), bool)).all(1),
    }
    return np.select(list(doubts.values()), list(doubts), "")


def _notes(kind: str, planes: int) -> tuple[Note, ...]:
    if kind == "outline":
        text = "These are the radiologists' outlines, not CT: the model sees a nodule's shape and size alone."
    elif kind == "slab" and planes > 1:
        text = (
            "These crops are slabs: only the slices that cut the nodule are CT, and the padding gives away "
            "the nodule's height. Compare with a run on plane 15 alone (`planes=1`)."
        )
    elif kind == "slab":
        text = "These crops are slabs, of which the model reads plane 15 alone, so it sees no padding."
    else:
        return ()
    return (info(f"{kind}_crops", text),)
