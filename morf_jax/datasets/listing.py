"""Tells the user what a reader left out."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from ordinal_jax.dataset import Dataset


def with_left_out(dataset: Dataset, left_out: Sequence[tuple[str, str]]) -> Dataset:
    """Adds the listing of these ids and reasons, and a note that counts them."""
    if not left_out:
        return dataset
    name, reason = left_out[0]
    note = f"Left out: {len(left_out)}, listed in left_out.csv. The first is {name}: {reason.rstrip('.')}."
    listings = {**dataset.listings, "left_out": pd.DataFrame(left_out, columns=["id", "reason"])}
    return replace(dataset, notes=(*dataset.notes, note), listings=listings)
