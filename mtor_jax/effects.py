"""The effect of each numeric column under `knots`, over each task's usual values."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from mtor_jax.encoding import Encoding
from ordinal_jax.data.columns.disclosure import as_patients, rounded, usual_range
from ordinal_jax.data.columns.source import TableSource

_PERCENTILES = (10, 25, 50, 75, 90)

Effects = Callable[[int, np.ndarray, np.ndarray], Mapping[str, np.ndarray]]
"""From a task, a column's features, and their rise `(points, features)` in its units, to named figures."""


def curves_table(encoding: Encoding, index: np.ndarray, effects: Effects) -> pd.DataFrame:
    """A row for each task, column and `value`, within the usual range of the training rows `index`.

    An effect is against the `reference`: the column's median or, in a task that does not reach it, its own.
    """
    dataset, described, parts = encoding.dataset, encoding.described, []
    index = index[dataset.row_weights(index) > 0]
    inputs, patients = dataset.take(index), as_patients(dataset.groups, dataset.source)[index]
    tasks = inputs["task"] * (not encoding.pooled)
    for column, cells in zip(dataset.source_as(TableSource).columns, inputs["columns"].T, strict=True):
        stretches = described[(described["column"] == column.name) & (described["level"] == "")]
        if stretches.empty or stretches["start"].isna().any():
            continue
        values, knots = cells.astype(float) + column.offset, stretches[["start", "end"]].to_numpy().T
        tidy = partial(rounded, spread=np.nanstd(values), digits=3)
        median = tidy(np.nanmedian(values))
        for task in np.unique(tasks):
            chosen = (tasks == task) & ~np.isnan(values)
            low, high = usual_range(values[chosen], patients[chosen]) or (0, 0)
            if low >= high:
                continue
            own = np.sort(values[chosen])
            reference = median if low <= median <= high else np.clip(tidy(np.median(own)), low, high)
            points = np.r_[low, high, tidy(np.percentile(own, _PERCENTILES)), reference, knots.ravel()]
            points = np.unique(points.clip(low, high))
            rises = points[:, None].clip(*knots) - np.clip(reference, *knots)
            shares = np.searchsorted(tidy(own), tidy(points), "right") / len(own)
            about = {"task": encoding.task_names[task], "column": column.name, "value": points}
            about |= {"percentile": 100 * shares, "reference": reference}
            parts.append(pd.DataFrame({**about, **effects(task, stretches.index.to_numpy(), rises)}))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
