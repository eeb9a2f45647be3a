"""Remembers, as hashes, the rows that a model was fitted on, to recognise them in later data."""

import hashlib
from collections.abc import Iterable

import jax
import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.training.inference import rows_per_batch


def remember(dataset: Dataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Sorted hashes of the rows' inputs and, where the data has groups, of their groups."""
    grouped = rows[dataset.groups[rows] != dataset.ids[rows]]
    return {
        "inputs": np.unique(_input_hashes(dataset, rows)),
        "groups": np.unique(_group_hashes(dataset, grouped)),
    }


def merge(one: dict[str, np.ndarray], other: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What `remember` would give for the rows of both."""
    return {name: np.union1d(one[name], other[name]) for name in one}


def recognise(seen: dict[str, np.ndarray], dataset: Dataset) -> np.ndarray:
    """For each row, "same inputs", "same group" or ""."""
    rows = np.arange(len(dataset))
    same_inputs = np.isin(_input_hashes(dataset, rows), seen["inputs"])
    same_group = np.isin(_group_hashes(dataset, rows), seen["groups"]) & (dataset.groups != dataset.ids)
    return np.select([same_inputs, same_group], ["same inputs", "same group"], "")


def _input_hashes(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    def contents() -> Iterable[bytes]:
        size = rows_per_batch(dataset)
        for start in range(0, len(rows), size):
            for parts in zip(*jax.tree.leaves(dataset.take(rows[start : start + size])), strict=True):
                yield b"".join(part.tobytes() for part in parts)

    return _hashes(contents())


def _group_hashes(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    return _hashes(group.encode() for group in dataset.groups[rows])


def _hashes(contents: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(content).digest()[:8] for content in contents), "<u8")
