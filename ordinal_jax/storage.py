"""The one model format: a folder with `model.json` and `arrays.safetensors`. It knows no method."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from ordinal_jax.errors import InputError
from ordinal_jax.files import write_bytes, write_json

FORMAT_VERSION = 1


class Model(NamedTuple):
    """A JSON spec, and arrays in nested dicts whose keys are text without "/".

    A method returns its own. The stored one holds that under "fit" in both, and its spec also has
    "method", "dataset", "classes", "task_names" and the dataset's "source".
    """

    spec: dict[str, Any]
    arrays: dict[str, Any]


def save_model(folder: Path, model: Model) -> None:
    write_bytes(folder / "arrays.safetensors", safetensors.numpy.save(_flatten(model.arrays)))
    # The spec comes last, so a folder that has one is whole.
    write_json(folder / "model.json", {"format_version": FORMAT_VERSION, **model.spec})


def load_model(folder: Path) -> Model:
    if not (folder / "model.json").is_file():
        raise InputError(f"{folder} holds no model. Give --model the workdir of a finished run.")
    try:
        spec = json.loads((folder / "model.json").read_bytes())
        version = spec.pop("format_version")
        arrays = safetensors.numpy.load((folder / "arrays.safetensors").read_bytes())
    except (ValueError, KeyError, FileNotFoundError, safetensors.SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy it again, or retrain.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"The model in {folder} has format {version}, from a newer morf-jax. Upgrade it.")
    return Model(spec, _nest(arrays))


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, np.ndarray]:
    flat = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat.update(_flatten(value, f"{prefix}{name}/"))
        else:
            flat[prefix + name] = np.asarray(value, order="C")
    return flat


def _nest(flat: dict[str, np.ndarray]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, array in flat.items():
        *parents, name = path.split("/")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = array
    return tree
