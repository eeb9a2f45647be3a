"""`cases.html`, the private page: the worst errors, doubtful labels, examples, and what was left out."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_part
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.evaluation.predictions import Predictions
from ordinal_jax.evaluation.review import review_table
from ordinal_jax.report import case_pictures, pictures, planes, plots
from ordinal_jax.report.findings import Findings
from ordinal_jax.report.page import Gallery, Item, PageTable, Section
from ordinal_jax.report.rendering import write_page

_SAMPLES, _TO_REVIEW = 8, 24
_CLASSES_SHOWN = 12
_VOLUMES, _PLANE_SIDE = 3, 128


def write_cases(path: Path, findings: Findings) -> None:
    notes = [note for note in findings.notes if note != note.public]
    sections = [
        section(findings)
        for section in (_errors, _review, *findings.own.cases, _examples, _scores, _listings)
    ]
    write_page(path, f"The cases of {findings.title}", {}, notes, sections, private=True)


def worst_errors(findings: Findings) -> Predictions | None:
    """The few rows that are furthest from their grade, and of those the surest."""
    if not (predictions := findings.predictions):
        return None
    answer, labels = predictions.answer, predictions.labels
    distance = np.abs(answer.prediction - labels)
    worst = np.lexsort((answer.probabilities[np.arange(len(labels)), labels], -distance))[:_SAMPLES]
    return predictions.where(worst[distance[worst] > 0]) if distance.any() else None


def _errors(findings: Findings) -> Section | None:
    if not (errors := worst_errors(findings)):
        return None
    frame, shown = errors.frame().drop(columns="group"), pictures.has_pictures(findings.dataset)
    caption = "The furthest from their grade, and of those the surest"
    table = PageTable(frame.loc[:, (frame != "").any()], caption, folded=shown)
    return Section("Worst errors", [_error_cards(findings, errors, frame), table] if shown else [table])


def _error_cards(findings: Findings, errors: Predictions, frame: pd.DataFrame) -> Gallery:
    if errors.dataset.cases:
        return case_pictures.gallery(findings.predictor, errors, "The cases furthest from their grade.")
    images, cards = image_part(errors.dataset), []
    saliency, volumes = (
        pictures.saliency(findings.predictor, errors.dataset, errors.rows),
        isinstance(images.source, VolumeSource),
    )
    for row, values, line in zip(errors.rows, saliency, frame.to_dict("records"), strict=True):
        if volumes:
            shown = pictures.volume_strips(images, row, values, _PLANE_SIDE)
        else:
            image = pictures.thumbnail(images, row)
            shown = [image, pictures.under_heat(image, values)]
        shown[-1] = pictures.with_scale(shown[-1])
        called = line["prediction"]
        lines = [f"is {line['label']}", f"called {called}", f"with p = {line[f'p_{called}']:.2f}"]
        cards.append(pictures.card(images, row, shown, lines))
    what = f"Each volume's {planes.VIEWS} through the strongest part of" if volumes else "Each image, above"
    caption = (
        f"{what} its heat map: the places whose contrast moves the expected class most. "
        "It shows what the model reacts to, not where a lesion is."
    )
    return Gallery(cards, caption, wide=volumes)


def _review(findings: Findings) -> Section | None:
    if not (ranked := findings.to_review):
        return None
    first, dataset = ranked.where(np.arange(len(ranked.rows)) < _TO_REVIEW), findings.dataset
    frame, shown = review_table(first), pictures.has_pictures(dataset)
    which = f"the {len(ranked.rows):,} test rows that the model never saw"
    if findings.cross_validated:
        which = f"all {len(ranked.rows):,} scored rows, each by the model that never saw it"
    items: list[Item] = [
        f"review.csv ranks the labels of {which}. The score is the number of grades by which a label is "
        "expected to be off."
        + " With `fold=cv` it ranks every row."
        * (not findings.cross_validated and not findings.external),
        "The model may be the one that is wrong, so have these graded again by someone who sees neither "
        "grade. If you correct only the labels that the model disputes, its scores will be too good.",
    ]
    if dataset.cases:
        some = first.where(np.arange(len(first.rows)) < _SAMPLES)
        items.append(case_pictures.gallery(findings.predictor, some, "The most doubtful labels."))
    elif shown:
        images = image_part(dataset)
        cards = [
            pictures.card(
                images,
                row,
                [pictures.thumbnail(images, row)],
                [f"labelled {line.label}", f"called {line.prediction}", f"score {line.score:.2f}"],
            )
            for row, line in zip(first.rows, frame.itertuples(), strict=True)
        ]
        items.append(Gallery(cards, "The most doubtful labels"))
    return Section(
        "Labels to review", [*items, PageTable(frame, "The first rows of review.csv", folded=shown)]
    )


def _examples(findings: Findings) -> Section | None:
    if not pictures.has_pictures(findings.dataset):
        return None
    return Section(
        "Examples", list(itertools.islice(_galleries(image_part(findings.dataset)), _CLASSES_SHOWN))
    )


def _galleries(images: Dataset) -> Iterator[Gallery]:
    for c in np.unique(images.labels[images.labels >= 0]):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(images.labels == c))
        caption = f"Random examples of {images.classes[c]}"
        if isinstance(images.source, VolumeSource):
            cards = [
                pictures.card(images, row, pictures.volume_strips(images, row, None, _PLANE_SIDE))
                for row in rows[:_VOLUMES]
            ]
            yield Gallery(cards, f"{caption}, by their middle {planes.VIEWS}", wide=True)
        else:
            cards = [pictures.card(images, row, [pictures.thumbnail(images, row)]) for row in rows[:_SAMPLES]]
            yield Gallery(
                cards, caption + ", by their middle plane" * (images.source_as(ImageSource).kind != "image")
            )


def _scores(findings: Findings) -> Section | None:
    if (scores := findings.dataset.views.scores) is None:
        return None
    figure, axes = plots.start(5, 2.2)
    axes.stairs(*np.histogram(scores[np.isfinite(scores)], bins=33), fill=True)
    for cut in findings.dataset.views.score_cuts:
        axes.axvline(cut, linestyle="--", color=plots.COLOURS[4])
    axes.set(xlabel="score", ylabel="rows")
    return Section(
        "Scores", [plots.finish(figure, "The scores that the grades were cut from, and the cuts.")]
    )


def _listings(findings: Findings) -> Section:
    tables = {**findings.dataset.listings, "seen_in_training": findings.tables.get("seen_in_training", ())}
    return Section(
        "Lists",
        [PageTable(table, f"{name}.csv", folded=True) for name, table in tables.items() if len(table)],
    )
