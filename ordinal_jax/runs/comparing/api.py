"""`compare`, from two sides to the table of their differences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from ordinal_jax import notes
from ordinal_jax.data.classes import quoted
from ordinal_jax.data.dataset import UNLABELLED
from ordinal_jax.data.matching import match_ids
from ordinal_jax.errors import InputError
from ordinal_jax.evaluation.comparison import Comparison
from ordinal_jax.evaluation.doubts import FEW_PATIENTS
from ordinal_jax.notes import Note
from ordinal_jax.progress import log
from ordinal_jax.runs import arguments
from ordinal_jax.runs.comparing import grades
from ordinal_jax.runs.comparing.options import CompareOptions
from ordinal_jax.runs.comparing.sides import Side, open_side

_METRICS = ("accuracy", "mae", "amae", "qwk", "rps", "log_loss")


@dataclass(frozen=True)
class _Shared:
    """A side's `rows`, in the order in which they pair with the other's."""

    side: Side
    grades: grades.Grades
    rows: np.ndarray

    @property
    def ids(self) -> np.ndarray:
        return self.side.ids[self.rows]

    @property
    def prediction(self) -> np.ndarray:
        return self.grades.prediction[self.rows]


def compare(first: Any, second: Any, **options: Any) -> pd.DataFrame:
    """Scores two graders on the ids that they share, with paired confidence intervals over patients.

    Args:
        first, second: each a run, its folder, a DataFrame or the path of a table. A table has the columns
            `id` and `prediction`, and may have `label`, the patient as `group`, and `p_<grade>`. One side
            must have the labels.
        **options: `classes`, the grades from lowest to highest, where no side is a run and they are not
            numbers; and those that describe a file, as `encoding` and `sheet` do.

    Returns:
        table: a row for each `metric` of `metrics.json` that both sides have, with the columns `first`,
            `second`, `difference` (first minus second), `ci_lower` and `ci_upper`. Its `attrs` hold `n`,
            `n_patients`, the `notes`, and the rows that were `left_out`.

    Raises:
        InputError: for duplicate ids, labels that disagree, unknown grades, or no shared ids.

    Warns:
        ResultWarning: if rows were left out, or the result may mislead for another reason.
    """
    arguments.refuse_unknown(options, arguments.field_names(CompareOptions))
    chosen = arguments.build(CompareOptions, options)
    sides = open_side("first", first, chosen), open_side("second", second, chosen)
    paired = _paired_rows(*sides)
    if not any(map(grades.has_labels, sides)):
        raise InputError("Neither side has labels. Give one of them the true grades, in a column 'label'.")
    scale = grades.find_scale(sides, chosen.classes)
    both = [
        _Shared(side, grades.read_grades(side, scale), rows) for side, rows in zip(sides, paired, strict=True)
    ]
    labels = _labels(both, scale)
    gaps = [labels == UNLABELLED, *(one.prediction == UNLABELLED for one in both)]
    reasons = np.select(gaps, ["no label", "no prediction in first", "no prediction in second"], "")
    if not (used := reasons == "").any():
        raise InputError(f"None of the {len(used):,} shared ids has a label and a prediction on both sides.")
    left_out = pd.concat([_left_out(one, reasons) for one in both], ignore_index=True)
    both, labels = [_Shared(one.side, one.grades, one.rows[used]) for one in both], labels[used]

    weights = _weights(both)
    comparison = Comparison(_patients(both), np.ones(len(labels)) if weights is None else weights)
    found = [
        *_account(both, comparison.patients, weights is not None, left_out),
        *_doubts(both, labels, scale),
    ]
    metrics = list(_METRICS)
    for one, probabilities in zip(both, _probabilities(both, scale), strict=True):
        comparison.add_grades(one.side.name, labels, one.prediction, probabilities)
        if not one.side.is_ours and (probabilities[np.arange(len(labels)), labels] == 0).any():
            template = "`{side}` gives some true grades the probability 0, so it has no log loss."
            found.append(notes.info("no_log_loss", template, side=one.side.name))
            metrics = metrics[: _METRICS.index("log_loss")]
    table = _table(comparison, metrics)
    if "rps" not in set(table["metric"]):
        template = (
            "There is no rps or log_loss, since those need a column p_<grade> for each grade on both sides."
        )
        found.append(notes.info("no_probabilities", template))
    table.attrs = {"n": len(labels), "n_patients": comparison.patients, "notes": found}
    table.attrs["left_out"] = left_out.to_dict("records")
    for note in found:
        log.info(note)
    notes.warn(found)
    return table


def _table(comparison: Comparison, metrics: Sequence[str]) -> pd.DataFrame:
    lines = [
        [
            name,
            *(comparison.estimate(name, side).value for side in ("first", "second")),
            *comparison.estimate(name, "first", "second"),
        ]
        for name in metrics
    ]
    table = pd.DataFrame(lines, columns=["metric", "first", "second", "difference", "ci_lower", "ci_upper"])
    return table.dropna(subset="difference", ignore_index=True)


def _paired_rows(first: Side, second: Side) -> tuple[np.ndarray, np.ndarray]:
    """In the order of the ids, so that the files' own order changes no resample.

    A run's training rows take part in the matching, so that no test row is taken for one of them.
    """
    order = np.argsort(first.ids, kind="stable")
    if first.run and second.run and np.array_equal(first.ids, second.ids):  # even where visits share an id
        return order, order
    first.refuse_repeats()
    second.refuse_repeats()
    one, other = (
        [*filter(None, dict.fromkeys([*side.ids, *side.listed("split")]))] for side in (first, second)
    )
    pairs, places = match_ids(one, other), {name: row for row, name in enumerate(second.ids)}
    partners = np.array([places.get(pairs[name], -1) if name in pairs else -1 for name in first.ids])
    if not len(rows := order[partners[order] >= 0]):
        shown = " and ".join(
            f"{side.table.path} has {quoted(side.ids.tolist(), 3)}" for side in (first, second)
        )
        hint = " A run has only its test rows; under `fold=cv` those are all." * bool(first.run or second.run)
        raise InputError(f"The two sides have no shared ids: {shown}.{hint}")
    return rows, partners[rows]


def _labels(both: Sequence[_Shared], scale: Sequence[str]) -> np.ndarray:
    one, other = (shared.grades.labels[shared.rows] for shared in both)
    if len(wrong := np.flatnonzero((one != other) & (one != UNLABELLED) & (other != UNLABELLED))):
        row, ids = wrong[0], quoted(both[0].ids[wrong].tolist(), 3)
        raise InputError(
            f"The labels disagree for {len(wrong):,} of the {len(one):,} shared ids: {ids}. The earliest is "
            f"{scale[one[row]]} in `first` and {scale[other[row]]} in `second`. Check that the ids name the "
            "same cases, or keep the labels on one side only."
        )
    return np.where(one == UNLABELLED, other, one)


def _left_out(shared: _Shared, reasons: np.ndarray) -> pd.DataFrame:
    side = shared.side
    why = np.where(side.ids == "", "no id", "not on the other side").astype(object)
    why[shared.rows] = reasons
    return pd.DataFrame({"side": side.name, "id": side.ids, "reason": why})[why != ""]


def _patients(both: Sequence[_Shared]) -> np.ndarray:
    """Rows are one patient's if either side says so."""
    one, other = (shared.side.patients()[shared.rows] for shared in both)
    other = other + one.max() + 1
    links = scipy.sparse.coo_array((np.ones(len(one)), (one, other)), shape=(other.max() + 1,) * 2)
    return pd.factorize(scipy.sparse.csgraph.connected_components(links, directed=False)[1][one])[0]


def _weights(both: Sequence[_Shared]) -> np.ndarray | None:
    found = [weights[one.rows] for one in both if (weights := one.side.weights()) is not None]
    if not all(weights.any() for weights in found):
        raise InputError("Every shared row has a sample_weight of 0.")
    if found and not np.allclose(found[0] / found[0].mean(), found[-1] / found[-1].mean(), rtol=1e-3):
        raise InputError("The two sides' columns sample_weight disagree. Keep the weights on one side only.")
    return found[0] if found else None


def _probabilities(both: Sequence[_Shared], scale: Sequence[str]) -> list[np.ndarray]:
    """NaN unless both sides have them."""
    columns = [grades.probability_columns(one.side, one.grades, scale) for one in both]
    if not all(columns):
        return [np.full((len(one.rows), len(scale)), np.nan) for one in both]
    return [
        grades.read_probabilities(one.side, names, one.rows) for one, names in zip(both, columns, strict=True)
    ]


def _account(
    both: Sequence[_Shared], patients: int, weighted: bool, left_out: pd.DataFrame
) -> Iterator[Note]:
    rows, (first, second) = len(both[0].rows), (len(one.side.ids) for one in both)
    template = "Compared on {rows:,} rows of {patients:,} patients" + ", weighted by sample_weight" * weighted
    template += (
        "." if any(one.side.patient_column for one in both) else ", since no column names the patient."
    )
    yield notes.info("compared", template, rows=rows, patients=patients)
    if len(left_out):
        yield notes.warning(
            "left_out",
            "{first:,} of the {first_rows:,} rows of `first` were left out, and {second:,} of the "
            "{second_rows:,} rows of `second`.",
            first=first - rows,
            first_rows=first,
            second=second - rows,
            second_rows=second,
            examples=(f"{row.id} ({row.reason})" for row in left_out.drop_duplicates("reason").itertuples()),
        )
    if respelt := [
        f"{one} is {other}" for one, other in zip(*(one.ids for one in both), strict=True) if one != other
    ]:
        template = "{count:,} ids were matched though they are spelt differently."
        yield notes.info("ids_respelt", template, count=len(respelt), examples=respelt)
    if patients < FEW_PATIENTS:
        template = "With only {count} patients, even the confidence intervals may be too narrow."
        yield notes.warning("few_patients", template, count=patients)


def _doubts(both: Sequence[_Shared], labels: np.ndarray, scale: Sequence[str]) -> Iterator[Note]:
    for one in both:
        if one.grades.start is not None:
            yield grades.numbering(one.side, one.grades.start, one.prediction, labels, scale)
        if one.side.counts_rows and not all(grades.has_labels(shared.side) for shared in both):
            template = (
                "The table of `{side}` had no `id`, so its ids count its rows from 1. If the other side's "
                "are anything else, strangers were compared."
            )
            yield notes.warning("row_numbers", template, side=one.side.name)
        if seen := len(set(one.ids) & set(one.side.listed("seen_in_training"))):
            template = "The model of `{side}` has seen {count:,} of these rows, so its figures are too good."
            yield notes.warning("seen_in_training", template, side=one.side.name, count=seen)
