"""Single samples: the worst errors, and what the data looks like."""

import numpy as np
import pandas as pd
import scipy.ndimage

from launch.report import pictures, plots
from launch.report.findings import Findings
from launch.report.page import Plot, Section, Table
from ordinal_jax.dataset import Dataset
from ordinal_jax.predictions import Predictions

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
    items: list[Table | Plot] = [
        Table(frame.loc[:, (frame != "").any()], "The furthest from their grade, and of those the surest")
    ]
    if pictures.has_pictures(findings.dataset):
        items.insert(
            0, _error_pictures(errors, pictures.saliency(findings.predictor, findings.dataset, errors.rows))
        )
    return Section("Worst errors", items)


def _error_pictures(errors: Predictions, saliency: np.ndarray) -> Plot:
    dataset, votes, count = errors.dataset, errors.answer.votes, len(errors.rows)
    rows = 2 if votes is None else 3
    figure, grid = plots.start(0.7 + 1.3 * count, 0.5 + 1.3 * rows, rows, count, squeeze=False)
    for i, row in enumerate(errors.rows):
        pictures.draw(grid[0, i], dataset, row)
        grid[0, i].set_xlabel(
            f"is {dataset.classes[errors.labels[i]]}\ncalled {dataset.classes[errors.answer.prediction[i]]}",
            fontsize=7.5,
        )
        grid[1, i].imshow(
            scipy.ndimage.gaussian_filter(saliency[i], len(saliency[i]) / 32), cmap="inferno", vmin=0
        )
        grid[1, i].set_axis_off()
        if votes is not None:
            grid[2, i].axhline(errors.labels[i], linestyle=":", color=plots.GREY)
            grid[2, i].plot(votes[i], "o", markersize=4)
            grid[2, i].set_yticks(range(len(dataset.classes)), dataset.classes if i == 0 else [])
            grid[2, i].set(
                xticks=[],
                xlabel="trees",
                xlim=(-0.5, votes.shape[1] - 0.5),
                ylim=(-0.2, len(dataset.classes) - 0.8),
            )
    caption = "Each image, above its saliency: how strongly each place moves the expected class."
    return plots.finish(
        figure, caption + ("" if votes is None else " Last, each tree's vote; the dotted line is the truth.")
    )


def data(findings: Findings) -> Section:
    dataset = findings.dataset
    counts = findings.counts.copy()
    counts.insert(0, "", counts.index, allow_duplicates=True)
    items: list[Table | Plot] = [Table(counts, "Rows of each class")]
    if dataset.scores is not None:
        items.append(_scores(dataset.scores, dataset.score_cuts))
    if pictures.has_pictures(dataset):
        items.append(_examples(dataset))
    listings = [
        Table(table, f"{name}.csv", folded=True) for name, table in dataset.listings.items() if len(table)
    ]
    settings = pd.DataFrame(
        {
            "flag": [f"--{name}" for name in findings.settings],
            "value": map(_setting, findings.settings.values()),
        }
    )
    return Section("Data and settings", [*items, *listings, Table(settings, "Settings", folded=True)])


def _setting(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)


def _scores(scores: np.ndarray, cuts: tuple[float, ...]) -> Plot:
    figure, axes = plots.start(5, 2.2)
    axes.hist(scores[np.isfinite(scores)], bins=33)
    for cut in cuts:
        axes.axvline(cut, linestyle="--", color=plots.COLOURS[4])
    axes.set(xlabel="score", ylabel="rows")
    return plots.finish(figure, "The scores that the grades were cut from, and the cuts.")


def _examples(dataset: Dataset) -> Plot:
    present = [c for c in range(len(dataset.classes)) if (dataset.labels == c).any()][:_CLASSES_SHOWN]
    figure, grid = plots.start(
        0.4 + 1.3 * _SAMPLES, 1.45 * len(present), len(present), _SAMPLES, squeeze=False
    )
    for line, c in zip(grid, present, strict=True):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(dataset.labels == c))[:_SAMPLES]
        for axes, row in zip(line, rows, strict=False):
            pictures.draw(axes, dataset, row)
        for axes in line[len(rows) :]:
            axes.set_axis_off()
        line[0].set_ylabel(dataset.classes[c])
    return plots.finish(figure, "Random examples of each class; of a volume, the middle plane.")
