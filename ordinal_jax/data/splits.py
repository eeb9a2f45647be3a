"""Cuts a dataset into the rows that train, validate, calibrate and test."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.errors import InputError
from ordinal_jax.options import FOLDS, SplitOptions

_TENTHS = 10
# Balancing group by group takes half a millisecond each. So many groups balance by their typical label alone.
_MANY_GROUPS = 3000


class Split(NamedTuple):
    """Sorted row indices. Any part but `train` may be empty.

    Attributes:
        train: fits the preprocessing and the model.
        validation: picks the epoch, the probabilities' calibration and cut-offs.
        calibration: fits the grade intervals, and nothing else.
        test: is scored.
    """

    train: np.ndarray
    validation: np.ndarray
    calibration: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, parts: np.ndarray) -> "Split":
        """From the name of each row's part."""
        return cls(*(np.flatnonzero(parts == name) for name in cls._fields))

    def parts(self, rows: int) -> np.ndarray:
        """The name of each row's part, or "unused"."""
        parts = np.full(rows, "unused", object)
        for name, chosen in self._asdict().items():
            parts[chosen] = name
        return parts


def assign_folds(labels: np.ndarray, groups: np.ndarray | None, num_folds: int, seed: int) -> np.ndarray:
    """Each row's fold, stratified by label, with every group whole. There must be `num_folds` groups."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold  # it takes a second to import

    codes = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(codes)
    if len(sizes) > _MANY_GROUPS or sizes.max() == 1:
        typical = np.rint(np.bincount(codes, labels) / sizes).astype(int)
        return _deal(StratifiedKFold(num_folds, shuffle=True, random_state=seed), typical, None)[codes]
    return _deal(StratifiedGroupKFold(num_folds, shuffle=True, random_state=seed), labels, codes)


def _deal(splitter: Any, labels: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    if np.bincount(labels).max() < splitter.get_n_splits():
        labels = np.zeros_like(labels)
    folds = np.empty(len(labels), int)
    with warnings.catch_warnings():
        # A class with fewer rows than folds is absent from some folds, which every caller accepts.
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, rows) in enumerate(splitter.split(labels, labels, groups)):
            folds[rows] = fold
    return folds


def make_split(dataset: Dataset, options: SplitOptions) -> Split:
    """The split of one fold. Its test rows depend on the data, `split`, `split_seed` and `fold` alone."""
    groups = dataset.groups if options.split == "grouped" else np.arange(len(dataset))
    parts = _test_and_rest(dataset, groups, options)
    if not options.holdout:
        parts[parts != "test"] = "train"
    else:
        names = ("validation", "calibration") if options.calibration_rows == "train" else ("validation",)
        _hold_out(parts, names, dataset.labels, groups, options.split_seed)
    return _sample(Split.of(parts), options)


def make_fold_splits(dataset: Dataset, options: SplitOptions, validate: bool) -> list[Split]:
    """The splits of all folds, with the test rows of `make_split`. None has calibration rows."""
    groups = dataset.groups if options.split == "grouped" else np.arange(len(dataset))
    if dataset.parts is not None:
        raise InputError("The data brings its own split. Drop `fold=cv`, or the split.")
    folds, splits = _folds(dataset, groups, options), []
    for fold in range(FOLDS):
        parts = np.where(folds == fold, "test", "train").astype(object)
        if validate and options.holdout:
            _hold_out(parts, ("validation",), dataset.labels, groups, options.split_seed)
        splits.append(_sample(Split.of(parts), options))
    return splits


def _folds(dataset: Dataset, groups: np.ndarray, options: SplitOptions) -> np.ndarray:
    if (count := len(np.unique(groups))) < FOLDS:
        raise InputError(
            f"{FOLDS} folds need {FOLDS} groups (patients), and the data has {count}. "
            "Add data, bring your own split, or use `fold=all`."
        )
    return assign_folds(dataset.labels, groups, FOLDS, options.split_seed)


def _test_and_rest(dataset: Dataset, groups: np.ndarray, options: SplitOptions) -> np.ndarray:
    if dataset.parts is not None:
        if options.fold not in ("0", "all"):
            raise InputError(f"The data brings its own split, so it has no fold {options.fold}. Drop `fold`.")
        if options.split == "random":
            raise InputError("The data brings its own split. Drop `split=random`, or the split.")
        parts = dataset.parts.astype(object)
        return np.where(parts == "test", "train", parts) if options.fold == "all" else parts
    parts = np.full(len(dataset), "train", object)
    if options.fold != "all":
        parts[_folds(dataset, groups, options) == int(options.fold)] = "test"
    return parts


def _hold_out(
    parts: np.ndarray, names: tuple[str, ...], labels: np.ndarray, groups: np.ndarray, seed: int
) -> None:
    """Moves a tenth of the training rows to each of the named parts, where those are empty."""
    rows = np.flatnonzero(parts == "train")
    if len(np.unique(groups[rows])) < _TENTHS:
        return
    tenths = assign_folds(labels[rows], groups[rows], _TENTHS, seed)
    for tenth, name in enumerate(names):
        if not (parts == name).any():
            parts[rows[tenths == tenth]] = name


def _sample(split: Split, options: SplitOptions) -> Split:
    """Keeps `train_rows` rows of train and validation together, in the proportion that those have."""
    if options.train_rows is None:
        return split
    available = len(split.train) + len(split.validation)
    if options.train_rows > available:
        raise InputError(f"`train_rows={options.train_rows}` is more than the {available} rows at hand.")
    random = np.random.default_rng(options.split_seed)
    validation_rows = options.train_rows * len(split.validation) // available
    return split._replace(
        train=np.sort(random.permutation(split.train)[: options.train_rows - validation_rows]),
        validation=np.sort(random.permutation(split.validation)[:validation_rows]),
    )
