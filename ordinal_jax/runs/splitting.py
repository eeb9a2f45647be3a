"""A run's splits: one, or under `fold=cv` one for each fold. They are stored before training starts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.tasks import with_untrained_remarks
from ordinal_jax.data.protocols import apply_protocol
from ordinal_jax.data.splits import Split, make_fold_splits, make_split
from ordinal_jax.data.tables.writing import write_csv
from ordinal_jax.errors import InputError
from ordinal_jax.runs.run_folder import SPLIT
from ordinal_jax.runs.settings import Settings


def cut(whole: Dataset, settings: Settings) -> tuple[Dataset, list[Split]]:
    """The dataset as the run's protocol labels it, and its splits."""
    options = settings.split
    _require_two_classes(whole, np.arange(len(whole)), "The data")
    if options.fold == "cv":
        splits = make_fold_splits(whole, options, settings.method_options.needs_validation)
    else:
        splits = [make_split(whole, options)]
    for number, split in enumerate(splits):
        dataset, splits[number] = apply_protocol(whole, split, options.protocol)
        _require_two_classes(dataset, splits[number].train, "The training part")
    if options.score == "validation" and not len(splits[0].validation):
        raise InputError(
            "`score=validation` needs validation rows, and this split has none. Use `holdout`, or more data."
        )
    return with_untrained_remarks(dataset, splits), splits


def split_table(dataset: Dataset, splits: Sequence[Split]) -> pd.DataFrame:
    """Each row's part. With several splits, also the `fold` that tests it, and its part in each fold."""
    table = pd.DataFrame({"id": dataset.ids, "group": dataset.groups})
    if len(splits) == 1:
        return table.assign(part=splits[0].parts(len(dataset)))
    parts = np.array([split.parts(len(dataset)) for split in splits])
    tested = (parts == "test").any(0)
    return table.assign(
        part=np.where(tested, "test", "unused"),
        fold=pd.Series((parts == "test").argmax(0), dtype="Int64").where(tested),
        **{f"part_{fold}": names for fold, names in enumerate(parts)},
    )


def keep_splits(workdir: Path, dataset: Dataset, splits: list[Split]) -> list[Split]:
    """The splits that the run started with: another scikit-learn might cut the folds elsewhere."""
    path = workdir / SPLIT
    if not path.exists():
        write_csv(path, split_table(dataset, splits))
        return splits
    columns = ["part"] if len(splits) == 1 else [f"part_{fold}" for fold in range(len(splits))]
    try:
        table = pd.read_csv(path, usecols=columns)
    except ValueError:
        table = None
    if (
        table is None
        or len(table) != len(dataset)
        or not table.isin([*Split._fields, "unused"]).all(axis=None)
    ):
        raise InputError(f"{path} has been changed, so the run cannot resume. Choose another `workdir`.")
    return [Split.of(table[column].to_numpy()) for column in columns]


def split_notes(dataset: Dataset, splits: Sequence[Split], settings: Settings) -> list[str]:
    notes = [] if dataset.parts is None else _departures(dataset.parts, splits[0])
    if settings.split.split == "random":
        notes.append("Warning: the split is random and ignores the groups, so the figures may be too good.")
    for part in ("validation", "calibration", "test"):
        both = [np.intersect1d(dataset.groups[s.train], dataset.groups[getattr(s, part)]) for s in splits]
        if len(shared := np.unique(np.concatenate(both))):
            notes.append(
                f"Warning: {len(shared)} groups (patients) have rows in both train and {part}, such as "
                f"{', '.join(shared[:5])}; see split.csv."
            )
    for fold, split in enumerate(splits):
        where = f" of fold {fold}" if len(splits) > 1 else ""
        absent = np.setdiff1d(np.arange(len(dataset.classes)), dataset.labels[split.train])
        notes += [f"Warning: no training row{where} has the class {dataset.classes[c]}." for c in absent]
    return notes


def _departures(own: np.ndarray, split: Split) -> list[str]:
    """Where a run's split differs from the one that the data brought."""
    parts, notes = split.parts(len(own)), []
    for name, option in (
        ("test", "fold=all"),
        ("validation", "holdout=False"),
        ("calibration", "holdout=False"),
    ):
        if count := np.count_nonzero((own == name) & (parts == "train")):
            notes.append(f"With `{option}`, the model also trains on {count:,} of your {name} rows.")
    if count := np.count_nonzero((own != "validation") & (parts == "validation")):
        notes.append(
            f"Your split has no validation rows, so {count:,} training rows are held out as those. To train "
            "on them, bring validation rows of your own, or use `holdout=False`."
        )
    if count := np.count_nonzero((own != "calibration") & (parts == "calibration")):
        notes.append(
            f"{count:,} of your training rows do not train, and fit the grade intervals instead. To train on "
            "them and use the validation rows alone, use `calibration_rows=validation`."
        )
    return notes


def _require_two_classes(dataset: Dataset, rows: np.ndarray, what: str) -> None:
    labels = np.unique(dataset.labels[rows][dataset.row_weights(rows) > 0])
    if len(labels) < 2:
        found = f"a single class, {dataset.classes[labels[0]]!r}" if len(labels) else "no rows"
        raise InputError(
            f"{what} has {found}, and training needs two classes or more. Check `data` and its labels."
        )
