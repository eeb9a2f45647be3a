"""What a method's `fit` and `apply` return; `options.Entry` gives their signatures."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ordinal_jax.notes import Note

if TYPE_CHECKING:
    import pandas as pd


class Outputs(NamedTuple):
    """A model's answer for some rows.

    Attributes:
        probabilities: `(rows, classes)`, before calibration.
        prediction: `(rows,)`, the class by the method's own rule.
        columns: the method's own columns of `predictions.csv`, each `(rows,)`. `metrics.json` has their
            means. An ensemble averages its members'.
        extras: its own arrays for an export and for its sections of the report, each `(rows, any)`. An
            ensemble sets its members' side by side.
        distance: `(rows,)`, how far each input lies from the training inputs, if the method can tell. An
            input within 1 is never called unfamiliar.
        common: for images with tasks, the probabilities under the thresholds that all tasks share.
        columns_alone: for images with columns, the probabilities of a regression that sees no image.
    """

    probabilities: Any
    prediction: Any
    columns: Mapping[str, Any] = {}
    extras: Mapping[str, Any] = {}
    distance: Any = None
    common: Any = None
    columns_alone: Any = None


class ByMember(NamedTuple):
    """In the inputs of an ensemble, a part that each member has its own of."""

    each: tuple[Any, ...]


def of_member(inputs: Any, number: int) -> Any:
    """The inputs as one member of an ensemble takes them."""
    if isinstance(inputs, dict):
        return {name: of_member(part, number) for name, part in inputs.items()}
    return inputs.each[number] if isinstance(inputs, ByMember) else inputs


class Fitted(NamedTuple):
    """What was learned from some rows.

    Attributes:
        spec: a frozen dataclass of plain values, or None. It is static under `jit`, and stored as JSON.
        arrays: nested dicts of arrays, whose keys are text without "/".
    """

    spec: Any
    arrays: dict[str, Any]


@dataclass(frozen=True)
class Diagnostics:
    """What a fit found besides the model.

    Attributes:
        tables: the run writes each as `<name>.csv`, and the report draws those that it knows.
        notes: what the command prints and the report repeats. Plain text counts as a private note.
    """

    tables: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()

    def __post_init__(self) -> None:
        typed = (
            one if isinstance(one, Note) else Note("text", "info", "{text}", {"text": one}, (), True)
            for one in self.notes
        )
        object.__setattr__(self, "notes", tuple(typed))
