"""Single samples: the worst errors, and what the data looks like."""

import dataclasses

import numpy as np

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import ImageSource
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.report import pictures
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import Card, Gallery, PageTable, Section

_SAMPLES = 8
_CLASSES_SHOWN = 12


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
                [
                    pictures.data_url(pictures.pixels(dataset, row)),
                    pictures.data_url(pictures.heat(saliency[i])),
                ],
                [
                    f"is {names[label]}",
                    f"called {names[called]}",
                    f"with p = {answer.probabilities[i, called]:.2f}",
                ],
                [] if answer.votes is None else (answer.votes[i] / (len(names) - 1)).tolist(),
                label / (len(names) - 1),
            )
        )
    caption = (
        "Each image, above its saliency: the places whose contrast moves the expected class most. "
        "It shows what the model reacts to, not where a lesion is."
    )
    if answer.votes is not None:
        caption += (
            f" Each dot is a tree's vote, from {names[0]} on the left to {names[-1]}; the line is the truth."
        )
    return Gallery(cards, caption)


def examples(dataset: Dataset) -> list[Gallery]:
    galleries: list[Gallery] = []
    for c, name in enumerate(dataset.classes):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(dataset.labels == c))[:_SAMPLES]
        if len(rows) and len(galleries) < _CLASSES_SHOWN:
            cards = [
                Card(pictures.title(dataset, row), [pictures.data_url(pictures.pixels(dataset, row))])
                for row in rows
            ]
            plane = "" if dataset.source_as(ImageSource).kind == "image" else ", by their middle plane"
            galleries.append(Gallery(cards, f"Random examples of {name}{plane}"))
    return galleries
