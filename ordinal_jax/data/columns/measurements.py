"""Recognises measurements that are written as text, such as 12%, 27 kg/m2 and 120/80."""

import pandas as pd

_NUMBER = r"[^\w\s]?\s?[-+]?[0-9]+(?:[.,][0-9]{3})*(?:[.,][0-9]+)?"
_UNIT = r"\s?(?:[a-zA-Zµμ%°×*·]|/[a-zA-Zµμ]|\s10[\^*eE⁰-⁹²³]).*"
_DATE = r"(?i).*(?:[0-9]{4}|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*[0-9]).*"
_PAIR = r"[1-9][0-9]{1,2}\s?/\s?[1-9][0-9]{1,2}\s?[^0-9]*"


def has_plain_units(distinct: pd.Series) -> bool:
    """Whether most of these are a number and then anything without a digit."""
    return distinct.str.fullmatch(_NUMBER + r"\s?[^0-9]*").mean() > 0.5


def has_one_unit(distinct: pd.Series) -> bool:
    """Whether most of these are a number and then the same unit, which may hold digits."""
    units = distinct[distinct.str.fullmatch(_NUMBER + _UNIT)].str.replace(f"^{_NUMBER}", "", regex=True)
    counts = units[~units.str.fullmatch(_DATE)].str.strip().str.lower().value_counts()
    return len(counts) > 0 and counts.iloc[0] > max(1, len(distinct) / 2)


def has_pairs(distinct: pd.Series) -> bool:
    """Whether most of these are two numbers, as a blood pressure is."""
    return len(distinct) > 2 and distinct.str.fullmatch(_PAIR).mean() > 0.5


def begin_with_numbers(distinct: pd.Series) -> bool:
    """Whether most of these are a number and then words, as measurements in several units are."""
    return distinct.str.fullmatch(_NUMBER + _UNIT).mean() > 0.5
