"""Joins the rows that no split may part: those of one patient, of one scan, and those that look alike."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from morf_jax.inputs.stack import Stored
from morf_jax.inputs.twins import Twins, connected
from ordinal_jax.data.classes import fold_text
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.notes import Note, info, warning

_DICOM, _SERIES = "DICOM's PatientID", "DICOM's series"
# What anonymisers write in place of an id, without its punctuation. With a number after it, it is an id.
_PLACEHOLDER = re.compile(
    r"(anon|anonym(ous|i[sz]ed)?|deid(entified)?|unknown|unk|none|null|nil|na|no|not(set|available|given)"
    r"|removed|redacted|hidden|empty|blank|default|dummy|test|patient|pat|subject|id|name)*|0+|x+|9{4,}|123456?"
)


def with_groups(
    dataset: Dataset,
    named: Mapping[str, np.ndarray],
    related: Mapping[str, np.ndarray],
    pictures: Sequence[Stored],
    twins: Twins | None,
    noun: str,
    in_cases: bool = False,
) -> Dataset:
    """The dataset with its groups joined, its patients, and notes that say by what.

    `named` has the patients that the user named, under the words for where. DICOM's ids count only for the
    rows that have none, since anonymising may give several patients one id. `related` has ids that may be a
    visit's, and so join rows without naming their patient.
    """
    by = {words: names for words, names in named.items() if (names != "").any()}
    unnamed = _first(dataset, *by.values()) == ""
    dicom, placeholders = _real_ids([stored.patient for stored in pictures])
    notes = list(_parted_notes(dicom[~unnamed], _first(dataset, *by.values())[~unnamed], noun))
    series = _real_ids([stored.series for stored in pictures])[0]
    series = np.where(pd.Series(series).duplicated(keep=False), series, "")
    if noun == "image" and not in_cases and (series[unnamed] != "").any():
        text = "Some files are slices of one scan. To grade whole scans instead, give `dataset=volumes`."
        notes.append(info("slices_as_images", text))
    for words, names in ((_DICOM, dicom), (_SERIES, series)):
        needed = pd.Series(names).isin(names[_first(dataset, *by.values()) == ""]).to_numpy() & (names != "")
        if needed.any():
            by[words] = np.where(needed, names, "")
    patients = _first(dataset, *(names for words, names in by.items() if words != _SERIES))
    by |= related
    links = [dataset.groups, patients, *by.values(), *([twins.sets] if twins else [])]
    grouped = replace(
        dataset,
        groups=_joined(np.where(patients == "", dataset.groups, patients), links),
        cohort=replace(dataset.cohort, patients=patients),
    )
    if twins is None:
        return grouped
    notes += _patient_notes(by, patients == "", placeholders & unnamed, noun)
    return _with_twins(grouped.noting(*notes), twins, noun)


def _first(dataset: Dataset, *names: np.ndarray) -> np.ndarray:
    """Each row's first name that is not empty."""
    return np.select([one != "" for one in names], names, "") if names else np.full(len(dataset), "")


def _real_ids(ids: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The ids with "" for each placeholder, and where those were. One that most files have is one too."""
    given = pd.Series(ids).str.strip()
    counts = given[given != ""].value_counts()
    suspects = [
        name for name in counts.index if _PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", fold_text(name)))
    ]
    usual = max(counts.drop(suspects), default=0)  # patients may be numbered from 0
    placeholders = [name for name in suspects if not name.isdigit() or counts[name] > usual]
    placeholders += counts.index[counts > max(2, len(ids) / 2)].tolist()
    found = given.isin(placeholders).to_numpy()
    return np.where(found, "", given.to_numpy(str)), found


def _joined(names: np.ndarray, links: Sequence[np.ndarray]) -> np.ndarray:
    """Rows that are equal in any of `links`, or through other rows, get the first of their `names`."""
    one, other = [], []
    for values in links:
        rows = np.flatnonzero(values.astype(str) != "")
        _, first, inverse = np.unique(values[rows], return_index=True, return_inverse=True)
        one.append(rows)
        other.append(rows[first[inverse]])
    sets = connected(np.concatenate(one), np.concatenate(other), len(names))
    order = np.argsort(names, kind="stable")
    return names[order][np.unique(sets[order], return_index=True)[1]][sets]


def _patient_notes(
    by: Mapping[str, np.ndarray], unnamed: np.ndarray, placeholders: np.ndarray, noun: str
) -> Iterator[Note]:
    for words, names in by.items():
        text = "Rows are grouped by {by}: {rows:,} {noun}s in {count:,} groups."
        rows = names[names != ""]
        yield info("grouped", text, by=words, rows=len(rows), noun=noun, count=len(np.unique(rows)))
    if placeholders.any():
        text = "The PatientID of {count:,} {noun}s is a placeholder, and is not used."
        yield info("placeholder_ids", text, count=placeholders.sum(), noun=noun)
    if unnamed.any():
        yield warning(
            "no_patients",
            "{count:,} {noun}s name no patient, so only their looks can group them. If a patient has several "
            "that differ, such as two knees, the figures will be too good: give a manifest with a column "
            "patient_id, `group_pattern` or, with arrays, their groups.",
            count=unnamed.sum(),
            noun=noun,
        )


def _parted_notes(dicom: np.ndarray, patients: np.ndarray, noun: str) -> Iterator[Note]:
    parted = (pd.Series(patients).groupby(dicom).transform("nunique") > 1) & (dicom != "")
    if parted.any():
        text = (
            "{count:,} {noun}s share their DICOM PatientID with one whose patient has another name in your "
            "data. Your names are used. If they part one patient, the figures will be too good."
        )
        yield warning("parted_patients", text, count=parted.sum(), noun=noun, examples=patients[parted])


def _with_twins(dataset: Dataset, twins: Twins, noun: str) -> Dataset:
    rows = pd.DataFrame({"id": dataset.ids, "set": twins.sets, "label": dataset.labels})
    rows = rows[rows.duplicated("set", keep=False)].sort_values("set", kind="stable")
    note = info(
        "grouped",
        "Rows are grouped by {by}: {rows:,} {noun}s look alike, in {count:,} sets, {mixed:,} of them across "
        "classes. They are listed in duplicates.csv."
        if len(rows)
        else "The {noun}s were compared, and no two look alike.",
        by=f"resemblance between {noun}s",
        noun=noun,
        rows=len(rows),
        count=rows["set"].nunique(),
        mixed=(rows.groupby("set")["label"].nunique() > 1).sum(),
    )
    notes, listings = [note], {}
    if twins.alike:
        text = (
            "So many {noun}s resemble each other that their looks cannot tell patients apart. Only the "
            "closest few are grouped, from a similarity of {similarity:g}."
        )
        told = info if (np.asarray(dataset.cohort.patients) != "").all() else warning
        notes = [told("all_alike", text, noun=noun, similarity=twins.similarity), *notes[: len(rows)]]
    if len(rows):
        listings["duplicates"] = rows.assign(
            set=pd.factorize(rows["set"])[0] + 1, label=np.array(dataset.classes)[rows["label"]]
        )
    return dataset.noting(*notes, **listings)
