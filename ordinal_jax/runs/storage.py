"""A model on disk: a folder that may be sent to anyone and, in a run, a private file beside that folder."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from ordinal_jax.cache import digest
from ordinal_jax.errors import InputError
from ordinal_jax.files import PARTIAL, write_bytes, write_json
from ordinal_jax.records import to_json
from ordinal_jax.runs import migrate
from ordinal_jax.runs.stored_model import ABOUT_PATIENTS, StoredModel, typed_spec

FORMAT_VERSION = 3
SPEC = "model.json"
ARRAYS = "arrays.safetensors"
PRIVATE = "private.safetensors"

_PREVIOUS = f"{PARTIAL}previous-{ARRAYS}"
_NOTICE = {"notice": "Private: this file tells who was in the study. Do not pass it on."}
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, FileNotFoundError, safetensors.SafetensorError)


def shareable(model: StoredModel, with_patient_rows: bool = False) -> StoredModel:
    """The model without anything that tells of one patient. One that is made of their rows is refused."""
    model = migrate.cleaned(model)
    if model.holds_rows and not with_patient_rows:
        raise InputError(
            f"This {model.spec.method} model is made of patients' own rows, which anyone who gets it can "
            "read. To pass it on all the same, save or export it with `with_patient_rows=True`."
        )
    return _halves(model, ABOUT_PATIENTS)[0]


def encode(model: StoredModel) -> tuple[dict[str, Any], bytes]:
    """The content of the folder's two files."""
    arrays = _as_bytes(model.arrays)
    return {"format_version": FORMAT_VERSION, "checksum": _checksum(arrays), **to_json(model.spec)}, arrays


def decode(record: dict[str, Any], arrays: bytes, place: object) -> StoredModel:
    if (version := record["format_version"]) > FORMAT_VERSION:
        raise InputError(f"The model in {place} has format {version}, from a newer morf-jax. Upgrade it.")
    if not _belong_together(record, arrays):
        raise ValueError(f"{ARRAYS} fails its checksum, so it has changed or belongs to another model")
    content = {name: value for name, value in record.items() if name not in ("format_version", "checksum")}
    return StoredModel(typed_spec(migrate.model(content, version), place), _nested(arrays), content)


def save_model(folder: Path, model: StoredModel) -> None:
    """Into a run: the public half to `folder`, and the private half beside it."""
    model = migrate.cleaned(model)
    public, private = _halves(model, (*ABOUT_PATIENTS, "fit") if model.holds_rows else ABOUT_PATIENTS)
    record, arrays = encode(public)
    if private:
        seal = np.frombuffer(_seal(record, private), np.uint8)
        write_bytes(folder.parent / PRIVATE, _as_bytes(private | {"seal": seal}, _NOTICE))
    with _lock(folder):
        _write_folder(folder, record, arrays)


def share_model(folder: Path, model: StoredModel, with_patient_rows: bool) -> None:
    """Writes the public half alone, to a folder that is new, empty, or holds a model."""
    with _lock(folder):  # half of another save would look like a stranger's files
        if not _is_free(folder):
            raise InputError(f"{folder} is neither an empty folder nor a model. Choose another folder.")
        _write_folder(folder, *encode(shareable(model, with_patient_rows)))


def load_model(folder: Path, private: bool = True) -> StoredModel:
    """With `private`, or if it cannot predict without it, also the private half that lies beside it."""
    if not (folder / SPEC).is_file():
        raise InputError(f"{folder} holds no model. Give `model` the workdir of a finished run.")
    try:
        record, arrays = _read_folder(folder)
        model = decode(record, arrays, folder)
        lacks_rows = model.holds_rows and "fit" not in model.arrays
        if (private or lacks_rows) and (path := folder.resolve().parent / PRIVATE).exists():
            found = _nested(path.read_bytes())
            if found.pop("seal").tobytes() != _seal(record, found):
                raise ValueError(f"{PRIVATE} fails its checksum, so it has changed or is another model's")
            return model._replace(arrays=model.arrays | found)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy it again, or retrain.") from error
    if lacks_rows:
        raise InputError(
            f"The model in {folder} is made of patients' rows, which stayed in its run's {PRIVATE}. Load the "
            "run, or save the model from there with `with_patient_rows=True`."
        )
    return model


def _halves(model: StoredModel, names: tuple[str, ...]) -> tuple[StoredModel, dict[str, Any]]:
    private = {name: part for name, part in model.arrays.items() if name in names and jax.tree.leaves(part)}
    public = {name: part for name, part in model.arrays.items() if name not in names}
    return StoredModel(model.spec, public), private


def _as_bytes(arrays: dict[str, Any], metadata: dict[str, str] | None = None) -> bytes:
    flat = {name: np.asarray(array, order="C") for name, array in flatten_dict(arrays, sep="/").items()}
    return safetensors.numpy.save(flat, metadata)


def _nested(content: bytes) -> dict[str, Any]:
    return unflatten_dict(safetensors.numpy.load(content), sep="/")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _seal(record: dict[str, Any], private: dict[str, Any]) -> bytes:
    """Ties the private arrays to their own content and to one model."""
    return digest(record.get("checksum"), *map(np.asarray, jax.tree.leaves(private))).encode()


def _belong_together(record: dict[str, Any], arrays: bytes) -> bool:
    return not migrate.has_checksum(record) or record["checksum"] == _checksum(arrays)


def _is_free(folder: Path) -> bool:
    if folder.is_file():
        return False
    names = {path.name for path in folder.glob("*") if not path.name.startswith(PARTIAL)}
    if SPEC not in names:  # a first save may have been killed
        return not names or (names == {ARRAYS} and any(folder.glob(f"{PARTIAL}*")))
    try:
        return {"format_version", "method", "source"} <= json.loads((folder / SPEC).read_bytes()).keys()
    except _DAMAGE:
        return False


def _lock(folder: Path) -> filelock.BaseFileLock:
    name = f"morf-jax-{digest(str(Path.home()), str(folder.resolve()))}.lock"
    return filelock.FileLock(Path(tempfile.gettempdir(), name))


def _write_folder(folder: Path, record: dict[str, Any], arrays: bytes) -> None:
    """`SPEC` is replaced last. Until then the folder holds the old model, whose arrays wait aside."""
    previous, had_model = folder / _PREVIOUS, (folder / SPEC).exists()
    if had_model and (held := _arrays_file(folder)):
        held.replace(previous)
    try:
        write_bytes(folder / ARRAYS, arrays)
        write_json(folder / SPEC, record)
    except BaseException:
        if previous.exists():
            previous.replace(folder / ARRAYS)
        elif not had_model:
            (folder / ARRAYS).unlink(missing_ok=True)
        raise
    previous.unlink(missing_ok=True)


def _arrays_file(folder: Path) -> Path | None:
    """The file that goes with `SPEC`, also after a save that was killed."""
    previous, usual = folder / _PREVIOUS, folder / ARRAYS
    if previous.exists() and _belong_together(
        json.loads((folder / SPEC).read_bytes()), previous.read_bytes()
    ):
        return previous
    return usual if usual.exists() else None


def _read_folder(folder: Path) -> tuple[dict[str, Any], bytes]:
    """It needs no lock: if a save got in between, it reads again."""
    while True:
        record = json.loads(before := (folder / SPEC).read_bytes())
        for name in (_PREVIOUS, ARRAYS, _PREVIOUS):
            try:
                if _belong_together(record, arrays := (folder / name).read_bytes()):
                    return record, arrays
            except FileNotFoundError:
                continue
        if (folder / SPEC).read_bytes() == before:
            return record, (folder / ARRAYS).read_bytes()
