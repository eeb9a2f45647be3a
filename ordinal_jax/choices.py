"""What a method's planner is asked under `preset=auto`, and what it answers. See `options.Entry`."""

from dataclasses import dataclass
from typing import Any

from ordinal_jax.options import DatasetOptions, Entry, MethodOptions, SplitOptions


@dataclass(frozen=True, kw_only=True)
class Request:
    """The settings before any choice. `named` are those that the user gave, and `data` is in memory."""

    method_options: MethodOptions
    dataset: Entry
    dataset_options: DatasetOptions
    split: SplitOptions
    named: frozenset[str]
    data: Any = None


@dataclass(frozen=True, kw_only=True)
class Choices:
    """A run keeps this in its `config.json`.

    Attributes:
        values: of options, by name. What the user gave wins over them.
        notes: sentences that say what was chosen, and why.
        measured: the machine's speed. Given back to the planner, it spares measuring again.
        request: a hash of all that was asked, by which the same command finds its choices again.
    """

    values: dict[str, Any]
    notes: tuple[str, ...]
    measured: dict[str, float]
    request: str = ""
