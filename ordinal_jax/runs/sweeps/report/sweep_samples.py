"""Fig. 5 of the MORF paper: settings side by side on single images."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordinal_jax.report import pictures, plots
from ordinal_jax.report.page import Item, PageTable, Plot
from ordinal_jax.runs.sweeps.comparisons import Panel

_SAMPLES = 9
_ACROSS = 3


def side_by_side(panel: Panel, ids: Sequence[str]) -> list[Item]:
    dataset = panel.leader.dataset
    if not pictures.has_pictures(dataset):
        return []
    tested = dict(zip(dataset.ids[panel.rows], panel.rows, strict=True))
    items: list[Item] = []
    if absent := [name for name in ids if name not in tested]:
        items.append(f"Not among these test rows: {', '.join(absent)}.")
    if rows := [tested[name] for name in ids if name in tested] if ids else _at_random(panel):
        how = "" if ids else " They are drawn at random from each class; `samples` names others."
        items += [f"Each image is graded by the models that had it as a test row.{how}"]
        items += [_plot(panel, rows), _table(panel, rows)]
    return items


def _at_random(panel: Panel) -> list[int]:
    rows, labels = np.random.default_rng(0).permutation(panel.rows), panel.leader.dataset.labels
    in_turns = itertools.chain(*itertools.zip_longest(*(rows[labels[rows] == c] for c in np.unique(labels))))
    chosen = itertools.islice((row for row in in_turns if row is not None), _SAMPLES)
    return sorted(chosen, key=labels.__getitem__)


def _plot(panel: Panel, rows: Sequence[int]) -> Plot:
    dataset, shown = panel.leader.dataset, list(panel.pooled)[: len(plots.COLOURS)]
    lines, top = -(-len(rows) // _ACROSS), len(dataset.classes) - 1
    figure, grid = plots.start(
        10.6, 0.6 + 1.6 * lines, lines, 2 * _ACROSS, squeeze=False, width_ratios=[1, 1.15] * _ACROSS
    )
    places = grid.reshape(-1, 2)
    for (left, right), row in zip(places, rows, strict=False):
        left.imshow(pictures.pixels(dataset, row), cmap="gray", vmin=0, vmax=255)
        left.set_title(pictures.title(dataset, row), fontsize=7)
        left.set_axis_off()
        found = pd.DataFrame([panel.pooled[outcome].loc[row] for outcome in shown])
        bars = right.bar(range(len(shown)), found["expected_class"] + 0.25, bottom=-0.25, color=plots.COLOURS)
        if "tree_variance" in found:
            deviation = np.sqrt(found["tree_variance"])
            right.errorbar(range(len(shown)), found["expected_class"], deviation, fmt="none", color="black")
        right.axhline(dataset.labels[row], linestyle="--", color="black", linewidth=0.9)
        right.set_yticks(range(top + 1), dataset.classes, fontsize=7.5)
        right.set(xticks=[], ylim=(-0.25, top + 0.25))
    for axes in places[len(rows) :].flat:
        axes.set_axis_off()
    plots.legend(
        figure, bars.patches, [outcome.label for outcome in shown], loc="outside upper left", ncols=4
    )
    caption = (
        "A bar is a setting's expected class, and the dashed line the truth. A forest's whisker is the root "
        "of its tree variance."
    )
    cut = f" The table has all {len(panel.pooled)} settings." if len(shown) < len(panel.pooled) else ""
    return plots.finish(figure, caption + cut)


def _table(panel: Panel, rows: Sequence[int]) -> PageTable:
    dataset = panel.leader.dataset
    lines = [
        {
            "id": dataset.ids[row],
            "label": dataset.classes[dataset.labels[row]],
            "setting": outcome.label,
            "expected class": pooled.at[row, "expected_class"],
            **({"tree variance": pooled.at[row, "tree_variance"]} if "tree_variance" in pooled else {}),
        }
        for row in rows
        for outcome, pooled in panel.pooled.items()
    ]
    return PageTable(
        pd.DataFrame(lines), "The same in figures, with classes counted from 0", folded=True, name="samples"
    )
