"""`fit`, the library's way in."""

import os
from pathlib import Path
from typing import Any

from ordinal_jax.errors import InputError
from ordinal_jax.notes import warn
from ordinal_jax.progress import showing_progress
from ordinal_jax.runs import pipeline, run_folder, settings
from ordinal_jax.runs.model import Model, as_path
from ordinal_jax.runs.run import Run
from ordinal_jax.runs.starting import start


class _Unnamed(str):
    """A default that gives way to the setting of a stored run."""


_RMTOR = _Unnamed("rmtor")


def fit(
    data: Any = None,
    method: str = _RMTOR,
    workdir: str | os.PathLike[str] | None = None,
    *,
    progress: bool = False,
    **options: Any,
) -> Run[Model]:
    """Splits the data, trains a model, calibrates it, and scores it on the test rows.

    Args:
        data: a path, a DataFrame (a table, or a manifest of images), or the arrays `(inputs, labels)`. A
            dataset that comes with morf-jax, such as `dataset="nhanes"`, needs none.
        method: such as "rmtor", "dmtor" or "polr" for tables, and "morf" or "ce" for images.
        workdir: a folder for the model, the tables and the report. If it holds a run, the call resumes that
            run, and takes from it the settings that it does not give. Without it, nothing is written outside
            the cache.
        progress: whether to draw progress bars.
        **options: the flags of `python -m launch.train`, with Python's values: `classes=["low", "high"]`.

    Raises:
        InputError: for a mistake in the data or the options.

    Warns:
        ResultWarning: for each of the run's `notes` that says why a result may mislead.
    """
    path = as_path(data)
    given = {**options, **({} if data is None else {"data": path})}
    folder = Path(workdir).expanduser() if workdir else None
    if method is not _RMTOR:
        given["method"] = method
    stored = run_folder.stored_settings(folder, given) or {"method": "rmtor"}
    with showing_progress(progress):
        run = train_or_open(settings.resolve(given, stored=stored), None if path else data, folder)
    if run is None:
        raise InputError("Only the first of several hosts gets a run. Train on several with launch.train.")
    warn(run.notes)
    return run


def train_or_open(
    chosen: settings.Settings, data: Any, workdir: Path | None, parent: Path | None = None
) -> Run[Model] | None:
    """Named by its folder alone, a finished run opens even if its data has gone, or reads otherwise."""
    try:
        return pipeline.run(*start(chosen, data, workdir, parent))
    except InputError as error:
        if chosen.given or not (
            workdir and run_folder.read_config(workdir) and run_folder.is_finished(workdir)
        ):
            raise
        return pipeline.open_without_data(chosen, workdir, error)
