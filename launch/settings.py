"""All that decides a run's result, from presets and flags. This module does not import JAX."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Any

from launch import catalogue, flags
from ordinal_jax.options import DatasetOptions, Options, SplitOptions, UncertaintyOptions, option

_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"holdout": False, "calibration": "none", "intervals": "none"},
}


@dataclass(frozen=True, kw_only=True)
class Choice(Options):
    method: str | None = option(None, f"One of {', '.join(catalogue.METHODS)}.")
    dataset: str | None = option(None, f"One of {', '.join(catalogue.DATASETS)}.")
    preset: str = option(
        "default",
        "Our recipe, or the paper's. It can change the defaults below; a flag overrides it.",
        choices=tuple(_PRESETS),
    )


GROUPS: flags.Groups = {
    "Splitting": [SplitOptions],
    "Uncertainty": [UncertaintyOptions],
    **{
        f"{kind} of {family}": [entry.options for entry in table.values()]
        for family, tables in catalogue.FAMILIES.items()
        for kind, table in zip(("Methods", "Datasets"), tables, strict=True)
    },
}


@dataclass(frozen=True)
class Settings:
    method: str
    dataset: str
    preset: str
    method_options: Options
    dataset_options: DatasetOptions
    split: SplitOptions
    uncertainty: UncertaintyOptions

    def as_json(self) -> dict[str, Any]:
        """Every setting under its flag's name, but for the data's path: a run knows its data by content."""
        flat = {"method": self.method, "dataset": self.dataset, "preset": self.preset}
        for options in (self.method_options, self.dataset_options, self.split, self.uncertainty):
            flat |= dataclasses.asdict(options)
        del flat["data"]
        return json.loads(json.dumps(flat))


def flags_used(method: str | None, dataset: str | None) -> set[str]:
    entries = catalogue.look_up(method, dataset)
    return flags.field_names(Choice, SplitOptions, UncertaintyOptions, *(entry.options for entry in entries))


def resolve(given: flags.Given) -> Settings:
    choice = flags.build(Choice, given)
    method, dataset = catalogue.look_up(choice.method, choice.dataset)
    assert choice.method and choice.dataset and issubclass(dataset.options, DatasetOptions)
    flags.refuse_unused(
        given,
        flags_used(choice.method, choice.dataset),
        f"--method={choice.method} with --dataset={choice.dataset}",
    )
    presets = [table.get(choice.preset, {}) for table in (_PRESETS, method.presets, dataset.presets)]
    return Settings(
        choice.method,
        choice.dataset,
        choice.preset,
        flags.build(method.options, given, *presets),
        flags.build(dataset.options, given, *presets),
        flags.build(SplitOptions, given, *presets),
        flags.build(UncertaintyOptions, given, *presets),
    )
