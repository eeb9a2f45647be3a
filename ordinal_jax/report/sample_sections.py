"""Single samples: the worst errors, and what the data looks like."""

import dataclasses

import numpy as np
from PIL import Image

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_part
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.report import heat_maps, pictures, planes
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import Card, Gallery, PageTable, Section

_SAMPLES = 8
_CLASSES_SHOWN = 12
_VOLUMES, _PLANE_SIDE = 3, 128


def worst_errors(findings: Findings) -> Section | None:
    if not (predictions := findings.predictions):
        return None
    answer, labels = predictions.answer, predictions.labels
    distance = np.abs(answer.prediction - labels)
    worst = np.lexsort((answer.probabilities[np.arange(len(labels)), labels], -distance))[:_SAMPLES]
    errors = predictions.where(worst[distance[worst] > 0])
    if not len(errors.rows):
        return None
    frame = errors.frame().drop(columns="group")
    table = PageTable(
        frame.loc[:, (frame != "").any()], "The furthest from their grade, and of those the surest"
    )
    if not pictures.has_pictures(findings.dataset):
        return Section("Worst errors", [table])
    saliency = pictures.saliency(findings.predictor, findings.dataset, errors.rows)
    return Section("Worst errors", [_error_cards(errors, saliency), dataclasses.replace(table, folded=True)])


def _error_cards(errors: Predictions, saliency: np.ndarray) -> Gallery:
    dataset, answer, names = errors.dataset, errors.answer, errors.dataset.classes
    cards = []
    for i, (row, label, called) in enumerate(zip(errors.rows, errors.labels, answer.prediction, strict=True)):
        cards.append(
            Card(
                pictures.title(dataset, row),
                _with_saliency(image_part(dataset), row, saliency[i]),
                [
                    f"is {names[label]}",
                    f"called {names[called]}",
                    f"with p = {answer.probabilities[i, called]:.2f}",
                ],
                [] if answer.votes is None else (answer.votes[i] / (len(names) - 1)).tolist(),
                label / (len(names) - 1),
            )
        )
    volumes = saliency.ndim == 4
    shown = f"Each volume's {planes.VIEWS} through the strongest part of" if volumes else "Each image, above"
    caption = (
        f"{shown} its saliency: the places whose contrast moves the expected class most. "
        "It shows what the model reacts to, not where a lesion is."
    )
    if answer.votes is not None:
        caption += (
            f" Each dot is a tree's vote, from {names[0]} on the left to {names[-1]}; the line is the truth."
        )
    return Gallery(cards, caption, wide=volumes)


def _with_saliency(images: Dataset, row: int, saliency: np.ndarray) -> list[str]:
    if isinstance(images.source, VolumeSource):
        return list(map(_strip_url, heat_maps.volume_strips(images, row, saliency, _PLANE_SIDE)))
    return [pictures.data_url(pictures.pixels(images, row)), pictures.data_url(pictures.heat(saliency))]


def _strip_url(strip: Image.Image) -> str:
    return pictures.data_url(np.asarray(strip), strip.width)


def examples(dataset: Dataset) -> list[Gallery]:
    galleries: list[Gallery] = []
    for c, name in enumerate(dataset.classes):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(dataset.labels == c))[:_SAMPLES]
        if not len(rows) or len(galleries) == _CLASSES_SHOWN:
            continue
        if isinstance(dataset.source, VolumeSource):
            cards = [_volume_card(dataset, row) for row in rows[:_VOLUMES]]
            galleries.append(
                Gallery(cards, f"Random examples of {name}, by their middle {planes.VIEWS}", True)
            )
        else:
            cards = [
                Card(pictures.title(dataset, row), [pictures.data_url(pictures.pixels(dataset, row))])
                for row in rows
            ]
            plane = "" if dataset.source_as(ImageSource).kind == "image" else ", by their middle plane"
            galleries.append(Gallery(cards, f"Random examples of {name}{plane}"))
    return galleries


def _volume_card(volumes: Dataset, row: int) -> Card:
    """A line of planes for each channel."""
    source, volume = volumes.source_as(VolumeSource), volumes.take(np.array([row]))[0]
    strips = [
        planes.strip(planes.grey(channel, source), planes.middle(volume), source, _PLANE_SIDE)
        for channel in np.moveaxis(volume, -1, 0)
    ]
    return Card(pictures.title(volumes, row), [_strip_url(planes.lettered(strip)) for strip in strips])
