"""A run's progress in one file, so that it is replaced whole or not at all."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
import safetensors.numpy

from ordinal_jax.errors import InputError
from ordinal_jax.files import write_bytes

CHECKPOINT = "checkpoint.safetensors"


class Progress(NamedTuple):
    """The state after `len(history)` epochs, and the model's arrays after epoch `kept_epoch`."""

    state: Any
    kept: Any
    kept_epoch: int
    history: list[dict[str, float]]


def _named(progress: Progress) -> tuple[dict[str, Any], Any]:
    leaves, structure = jax.tree.flatten_with_path({"state": progress.state, "kept": progress.kept})
    return {jax.tree_util.keystr(path): leaf for path, leaf in leaves}, structure


def save_checkpoint(path: Path, progress: Progress) -> None:
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in _named(progress)[0].items()}
    record = json.dumps({"kept_epoch": progress.kept_epoch, "history": progress.history})
    write_bytes(path, safetensors.numpy.save(arrays, {"record": record}))


def load_checkpoint(path: Path, like: Progress) -> Progress:
    names, structure = _named(like)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            trees = structure.unflatten([file.get_tensor(name) for name in names])
            return Progress(**trees, **json.loads(file.metadata()["record"]))
    except safetensors.SafetensorError as error:
        raise InputError(f"Cannot resume from {path} ({error}). Delete it to train afresh.") from error
