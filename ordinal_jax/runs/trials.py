"""Made-up calls of an ONNX export, and what `predict` answers for the same input."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from ordinal_jax.data.dataset import UNLABELLED, Cohort, Dataset
from ordinal_jax.data.joined.new_rows import with_model_columns
from ordinal_jax.data.joined.source import JoinedSource, image_of, image_source, with_image
from ordinal_jax.data.tables.frames import frame_table
from ordinal_jax.export.checking import Trial
from ordinal_jax.export.columns import Form
from ordinal_jax.export.front_end import FrontEnd
from ordinal_jax.export.whole import Whole
from ordinal_jax.runs.reading import read
from ordinal_jax.runs.stored_model import ModelSpec

_TABLE_CALLS = (400, 1)
_IMAGE_CALLS = ((3, 1, 1, 1), (2, 2.71, 1.83, 3), (1, 0.42, 0.77, 3), (2, 1.31, 3.57, 4))
"""For each, how many images it has, their height and width over the model's, and their channels."""
_CASE = "made-up case"


def made_up_trials(spec: ModelSpec, whole: Whole, form: Form | None) -> list[Trial]:
    rng, front = np.random.default_rng(0), whole.front
    calls = _image_calls(whole, rng) if front else []
    counts = [1 if whole.of_cases else len(images) for images in calls] or list(_TABLE_CALLS)
    frame = form.made_up(sum(counts), rng) if form else pd.DataFrame(index=range(sum(counts)))
    rows = np.split(np.arange(len(frame)), np.cumsum(counts)[:-1])
    if not front:
        filled = frame.assign(**{_CASE: 0})  # no rule applies to a row without any cell
        dataset = each = read(spec, filled, {}, labelled=False)
    elif front.save:
        dataset, each = _from_files(spec, whole, calls, frame)
    else:
        dataset = each = _as_prepared(spec, np.concatenate(calls), frame)
    answer = whole.predictor.predict(dataset, np.arange(len(dataset))).answer.exported()
    trials = []
    for number, own in enumerate(rows):
        feed, taken = form.feed(frame.iloc[own]) if form else {}, dataset.take(own)
        if front:
            feed |= _image_feed(calls[number])
        if whole.of_cases:
            first = sum(map(len, calls[:number]))
            taken = with_image(taken, image_of(each.take(first + np.arange(len(calls[number])))))
        trials.append(Trial(feed, taken, jax.tree.map(lambda array, own=own: array[own], answer)))
    return trials


def _image_calls(whole: Whole, rng: np.random.Generator) -> list[list[np.ndarray]]:
    front, calls = whole.front, []
    assert front
    height, width = image_of(whole.taken()).shape[-3:-1]
    for count, taller, wider, channels in _IMAGE_CALLS[: None if front.save else 3]:
        free = {"height": round(taller * height), "width": round(wider * width), "channels": channels}
        shape = [free[size] if isinstance(size, str) else size for size in front.shape]
        calls.append([_image(front, shape, rng) for _ in range(count)])
    if whole.sized:
        calls[1][0] = calls[1][0][3:, : -width // 2]
    return calls


def _image(front: FrontEnd, shape: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Patches and grain of every size, with a brightness and a contrast of its own."""
    levels = np.full(shape, rng.uniform(0.2, 0.7), np.float32)
    for side in 1, 3, 7, 19, 47:
        coarse = rng.normal(
            0, rng.uniform(0.01, 0.12), [*(size // side + 1 for size in shape[:-1]), shape[-1]]
        )
        levels += coarse[np.ix_(*(np.arange(size) // side for size in shape[:-1]))]
    black, white = front.range
    return np.rint(black + (white - black) * levels.clip(0, 1)).astype(front.dtype)


def _image_feed(images: list[np.ndarray]) -> dict[str, np.ndarray]:
    shapes = np.array([image.shape for image in images], np.int32)
    spare = shapes.max(0) - shapes
    padded = [np.pad(one, [(0, n) for n in own], "edge") for one, own in zip(images, spare, strict=True)]
    return {"image": np.stack(padded)} | ({"sizes": shapes[:, :2]} if spare.any() else {})


def _from_files(
    spec: ModelSpec, whole: Whole, calls: list[list[np.ndarray]], frame: pd.DataFrame
) -> tuple[Dataset, Dataset]:
    """The images as `predict` reads them from a manifest, and the same with a row for each image.

    An export is given tiles that are already cut, so they are read as the images of a case. The files' names
    name no patient.
    """
    front, cases = whole.front, np.repeat(np.arange(len(calls)), list(map(len, calls)))
    assert front and front.save

    def read_by(*case: str) -> Dataset:
        reading: dict[str, Any] = {"case": case or None, "tiles": None, "group_pattern": None}
        source: Any = replace(image_source(spec.source), **reading)
        source = replace(spec.source, image=source) if isinstance(spec.source, JoinedSource) else source
        return read(replace(spec, source=source), manifest, front.options, labelled=False)

    with tempfile.TemporaryDirectory() as folder:
        images = enumerate(image for call in calls for image in call)
        paths = [str(front.save(Path(folder, str(number)), image)) for number, image in images]
        manifest = frame.iloc[cases].assign(**{_CASE: cases}) if whole.of_cases else frame
        manifest = manifest.reset_index(drop=True).assign(path=paths)
        each = read_by()
        return read_by(_CASE) if whole.of_cases else each, each


def _as_prepared(spec: ModelSpec, images: np.ndarray, frame: pd.DataFrame) -> Dataset:
    """As a reader gives volumes once it has resampled them."""
    ids, labels = np.arange(len(images)).astype(str), np.full(len(images), UNLABELLED)
    facts: dict[str, Any] = {"classes": spec.classes, "source": image_source(spec.source), "digest": ""}
    dataset = Dataset(ids=ids, groups=ids, labels=labels, take=images.__getitem__, **facts)
    if not isinstance(spec.source, JoinedSource):
        return dataset
    return with_model_columns(
        replace(dataset, cohort=Cohort(table=frame_table(frame))), spec.source, spec.task_names
    )
