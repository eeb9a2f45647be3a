"""`fit`, the library's way in."""

import os
from pathlib import Path
from typing import Any

from ordinal_jax.errors import InputError
from ordinal_jax.progress import showing_progress
from ordinal_jax.runs import pipeline, settings
from ordinal_jax.runs.model import as_path
from ordinal_jax.runs.run import Run
from ordinal_jax.runs.starting import start


def fit(
    data: Any = None,
    method: str = "rmtor",
    workdir: str | os.PathLike[str] | None = None,
    *,
    progress: bool = False,
    **options: Any,
) -> Run:
    """Splits the data, trains a model, calibrates it, and scores it on the test rows.

    Args:
        data: a path, a DataFrame (a table, or a manifest of images), or the arrays `(inputs, labels)`. A
            dataset that comes with morf-jax, such as `dataset="nhanes"`, needs none.
        method: such as "rmtor", "dmtor" or "polr" for tables, and "morf" or "ce" for images.
        workdir: a folder for the model, the tables and the report. The same call resumes a run that was
            stopped there. Without it, nothing is written outside the cache.
        progress: whether to draw progress bars. Nothing else is ever printed.
        **options: the flags of `python -m launch.train`, with Python's values: `classes=["low", "high"]`.

    Raises:
        InputError: for a mistake in the data or the options.
    """
    path = as_path(data)
    given = {"method": method, **options, **({} if data is None else {"data": path})}
    folder = Path(workdir).expanduser() if workdir else None
    with showing_progress(progress):
        run = pipeline.run(*start(settings.resolve(given), None if path else data, folder))
    if run is None:
        raise InputError("Only the first of several hosts gets a run. Train on several with launch.train.")
    return run
