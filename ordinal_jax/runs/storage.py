"""The one model format: a folder with `model.json` and `arrays.safetensors`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from ordinal_jax.cache import digest
from ordinal_jax.data.joined.source import JoinedSource
from ordinal_jax.data.sources import Source
from ordinal_jax.errors import InputError
from ordinal_jax.evaluation.characteristics import Summary
from ordinal_jax.files import write_bytes, write_json
from ordinal_jax.records import from_json, to_json
from ordinal_jax.runs import catalogue
from ordinal_jax.uncertainty.stages import UncertaintySpec

FORMAT_VERSION = 2
SPEC = "model.json"
ARRAYS = "arrays.safetensors"


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """The content of `model.json`.

    Attributes:
        source: how the training data was read.
        inputs: a pytree with the "shape" and the "dtype" of one row in each array that the model takes.
        fit: the method's own record. An ensemble has none, and one of them for each of its `members`.
        training: what its training rows were like. A model of the first release has none.
    """

    method: str
    dataset: str
    classes: tuple[str, ...]
    task_names: tuple[str, ...]
    source: Source
    inputs: Any
    fit: Any = None
    members: tuple[Any, ...] | None = None
    uncertainty: UncertaintySpec
    training: Summary | None = None


class StoredModel(NamedTuple):
    """A model as its folder holds it.

    Attributes:
        arrays: nested dicts, whose keys are text without "/". Under "fit" are the method's or, by number,
            each member's; under "uncertainty" the calibration and the grade intervals' thresholds; under
            "held_out" the outputs that those were fitted on; and under "seen" the hashes of rows.
        as_read: the JSON that `spec` was made from, if it came from a folder.
    """

    spec: ModelSpec
    arrays: dict[str, Any]
    as_read: dict[str, Any] | None = None

    def digest(self) -> str:
        """A hash of all that decides a prediction. A model of any release keeps the hash that it had."""
        record = self.as_read or json.loads(json.dumps(to_json(self.spec)))
        return digest(record, *jax.tree.leaves([self.arrays.get(name) for name in ("fit", "uncertainty")]))


def encode(model: StoredModel) -> tuple[dict[str, Any], bytes]:
    """The content of the folder's two files."""
    flat = {name: np.asarray(array, order="C") for name, array in flatten_dict(model.arrays, sep="/").items()}
    return {"format_version": FORMAT_VERSION, **to_json(model.spec)}, safetensors.numpy.save(flat)


def decode(record: dict[str, Any], arrays: bytes, place: object) -> StoredModel:
    record = dict(record)
    if (version := record.pop("format_version")) > FORMAT_VERSION:
        raise InputError(f"The model in {place} has format {version}, from a newer morf-jax. Upgrade it.")
    for kind, table in (("method", catalogue.METHODS), ("dataset", catalogue.DATASETS)):
        if record[kind] not in table:
            raise InputError(
                f"The model in {place} needs the {kind} {record[kind]!r}. Upgrade morf-jax, or install the "
                "package that adds it."
            )
    nested = unflatten_dict(safetensors.numpy.load(arrays), sep="/")
    return StoredModel(_typed(_upgraded(record, version)), nested, record)


def save_model(folder: Path, model: StoredModel) -> None:
    record, arrays = encode(model)
    (folder / SPEC).unlink(missing_ok=True)  # it comes last, so a folder that has one is whole
    write_bytes(folder / ARRAYS, arrays)
    write_json(folder / SPEC, record)


def model_folder(path: Path) -> Path:
    """A model is named by its run's folder, or by its own."""
    return path / "model" if (path / "model").is_dir() else path


def load_model(folder: Path) -> StoredModel:
    if not (folder / SPEC).is_file():
        raise InputError(f"{folder} holds no model. Give `model` the workdir of a finished run.")
    try:
        return decode(json.loads((folder / SPEC).read_bytes()), (folder / ARRAYS).read_bytes(), folder)
    except InputError:
        raise
    except (ValueError, KeyError, FileNotFoundError, safetensors.SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy it again, or retrain.") from error


def _typed(record: dict[str, Any]) -> ModelSpec:
    kind: Any = getattr(catalogue.METHODS[record["method"]].load(), "Spec", None)
    members = record.get("members")
    source = catalogue.DATASETS[record["dataset"]].load().Source
    if record["source"].get("kind") == JoinedSource.kind:
        source = JoinedSource[source]  # type: ignore[valid-type]
    return ModelSpec(
        method=record["method"],
        dataset=record["dataset"],
        classes=tuple(record["classes"]),
        task_names=tuple(record["task_names"]),
        source=from_json(record["source"], source),
        inputs=record["inputs"],
        fit=None if members else from_json(record.get("fit"), kind),
        members=tuple(from_json(member, kind) for member in members) if members else None,
        uncertainty=from_json(record["uncertainty"], UncertaintySpec),
        training=from_json(record["training"], Summary) if "training" in record else None,
    )


def _upgraded(record: dict[str, Any], version: int) -> dict[str, Any]:
    """Format 1 kept what a table's training rows held in the method's record, and not in the source."""
    if version > 1 or "preprocessing" not in record["fit"]:
        return record
    source, preprocessing = record["source"], record["fit"]["preprocessing"]
    kinds = {column["name"]: "levels" if "levels" in column else "range" for column in source["columns"]}
    seen = {name: {kinds[name]: values} for name, values in preprocessing["seen"].items() if values}
    return record | {"source": source | {"seen": seen, "task_rows": preprocessing["task_rows"]}}
