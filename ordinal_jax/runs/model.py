"""A trained model, and all that can be done with it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordinal_jax.data.joined.source import image_source
from ordinal_jax.errors import InputError
from ordinal_jax.notes import Note, warn
from ordinal_jax.options import SubgroupOptions, UncertaintyOptions
from ordinal_jax.progress import log, showing_progress
from ordinal_jax.runs import (
    arguments,
    catalogue,
    explanation,
    exporting,
    external,
    fitting,
    migrate,
    recalibration,
    run_folder,
    storage,
)
from ordinal_jax.runs.precision import PrecisionOptions, in_precision
from ordinal_jax.runs.reading import as_path, read
from ordinal_jax.runs.run import Run, as_html
from ordinal_jax.runs.stored_model import StoredModel


def load(path: str | os.PathLike[str]) -> "Model":
    """Opens the model in a run's folder, or in a folder that `Model.save` wrote, of any release.

    Only a model from a run's folder knows its training rows, and can be recalibrated without data.
    """
    folder = Path(path).expanduser()
    of_run = (folder / run_folder.MODEL).is_dir()
    return Model(storage.load_model(folder / run_folder.MODEL if of_run else folder, private=of_run))


class Model:
    """A trained model with its calibration, decision rule and grade intervals. `fit` and `load` make it.

    Its methods read `data` as the training data was read. That is a path, a DataFrame (a table, or a
    manifest of images), a list of image paths, or arrays. Their other options describe a file, as `encoding`
    and `sheet` do.

    Attributes:
        notes: after `recalibrate`, what was doubtful about it.
        left_out: after `recalibrate`, the id and the reason of each row or file that was not used.
    """

    def __init__(self, stored: StoredModel, notes: tuple[Note, ...] = ()) -> None:
        self._stored, self._predictor, self.notes = stored, fitting.make_predictor(stored), notes
        self.left_out: pd.DataFrame | None = None
        self._by_precision: dict[str, Model] = {}

    @property
    def method(self) -> str:
        return self._stored.spec.method

    @property
    def classes(self) -> tuple[str, ...]:
        """The grades' names, lowest first."""
        return self._stored.spec.classes

    def predict(
        self, data: Any, *, precision: str | None = None, progress: bool = False, **options: Any
    ) -> pd.DataFrame:
        """A row for each input row, in its order, with the columns of `predictions.csv`.

        A row that could not be read has no grade, and its `warning` gives the cause. The frame's
        `attrs["notes"]` counts the warnings, and `attrs["left_out"]` lists the files that are no input.
        With `precision="bfloat16"`, an image network scores faster and less exactly.
        """
        predictor = self._in(precision)._predictor
        with showing_progress(progress):
            dataset = read(self._stored.spec, data, options, labelled=False)
            predictions = predictor.predict(dataset, np.arange(len(dataset)))
        frame, left_out = predictions.frame(), dataset.listings.get("left_out")
        frame.attrs["notes"] = [*dataset.notes, *predictions.warning_notes()]
        frame.attrs["left_out"] = [] if left_out is None else left_out.to_dict("records")
        for note in frame.attrs["notes"]:
            log.info(note)
        warn(frame.attrs["notes"])
        return frame

    def embed(self, data: Any, *, progress: bool = False, **options: Any) -> np.ndarray:
        """The pooled features that the head sees, from one unmirrored view, in the rows of `predict`.

        A row that could not be read is NaN. An ensemble's networks lie side by side, unless they were frozen.
        """
        method = catalogue.METHODS[self.method].load()
        if not hasattr(method, "embed"):
            raise InputError(f"`embed` gives the features of an image network, and {self.method} has none.")
        with showing_progress(progress):
            dataset = read(self._stored.spec, data, options, labelled=False)
            features = method.embed(fitting.members(self._stored), dataset)
        if dataset.unreadable is not None:
            features[dataset.unreadable] = np.nan
        warn(dataset.notes)
        return features

    def explain(
        self,
        data: Any,
        folder: str | os.PathLike[str] | None = None,
        *,
        progress: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """For each id that `predict` grades, its image under a heat map of what the model reacts to.

        The values are Pillow's images or, with a `folder`, the paths of the PNG files written there. A
        volume's heat map is also written there as NIfTI, on the scan's own grid.
        """
        place = Path(folder).expanduser() if folder else None
        explanation.check(image_source(self._stored.spec.source), place, as_path(data))
        with showing_progress(progress):
            return explanation.explain(
                self._predictor, read(self._stored.spec, data, options, labelled=False), place
            )

    def evaluate(
        self,
        data: Any,
        workdir: str | os.PathLike[str] | None = None,
        *,
        by: str | Sequence[str] = (),
        precision: str | None = None,
        progress: bool = False,
        **options: Any,
    ) -> "Run[Model]":
        """Scores the model on labelled data, all of which is test rows, and in each subgroup of `by`."""
        by, model = arguments.build(SubgroupOptions, {"by": by}).by, self._in(precision)
        folder = Path(workdir).expanduser() if workdir else None
        with showing_progress(progress):
            dataset = read(self._stored.spec, data, options, labelled=True, by=by)
            findings = external.evaluate(model._stored, model._predictor, dataset, as_path(data), folder)
        warn(findings.notes)
        return Run(findings.title, findings, folder, lambda: self)

    def recalibrate(self, data: Any = None, *, progress: bool = False, **options: Any) -> "Model":
        """A new model, whose calibration, decision rule and grade intervals are fitted on labelled `data`.

        `options` such as `coverage`, `recall` and `refer` change those settings. Without `data` they are
        fitted on the rows that the model's own were. A model of images also adds the tasks that it lacks.
        """
        own = arguments.field_names(UncertaintyOptions)
        arguments.refuse_unknown(options, own | arguments.field_names(*catalogue.READ_OPTIONS))
        changes = {name: options.pop(name) for name in own & set(options)}
        if data is None:
            arguments.refuse_unused(options, (), "a recalibration without `data`")
            (stored, notes), left_out = recalibration.on_own_rows(self._stored, changes), None
        else:
            with showing_progress(progress):
                dataset = read(self._stored.spec, data, options, labelled=True, adding_tasks=True)
                stored, notes, left_out = recalibration.on_new_rows(
                    self._stored, dataset, as_path(data), changes
                )
        for note in notes:
            log.info(note)
        model = Model(stored, tuple(notes))
        model.left_out = left_out
        warn(notes)
        return model

    def save(self, path: str | os.PathLike[str], *, with_patient_rows: bool = False) -> None:
        """Writes the model, with nothing about one patient, to a folder that is new, empty or a saved model.

        A kernel SVM is made of patients' rows, so it is refused unless `with_patient_rows` is true.
        """
        folder = Path(path).expanduser().resolve()
        for run in folder.parents[:3]:
            if folder.relative_to(run).parts[0] in (
                run_folder.MODEL,
                run_folder.FOLDS,
            ) and run_folder.read_config(run):
                raise InputError(f"{folder} is the model of a stored run. Choose another folder.")
        storage.share_model(folder, self._stored, with_patient_rows)

    def export(
        self,
        output: str | os.PathLike[str] | None = None,
        *,
        bits: int | None = None,
        with_patient_rows: bool = False,
    ) -> Any:
        """Writes the whole model, from raw input to the answer, with nothing about one patient.

        The ending of `output` chooses the format: .onnx, .jax, or .html for a calculator. It returns what the
        command prints about the file. Without an `output` it returns the `jax.export.Exported` function.
        With `bits=16`, a model of images of over 8 bits takes uint16. `with_patient_rows` is as in `save`.
        """
        stored = storage.shareable(self._stored, with_patient_rows)
        if output is None:
            return exporting.as_function(stored, bits)
        return exporting.write(stored, Path(output).expanduser(), bits)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may be passed on too, so it holds what `save` writes."""
        notes = tuple(
            Note(one.kind, one.severity, one.template, one.values, ()) for one in self.notes if one.public
        )
        return _unpickled, (*storage.encode(storage.shareable(self._stored)), notes)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Model":
        return self  # nothing changes a model

    def __repr__(self) -> str:
        spec, uncertainty = self._stored.spec, self._stored.spec.uncertainty
        members = f", an ensemble of {len(spec.members)}" if spec.members else ""
        lines = [f"Model: {spec.method} on {spec.dataset}{members}", f"Grades: {' < '.join(spec.classes)}"]
        if len(spec.task_names) > 1:
            lines.append(f"Tasks: {'; '.join(spec.task_names)}")
        stages = [f"decision rule {uncertainty.rule.name}"]
        if "calibration" in self._predictor.arrays["uncertainty"]:
            stages.append("calibrated probabilities")
        if uncertainty.coverage:
            stages.append(f"{100 * uncertainty.coverage:g}% grade intervals")
        if uncertainty.refer:
            stages.append(f"referral of the least certain {100 * uncertainty.refer:g}%")
        if "familiar_distance" in self._predictor.arrays["uncertainty"]:
            stages.append("a warning for unfamiliar input")
        origin = f", fitted on {uncertainty.fitted_on}" if uncertainty.fitted_on else ""
        return "\n".join([*lines, f"Uncertainty: {', '.join(stages)}{origin}", *self.notes])

    def _repr_html_(self) -> str:
        return as_html(repr(self))

    def _in(self, precision: str | None) -> "Model":
        if not (name := arguments.build(PrecisionOptions, {"precision": precision}).precision):
            return self
        if name not in self._by_precision:
            self._by_precision[name] = Model(in_precision(self._stored, name))
        return self._by_precision[name]


def _unpickled(record: dict[str, Any], arrays: bytes, notes: tuple[str, ...]) -> Model:
    """A pickle holds the stored format and this function's name, so it opens in later releases."""
    return Model(storage.decode(record, arrays, "this pickle"), tuple(map(migrate.note, notes)))
