"""All that decides a run's result, from presets and given values. This module does not import JAX."""

import dataclasses
import itertools
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ordinal_jax.cache import file_digests
from ordinal_jax.choices import Choices
from ordinal_jax.errors import InputError
from ordinal_jax.options import (
    DatasetOptions,
    MethodOptions,
    Options,
    SplitOptions,
    UncertaintyOptions,
    option,
)
from ordinal_jax.runs import arguments, catalogue

_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"holdout": False, "calibration": "none", "intervals": "none", "decision": "own"},
    "auto": {},
}


@dataclass(frozen=True, kw_only=True)
class Choice(Options):
    method: str | None = option(None, f"One of {', '.join(catalogue.METHODS)}.")
    dataset: str | None = option(
        None, f"One of {', '.join(catalogue.DATASETS)}. With your own `data` it may be left out."
    )
    preset: str = option(
        "default",
        "Our recipe, the paper's, or for images auto, the best that fits into `minutes`. "
        "It can change the defaults below; a flag overrides it.",
        choices=tuple(_PRESETS),
    )


GROUPS: dict[str, list[type[Options]]] = {
    "Splitting": [SplitOptions],
    "Uncertainty": [UncertaintyOptions],
    **{
        f"{kind} of {family}": [entry.options for entry in table.values()]
        for family, tables in catalogue.FAMILIES.items()
        for kind, table in zip(("Methods", "Datasets"), tables, strict=True)
    },
}
CLASSES = set(itertools.chain(*GROUPS.values()))
NAMES = arguments.field_names(Choice, *CLASSES)


@dataclass(frozen=True)
class Settings:
    """`given` holds the values that the user named, as they came.

    Attributes:
        choices: under `preset=auto`, what the planner added, once it has been asked.
        stored: the settings of the run that the command goes on with. They fill what is not given.
        began: when the command began, by `time.monotonic`.
    """

    method: str
    dataset: str
    preset: str
    method_options: MethodOptions
    dataset_options: DatasetOptions
    split: SplitOptions
    uncertainty: UncertaintyOptions
    given: Mapping[str, Any] = dataclasses.field(compare=False)
    choices: Choices | None = dataclasses.field(default=None, compare=False)
    stored: Mapping[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    began: float = dataclasses.field(default_factory=time.monotonic, compare=False)

    def as_json(self) -> dict[str, Any]:
        """Every setting under its name, but for `by`, which changes no model, and the data's path.

        A run knows its data by content.
        """
        flat = {"method": self.method, "dataset": self.dataset, "preset": self.preset}
        for options in self.groups:
            flat |= dataclasses.asdict(options)
        del flat["data"], flat["by"]
        return json.loads(json.dumps(flat))

    def files(self) -> dict[str, str]:
        """A hash of the content of each file that a setting names."""
        values = self.as_json()
        named = {field.name: values[field.name] for field in self._fields if field.metadata["file"]}
        paths = {name: Path(value).expanduser() for name, value in named.items() if value}
        return {name: file_digests([path])[0] for name, path in paths.items() if path.is_file()}

    @property
    def groups(self) -> tuple[Options, ...]:
        return self.method_options, self.dataset_options, self.split, self.uncertainty

    @property
    def _fields(self) -> list[dataclasses.Field]:
        return [field for options in self.groups for field in dataclasses.fields(options)]


def with_dataset(given: Mapping[str, Any], method: str | None) -> arguments.Arguments:
    """Where there is data and no dataset, it is the user's own, of the kind that `method` learns from."""
    if given.get("dataset") or "data" not in given:
        return dict(given)
    return {**given, "dataset": catalogue.usual_dataset(method)}


def names_used(method: str | None, dataset: str | None) -> set[str]:
    entries = catalogue.look_up(method, dataset)
    own = (entry.options for entry in entries)
    return arguments.field_names(Choice, SplitOptions, UncertaintyOptions, *own)


def resolve(
    given: Mapping[str, Any], *, stored: Mapping[str, Any] | None = None, choices: Choices | None = None
) -> Settings:
    """A given value beats that of the `stored` run, and that beats every preset."""
    arguments.refuse_unknown(given, NAMES)
    stored = stored or {}
    choice = arguments.build(Choice, given, stored)
    if not choice.dataset:
        choice = arguments.build(Choice, with_dataset(given, choice.method), stored)
    method, dataset = catalogue.look_up(choice.method, choice.dataset)
    assert choice.method and choice.dataset
    assert issubclass(method.options, MethodOptions) and issubclass(dataset.options, DatasetOptions)
    arguments.refuse_unused(
        given,
        names_used(choice.method, choice.dataset),
        f"`method={choice.method}` with `dataset={choice.dataset}`",
    )
    if choice.preset == "auto" and not method.planner:
        raise InputError(f"`preset=auto` chooses a recipe for images, and {choice.method} has none. Drop it.")
    if choice.preset != "auto" and given.get("minutes") not in (None, ""):
        raise InputError("`minutes` is the time that `preset=auto` may take. Add that, or drop `minutes`.")
    presets = [
        _PRESETS[choice.preset],
        method.presets.get(choice.preset, {}),
        method.all_rows_preset if str(given.get("fold")) == "all" else {},
        choices.values if choices else {},
        {name: v for name, v in dataset.presets.get(choice.preset, {}).items() if name not in method.firm},
    ]

    def build(cls: type[arguments.SomeOptions]) -> arguments.SomeOptions:
        return arguments.build(cls, given, *presets, stored)

    presets.append(build(method.options).implies(build(dataset.options)))
    method_options = build(method.options)
    if choice.preset != "paper":
        presets.append(_consequences(choice, method_options, build(SplitOptions), build(UncertaintyOptions)))
    return Settings(
        choice.method,
        choice.dataset,
        choice.preset,
        method_options,
        build(dataset.options),
        build(SplitOptions),
        build(UncertaintyOptions),
        given,
        choices,
        stored,
    )


def _consequences(
    choice: Choice, method: MethodOptions, split: SplitOptions, uncertainty: UncertaintyOptions
) -> dict[str, Any]:
    """The defaults that follow from other settings."""
    values: dict[str, Any] = {}
    if split.protocol == "3-2":
        values["decision"] = "own"
    if uncertainty.refer:
        values["holdout"] = True
    if method.balances_classes:
        values["calibration"] = "balanced"
    if uncertainty.intervals == "none" or (choice.preset == "auto" and not method.needs_validation):
        values["calibration_rows"] = "validation"
    return values
