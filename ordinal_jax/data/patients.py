"""Recognises, by its name, the column of a table or a manifest that names the patient."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ordinal_jax.data.classes import name_key
from ordinal_jax.data.tables.numbers import is_missing
from ordinal_jax.data.tables.table import Table
from ordinal_jax.notes import info
from ordinal_jax.options import FOLDS

_PATIENT = "patients?|patienten|paciente|paziente"
_PERSON = "subjects?|subj|participants?|probands?|respondents?"
# Alone, these are often something else: PT is a clotting time, and "person" may be who gave the grade.
_SHORT = "pat|pt|sub|person|individual|donor"
_KEY = "ids?|uid|uuid|identifier|no|nr|nb|nbr|num|number|nummer|code|key|idx|hash|barcode|pseudonym"
_BEFORE = "(?:unique|anon|anonymi[sz]ed|anonymous|pseudo|hashed|masked|deid|deidentified|study|tcia|bcr)?"

_SPELLINGS = (
    "usubjid",  # CDISC's SUBJID is unique only within a study
    f"{_BEFORE}(?:{_PATIENT}|{_PERSON}|{_SHORT})(?:{_KEY})",
    f"(?:{_KEY})(?:of|de|du)?(?:{_PATIENT}|{_PERSON})",
    f"{_BEFORE}(?:patient)?(?:mrn|medicalrecord(?:{_KEY})|nhs(?:no|number)|empi)",
    "rid|seqn|eid|pid|pseudoid",
    f"{_BEFORE}(?:{_PATIENT}|{_PERSON})",
    f"(?:{_PATIENT}|{_PERSON})(?:name|index)",
)
# These may as well name a row or a visit. REDCap calls the patient's column record_id.
_CASE = "id|(?:case|record|study|child|animal|client|member|user)(?:id|uid|no|nr|num|number)"


def patient_column(names: Iterable[str]) -> str | None:
    """The name that most surely is the patient's, whatever its case and punctuation; the first of equals.

    >>> patient_column(["image", "patient_age", "Patient ID", "grade"])
    'Patient ID'
    >>> print(patient_column(["id", "patient_age", "inpatient", "PT", "subject_sex"]))
    None
    """
    plain = {name: _plain(name) for name in names}
    found = (name for spelling in _SPELLINGS for name, text in plain.items() if re.fullmatch(spelling, text))
    return next(found, None)


def names_patients(column: str) -> bool:
    """Whether rows that share a value of this column are one patient's."""
    return bool(patient_column([column]) or re.fullmatch(_CASE, _plain(column)))


def with_patients_completed(table: Table, columns: Sequence[str]) -> Table:
    """Fills the gaps in the first of these columns, which all name the patient, from the others.

    A row joins the patient who has its other name elsewhere. A column that lumps patients is passed over.
    """
    for other in columns[1:]:
        own, theirs = (table.text(name).mask(is_missing(table.frame[name])) for name in (columns[0], other))
        both, gaps = own.notna() & theirs.notna(), own.isna() & theirs.notna()
        if not gaps.any() or 2 * theirs[both].nunique() < own[both].nunique():
            continue
        keys = theirs.map(name_key, na_action="ignore")
        found = keys.map(own[both].groupby(keys[both]).first()).fillna(f"{other} " + keys.astype(str))
        frame = table.frame.copy(deep=False)
        frame[columns[0]] = own.mask(gaps, found).fillna("")
        template = "{count:,} rows have no {column!r}, so {other!r} tells their patient."
        note = info("patients_completed", template, count=gaps.sum(), column=columns[0], other=other)
        table = replace(table, frame=frame, notes=(*table.notes, note))
    return table


def repeating_id(table: Table, names: Iterable[str]) -> str | None:
    """Of the columns like id or case_id whose values repeat, the one that makes the largest groups."""
    counts = {name: count_values(table, name) for name in names if re.fullmatch(_CASE, _plain(name))}
    repeating = (name for name, (distinct, filled) in counts.items() if FOLDS <= distinct < filled)
    return max(repeating, key=lambda name: counts[name][1] - counts[name][0], default=None)


def count_values(table: Table, name: str) -> tuple[int, int]:
    """The different values of a column, and its filled cells."""
    cells = table.frame[name][~is_missing(table.frame[name])]
    return cells.nunique(), len(cells)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", str(name)).casefold())
