"""A run's progress in one file, so that it is replaced whole or not at all."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
import safetensors.numpy

from ordinal_jax.errors import InputError, TrainingError
from ordinal_jax.files import write_bytes
from ordinal_jax.training.hosts import bytes_from_first_host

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


def save_checkpoint(workdir: Path, progress: Progress) -> None:
    arrays = {name: np.asarray(leaf, order="C") for name, leaf in _named(progress)[0].items()}
    require_finite(arrays, len(progress.history))
    record = json.dumps({"kept_epoch": progress.kept_epoch, "history": progress.history})
    arrays["record"] = np.frombuffer(record.encode(), np.uint8)
    write_bytes(workdir / CHECKPOINT, safetensors.numpy.save(arrays))


def resume(workdir: Path | None, start: Progress) -> Progress:
    """The progress in the first host's `workdir`, or `start` if it has none. Every host must call this."""
    path = workdir / CHECKPOINT if workdir else None
    content = bytes_from_first_host(path.read_bytes() if path and path.exists() else b"")
    if not content:
        return start
    names, structure = _named(start)
    try:
        arrays = safetensors.numpy.load(content)
        for name, like in names.items():
            if name not in arrays or arrays[name].shape != np.shape(like):
                found = f"the shape {arrays[name].shape}" if name in arrays else "nothing"
                raise ValueError(f"it is another model's: {name} needs {np.shape(like)}, and it has {found}")
        trees = structure.unflatten([arrays[name] for name in names])
        return Progress(**trees, **json.loads(arrays["record"].tobytes()))
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"Cannot resume from {path} ({error}). Delete it to train afresh.") from error


def require_finite(tree: Any, epoch: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)):
        kept = " The last sound checkpoint, if one was asked for, is kept." if epoch > 1 else ""
        raise TrainingError(f"The loss became NaN or infinite in epoch {epoch}. Lower `learning_rate`.{kept}")
