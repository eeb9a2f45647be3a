"""Reads a run's data and finds its folder. A run of the first release keeps that release's defaults."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ordinal_jax.cache import digest
from ordinal_jax.data.columns.options import JoinOptions
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.building import with_columns
from ordinal_jax.data.subgroups import with_subgroups
from ordinal_jax.errors import InputError
from ordinal_jax.runs import catalogue, planning, run_folder
from ordinal_jax.runs.run_folder import Identity
from ordinal_jax.runs.settings import Settings
from ordinal_jax.training import hosts


class Start(NamedTuple):
    settings: Settings
    dataset: Dataset
    workdir: Path | None


def start(settings: Settings, data: Any, workdir: Path | None, parent: Path | None = None) -> Start:
    """`data` is in memory, or else None. With a `parent` and no `workdir`, the run gets a folder there."""
    _require_agreement(settings.as_json(), "flags")  # first, while every host is at the same point
    others = parent.glob(f"{settings.method}-{settings.dataset}-*") if parent else ()
    settings = planning.planned(settings, data, workdir, others)
    if workdir or not parent:
        if hosts.from_first_host(bool(workdir and _first_release_runs([workdir]))):
            settings = settings.former()
        return Start(settings, load_dataset(settings, data), workdir)

    former = settings.former()
    old = _first_release_runs(parent.glob(f"{settings.method}-{settings.dataset}-*"))
    if hashes := hosts.from_first_host([run["data_hash"] for run in old if _recorded(former, run)]):
        dataset = load_dataset(former, data)
        if dataset.fingerprint() in hashes:
            return Start(former, dataset, parent / _usual_name(former, dataset))
    dataset = load_dataset(settings, data)
    return Start(settings, dataset, _free_workdir(settings, dataset, parent))


def load_dataset(settings: Settings, data: Any = None) -> Dataset:
    entry = catalogue.DATASETS[settings.dataset]
    if data is None:
        dataset = entry.load().load(settings.dataset_options)
    elif entry.usual:
        dataset = entry.load().load(settings.dataset_options, data)
    else:
        raise InputError(f"`dataset={settings.dataset}` reads files, so `data` must be a path.")
    if isinstance(settings.dataset_options, JoinOptions):
        dataset = with_columns(dataset, settings.dataset_options)
    dataset = with_subgroups(dataset, settings.dataset_options.by)
    if settings.choices:
        dataset = replace(dataset, notes=(*settings.choices.notes, *dataset.notes))
    _require_agreement(dataset.fingerprint(), "data")
    return dataset


def _require_agreement(value: Any, what: str) -> None:
    if not hosts.all_hosts_agree(value):
        raise InputError(
            f"The hosts of this run have different {what}. Give them the same, or train apart: `num_hosts=1`."
        )


def _first_release_runs(folders: Iterable[Path]) -> list[dict[str, Any]]:
    configs = (run_folder.read_config(folder) for folder in folders if run_folder.has_progress(folder))
    return [config for config in configs if config and config["format_version"] == 1]


def _recorded(settings: Settings, config: dict[str, Any]) -> bool:
    return not Identity.of(settings, config["data_hash"]).changes(config)


def _usual_name(former: Settings, dataset: Dataset) -> str:
    """The name that the first release gave. A setting that it lacked counts only where it is used."""
    implied = former.implied()
    record = {name: value for name, value in former.as_json().items() if (name, value) not in implied.items()}
    return _name(former, record, dataset.fingerprint())


def _free_workdir(settings: Settings, dataset: Dataset, parent: Path) -> Path:
    """Commands that differ only in naming an old default have the same usual name, and the first keeps it."""
    identity = Identity.of(settings, dataset.fingerprint())
    usual = parent / _usual_name(settings.former(), dataset)
    own = parent / _name(settings, identity.settings, identity.data_hash, identity.files)
    config = run_folder.read_config(usual)
    return own if own.exists() or (config and identity.changes(config)) else usual


def _name(settings: Settings, *content: Any) -> str:
    return f"{settings.method}-{settings.dataset}-{digest(*content)[:8]}"
