"""A run's folder: its lock, its `config.json`, and whether it is this command's to write."""

import importlib.metadata
import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import jax

from ordinal_jax.errors import InputError
from ordinal_jax.files import PARTIAL, remove_partial_files, write_json
from ordinal_jax.training.checkpoints import CHECKPOINT

FORMAT_VERSION = 1
CONFIG = "config.json"
REPORT = "report.html"
LOCK = ".lock"
_PACKAGES = ("morf-jax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "scikit-learn", "pandas")


@contextmanager
def claim(workdir: Path, settings: dict[str, Any], data_hash: str, data: str | None) -> Iterator[None]:
    """Locks a folder that is new, or holds a run of the same settings and data, and records them."""
    require_own(workdir, CONFIG, "run")
    workdir.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(workdir / LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"{workdir} is in use by another command. Wait for it, or choose another --workdir."
        ) from None
    try:
        # A run that stopped before it saved anything has nothing to protect.
        if any((workdir / name).exists() for name in (CHECKPOINT, "model", REPORT)):
            require_same(workdir, settings, data_hash)
        else:
            write_json(workdir / CONFIG, _config(settings, data_hash, data))
        remove_partial_files(workdir)
        yield
    finally:
        lock.release()


def require_own(workdir: Path, marker: str, kind: str) -> None:
    """Refuses a folder that has files, unless its JSON file `marker` says that it is a `kind` of ours."""
    if not workdir.exists():
        return
    if not workdir.is_dir():
        raise InputError(f"--workdir={workdir} is a file. Name a folder.")
    if any(path.name != LOCK and not path.name.startswith(PARTIAL) for path in workdir.iterdir()):
        try:
            record = json.loads((workdir / marker).read_bytes())
            ours = record["format"] == f"morf-jax {kind}"
        except (OSError, ValueError, KeyError, TypeError):
            ours = False
        if not ours:
            raise InputError(f"{workdir} is neither empty nor a {kind}. Choose another --workdir.")
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{workdir} was written by a newer morf-jax. Upgrade it.")


def require_same(workdir: Path, settings: dict[str, Any], data_hash: str) -> None:
    config = json.loads((workdir / CONFIG).read_bytes())
    stored = config["settings"]
    changes = [
        f"--{name} was {stored[name]!r} and is now {value!r}"
        for name, value in settings.items()
        if stored.get(name, value) != value
    ]
    if changes:
        raise InputError(
            f"{workdir} holds a run with other settings: {'; '.join(changes)}. Choose another --workdir."
        )
    if config["data_hash"] != data_hash:
        raise InputError(f"{workdir} holds a run on other data than this --data. Choose another --workdir.")


def is_finished(workdir: Path) -> bool:
    """The report is written last."""
    return (workdir / REPORT).exists()


def _config(settings: dict[str, Any], data_hash: str, data: str | None) -> dict[str, Any]:
    installed = (found for name in _PACKAGES for found in importlib.metadata.distributions(name=name))
    versions = {"python": platform.python_version()} | {found.name: found.version for found in installed}
    return {
        "format": "morf-jax run",
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "data": data,
        "data_hash": data_hash,
        "device_count": jax.device_count(),
        "backend": jax.default_backend(),
        "versions": versions,
    }
