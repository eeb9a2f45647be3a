"""Finds the rows that two lists of ids share, though a spreadsheet or another tool has spelt them anew."""

import collections
import re
from collections.abc import Callable, Iterable, Sequence

from ordinal_jax.data.classes import fold_text, quoted
from ordinal_jax.errors import InputError

_ENDING = re.compile(r"\.[a-z][a-z0-9]{1,3}(\.gz)?$")
_WHOLE_NUMBER = re.compile(r"0*([0-9]+)([.,]0+)?")

Forms = Callable[[str], Sequence[str]]
"""Gives an id's whole form, and then the shorter ones that may stand for it."""


def match_ids(first: Sequence[str], second: Sequence[str]) -> dict[str, str]:
    """Maps ids of `first` to those of `second`. Neither list may repeat an id.

    Equal ids pair first. Of the rest, those pair that differ in case, in slashes or in a number's zeros, and
    then those of which one lacks the other's folders or ending. An id that could be either of two is refused.

    >>> match_ids(["007", "8", "mild/a.png", "mild/b.png"], ["7.0", "A", "severe/b.png"])
    {'007': '7.0', 'mild/a.png': 'A'}
    """
    known = set(second)
    pairs = {name: name for name in first if name in known}
    for forms in (_whole, _shortened):
        taken = set(pairs.values())
        one, other = (
            [name for name in first if name not in pairs],
            [name for name in second if name not in taken],
        )
        if one and other:
            found = {
                *_candidates(one, other, forms),
                *(pair[::-1] for pair in _candidates(other, one, forms)),
            }
            _refuse_rivals(sorted(found))
            _refuse_rivals(sorted(pair[::-1] for pair in found))
            pairs |= dict(found)
    return pairs


def _whole(name: str) -> list[str]:
    parts = (part for part in re.split(r"[/\\]", fold_text(name)) if part not in ("", "."))
    return ["/".join(map(_plain_number, parts))]


def _shortened(name: str) -> list[str]:
    *folders, last = _whole(name)[0].split("/")
    lasts = dict.fromkeys([last, _plain_number(_ENDING.sub("", last))])
    return ["/".join([*folders[start:], end]) for start in range(len(folders) + 1) for end in lasts]


def _plain_number(text: str) -> str:
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(text)) else text


def _candidates(longer: Iterable[str], shorter: Iterable[str], forms: Forms) -> Iterable[tuple[str, str]]:
    by_whole = collections.defaultdict(list)
    for name in shorter:
        by_whole[forms(name)[0]].append(name)
    return ((name, other) for name in longer for form in forms(name) for other in by_whole.get(form, ())[:2])


def _refuse_rivals(pairs: Iterable[tuple[str, str]]) -> None:
    partners: dict[str, str] = {}
    for name, other in pairs:
        if partners.setdefault(name, other) != other:
            raise InputError(
                f"The id {quoted([name])} is ambiguous: it may be {quoted([partners[name]])} or "
                f"{quoted([other])} of the other side. Write the ids alike on both sides."
            )
