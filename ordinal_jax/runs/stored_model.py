"""The record of a trained model."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax

from ordinal_jax.cache import digest
from ordinal_jax.data.joined.source import JoinedSource
from ordinal_jax.data.sources import Source
from ordinal_jax.errors import InputError
from ordinal_jax.evaluation.characteristics import Summary
from ordinal_jax.evaluation.overlays import STAND_IN
from ordinal_jax.records import from_json, to_json
from ordinal_jax.runs import catalogue
from ordinal_jax.uncertainty.stages import UncertaintySpec

ABOUT_PATIENTS = ("seen", "held_out", STAND_IN)
"""The arrays that have an entry for each row, or tell of a few. They never leave a run's folder."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """The content of `model.json`.

    Attributes:
        source: how the training data was read.
        inputs: a pytree with the "shape" and the "dtype" of one row in each array that the model takes.
        fit: the method's own record. An ensemble has none, and one of them for each of its `members`.
        training: what its training rows were like, if it knows.
        unscreened: True if it may still tell of one patient. It is cleaned before it is written.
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
    unscreened: bool | None = None


class StoredModel(NamedTuple):
    """A model as a run holds it.

    Attributes:
        arrays: nested dicts, whose keys are text without "/". Under "fit" are the method's or, by number,
            each member's, and under "uncertainty" the calibration and the grade intervals' thresholds. Only
            a run has "held_out", the outputs that those were fitted on, and "seen", the hashes of rows.
        as_read: the JSON that `spec` was made from, if it came from a folder.
    """

    spec: ModelSpec
    arrays: dict[str, Any]
    as_read: dict[str, Any] | None = None

    @property
    def holds_rows(self) -> bool:
        """Whether what the method learned is made of patients' rows, as a kernel machine's is."""
        return any(getattr(fit, "holds_rows", False) for fit in self.spec.members or [self.spec.fit])

    def digest(self) -> str:
        """A hash of all that decides a prediction. A model of any release keeps the hash that it had."""
        record = self.as_read or json.loads(json.dumps(to_json(self.spec)))
        return digest(record, *jax.tree.leaves([self.arrays.get(name) for name in ("fit", "uncertainty")]))


def typed_spec(record: dict[str, Any], place: object) -> ModelSpec:
    for kind, table in (("method", catalogue.METHODS), ("dataset", catalogue.DATASETS)):
        if record[kind] not in table:
            raise InputError(
                f"The model in {place} needs the {kind} {record[kind]!r}. Upgrade morf-jax, or install the "
                "package that adds it."
            )
    own: Any = getattr(catalogue.METHODS[record["method"]].load(), "Spec", None)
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
        fit=None if members else from_json(record.get("fit"), own),
        members=tuple(from_json(member, own) for member in members) if members else None,
        uncertainty=from_json(record["uncertainty"], UncertaintySpec),
        training=from_json(record["training"], Summary) if "training" in record else None,
        unscreened=record.get("unscreened"),
    )
