"""Joins a listing and the stack of its decoded cases into a dataset, and says what was lost or doubtful."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from morf_jax.inputs.case_rows import between_cases
from morf_jax.inputs.cases import Listing
from morf_jax.inputs.depths import depth_remark
from morf_jax.inputs.folders import MASK
from morf_jax.inputs.grouping import with_groups
from morf_jax.inputs.sources import PictureSource, ScanSource
from morf_jax.inputs.stack import Stack, Stored
from morf_jax.inputs.twins import Twins, find_twins
from ordinal_jax.cache import cache_path, cached_json, digest
from ordinal_jax.data.dataset import UNLABELLED, Account, Cohort, Dataset, Source
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, info, warning

_NUMBER = re.compile(r"\d+([.,]\d+)*")
_LEAST_SHARERS = 5


def assemble(listing: Listing, stack: Stack, source: PictureSource | ScanSource, labelled: bool) -> Dataset:
    """Labelled data goes on without its masks and its damaged and unlabelled cases. For `predict`, every
    row counts, and a damaged case is marked as unreadable."""
    noun, channels = _noun(source), source.shape[-1]
    damaged = np.array([bool(stored.fault) for stored in stack.pictures])
    if damaged.all():
        others = f" No other {noun} can be read either." * (len(damaged) > 1)
        raise InputError(f"In {listing.name}, {listing.ids[0]} {stack.pictures[0].fault}.{others}")
    faults = _faults(listing, stack.pictures, labelled)
    if not len(kept := kept_rows(listing, stack, labelled)):
        raise InputError(f"No {noun} in {listing.name} has a label. Add the labels.")
    pictures = [stack.pictures[row] for row in kept]
    if odd := {stored.channels for stored in pictures if not stored.fault} - {1, channels}:
        raise InputError(
            f"{listing.name} has images of {min(odd)} channels, and the model takes {channels}. "
            "Give it images like those that it was trained on, and check `channels`."
        )
    remarks = np.array([_remark(stored, source) for stored in stack.pictures], object)
    remarks[[row for row in listing.masks if not damaged[row]]] = "its name says that it is a mask"
    dtype = source.dtype if isinstance(source, PictureSource) else "uint16"
    cases = listing.case_names
    dataset = Dataset(
        ids=listing.ids[kept],
        groups=next(names for names in (cases, listing.files, listing.ids) if names is not None)[kept],
        labels=listing.labels[kept],
        classes=listing.classes,
        take=lambda rows: stack.take([pictures[row] for row in rows], dtype, channels, source.range[1]),
        source=source,
        digest=digest([stored.digest for stored in pictures]),
        readers=listing.readers and listing.readers[kept],
        parts=None if listing.parts is None else listing.parts[kept],
        cohort=Cohort(table=listing.table)[kept],
        remarks=remarks[kept],
        unreadable=damaged[kept] if damaged[kept].any() else None,
        account=Account(listing.notes),
    )
    named, related = (
        {by: names[kept] for by, names in one.items()} for one in (listing.patients, listing.related)
    )
    twins = _twins(stack, kept) if labelled else None
    twins = between_cases(twins, cases[kept]) if twins and cases is not None else twins
    dataset = with_groups(dataset, named, related, pictures, twins, noun, in_cases=cases is not None)
    left_out = [(str(listing.ids[row]), faults[row]) for row in sorted(faults)]
    dataset = with_left_out(dataset, left_out + listing.left_out)
    # Graded cases that cannot be read matter more than the stray files among which they are listed.
    graded = (row for row in faults if listing.labels[row] != UNLABELLED and row not in listing.masks)
    if lost := [f"{listing.ids[row]}: {faults[row]}" for row in graded]:
        text = "{count:,} graded {noun}s cannot be read, and are listed in left_out.csv."
        note = warning("lost_cases", text, count=len(lost), noun=noun, examples=lost)
        return dataset.noting(note)
    return dataset


def kept_rows(listing: Listing, stack: Stack, labelled: bool) -> np.ndarray:
    """The rows of the listing that `assemble` makes the dataset's."""
    return np.setdiff1d(np.arange(len(listing.ids)), list(_faults(listing, stack.pictures, labelled)))


def with_doubts(dataset: Dataset) -> Dataset:
    """For training data: a run's predictions show the remarks of its test rows only, so notes count them all.

    A doubt that fits most rows is about the set. It is said once, and is taken off the rows.
    """
    assert dataset.remarks is not None
    noun = _noun(dataset.source)
    doubts = pd.Series(dataset.remarks)[dataset.remarks != ""].astype(str).str.split("; ").explode()
    kinds = doubts.map(lambda text: _NUMBER.sub("…", text))
    common = kinds.map(kinds.value_counts()) > max(len(dataset) / 2, _LEAST_SHARERS)
    notes, listings = [], {}
    if common.any():
        # A figure that only a few rows have is one patient's.
        said = doubts.where(doubts.map(doubts.value_counts()) >= _LEAST_SHARERS, kinds)[common]
        shared = "; ".join(texts.mode()[0] for _, texts in said.groupby(kinds[common].to_numpy(), sort=False))
        text = "One doubt fits {count:,} of the {rows:,} {noun}s: {doubt}."
        count = said.index.nunique()
        notes.append(warning("common_doubt", text, count=count, rows=len(dataset), noun=noun, doubt=shared))
    own = doubts[~common.to_numpy(bool)].groupby(level=0).agg("; ".join)
    if len(own):
        name, listing = (
            f"doubtful_{noun}s",
            pd.DataFrame({"id": dataset.ids[own.index], "warning": own.values}),
        )
        text = "{count:,} of {rows:,} {noun}s may be misread. They are listed in {name}.csv."
        facts = {"count": len(own), "rows": len(dataset), "noun": noun, "name": name}
        notes.append(warning(name, text, examples=listing["id"] + ": " + listing["warning"], **facts))
        listings[name] = listing
    remarks = own.reindex(range(len(dataset)), fill_value="").to_numpy(object)
    return replace(dataset, remarks=remarks).noting(*notes, **listings)


def with_left_out(dataset: Dataset, left_out: Sequence[tuple[str, str]]) -> Dataset:
    """Adds the listing of these ids and reasons, and a note that counts them."""
    if not left_out:
        return dataset
    return dataset.noting(left_out_note(left_out), left_out=left_out_listing(left_out))


def left_out_listing(left_out: Sequence[tuple[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(left_out, columns=["id", "reason"])


def left_out_note(left_out: Sequence[tuple[str, str]]) -> Note:
    examples = (f"{name}: {reason}" for name, reason in left_out[:1])
    return info("left_out", "Left out and listed: {count:,}.", count=len(left_out), examples=examples)


def _noun(source: Source) -> str:
    return "volume" if isinstance(source, ScanSource) else "image"


def _faults(listing: Listing, pictures: Sequence[Stored], labelled: bool) -> dict[int, str]:
    """A case is left out whole, since the image that is lost may be the one that sets its grade."""
    cases = listing.case_names
    if not labelled:
        return {} if cases is None else dict.fromkeys(listing.masks, MASK)
    faults = {row: f"it {stored.fault}" for row, stored in enumerate(pictures) if stored.fault}
    if cases is not None:
        lost = np.flatnonzero(np.isin(cases, cases[list(faults.keys() - listing.masks)]))
        faults = dict.fromkeys(lost.tolist(), "another image of its case cannot be read") | faults
    faults |= dict.fromkeys(np.flatnonzero(listing.labels == UNLABELLED).tolist(), "it has no label")
    return faults | dict.fromkeys(listing.masks, MASK)


def _remark(stored: Stored, source: PictureSource | ScanSource) -> str:
    if stored.fault:
        return f"It {stored.fault}."
    flat = isinstance(source, PictureSource) and source.kind == "image" and depth_remark(stored, source)
    return "; ".join(filter(None, (stored.remark, flat or "")))


def _twins(stack: Stack, kept: np.ndarray) -> Twins:
    def search() -> list:
        found = find_twins(
            lambda rows: stack.thumbnails([stack.pictures[row] for row in kept[rows]]), len(kept)
        )
        return [found.sets.tolist(), *found[1:]]

    sets, *facts = cached_json(cache_path("twins", stack.key, kept), search) if stack.key else search()
    return Twins(np.array(sets), *facts)
