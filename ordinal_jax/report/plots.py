"""One look for all plots. It changes none of matplotlib's settings, which every thread shares."""

import functools
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib import cbook, colors, font_manager, textpath
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.text import Text

from ordinal_jax.notes import shortened
from ordinal_jax.report.page import Plot

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#555555", "#8c6d31")
GREY = "#8794a1"

_FONT, _LARGEST_FONT = "DejaVu Sans", 8.5
_POINTS_AN_INCH = 72
_LONGEST_NAME = 48
_ANCHORS = {"left": ("start", 0), "center": ("middle", 0.5), "right": ("end", 1)}


def start(
    width: float = 3.5, height: float = 2.8, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `Figure.subplots` gives them. The page is 11 inches wide."""
    figure = Figure(figsize=(width, height), dpi=_POINTS_AN_INCH, layout="constrained")
    made = figure.subplots(rows, columns, **options)
    for axes in figure.axes:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["right", "top"]].set_visible(False)
        axes.tick_params(labelsize=_LARGEST_FONT)
    return figure, made


def finish(figure: Figure, caption: str) -> Plot:
    for text in figure.findobj(Text):
        text.set_usetex(False)
    buffer, metadata = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    renderer = _Renderer(*figure.bbox.size, buffer, metadata=metadata)
    FigureCanvasSVG(figure).get_renderer = lambda: renderer  # type: ignore[attr-defined]
    figure.draw(renderer)
    renderer.finalize()
    svg = buffer.getvalue()
    return Plot(Markup(svg[svg.index("<svg") :]), caption)


def label_width(labels: Iterable[str]) -> float:
    """About the inches that the longest takes. With too few, the layout gives up and cuts labels off."""
    return 0.068 * max(map(len, labels))


def short_names(names: Iterable[str]) -> list[str]:
    return [shortened(name, _LONGEST_NAME) for name in names]


def legend(axes: Axes | Figure, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """Names are set afterwards, because matplotlib would hide one that starts with an underscore."""
    made = axes.legend(handles, ["."] * len(names), frameon=False, fontsize=_LARGEST_FONT, **options)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set_text(name)


def name_rows(axes: Axes, names: Iterable[str]) -> None:
    """Names the places 0, 1, 2 and so on, from the top down."""
    listed = list(names)
    axes.set_yticks(range(len(listed)), listed)
    axes.set_ylim(len(listed) - 0.5, -0.5)


def estimates(
    axes: Axes, figures: Any, against: float | None = None, shift: float = 0, colour: Any = COLOURS[0]
) -> Any:
    """A dot and a line for each row of `figures`: a value and its two ends. It returns the dots."""
    value, low, high = np.asarray(figures, float).T
    places = np.arange(len(value)) + shift
    if against is not None:
        axes.axvline(against, linestyle=":", color="black", linewidth=0.8)
    axes.hlines(places, low, high, colour)
    return axes.scatter(value, places, 16, colour)


def curves(history: pd.DataFrame, names: dict[str, str], caption: str, width: float = 3.4) -> Plot:
    """The columns of `history` that are among the keys of `names`, by epoch."""
    figure, axes = start(width)
    fits = [fit for _, fit in history.groupby("fold")] if "fold" in history else [history]
    look = {"marker": "." if len(history) < 40 else "", "linewidth": 1.5 if len(fits) == 1 else 0.9}
    lines = {}
    for place, column in enumerate(filter(history.__contains__, names)):
        for fit in fits:
            colour = COLOURS[place % len(COLOURS)]
            (lines[names[column]],) = axes.plot(fit["epoch"], fit[column], color=colour, **look)
    if len(lines) <= len(COLOURS):
        legend(axes, list(lines.values()), list(lines))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.ticklabel_format(useOffset=False)
    axes.set_xlabel("epoch")
    return finish(figure, caption + " Each fold has a line." * (len(fits) > 1))


class _Renderer(RendererSVG):
    """Leaves text to the browser, which knows every script, and never takes it for a formula."""

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        return _extent(_plain(s), min(prop.get_size(), _LARGEST_FONT), prop.get_weight())

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        anchor, share = _ANCHORS[mtext.get_horizontalalignment() if mtext else "left"]
        font = f"{prop.get_weight()} {min(prop.get_size(), _LARGEST_FONT):g}px {_FONT}, Verdana, sans-serif"
        self.writer.element(
            "text",
            _plain(s),
            x=f"{share * self.get_text_width_height_descent(s, prop, ismath)[0]:.1f}",
            transform=f"translate({x:.1f} {y:.1f}) rotate({-angle:zg})",
            style=f"font: {font}; fill: {colors.to_hex(gc.get_rgb())}; text-anchor: {anchor}",
        )


def _plain(text: str) -> str:
    """Some of matplotlib's settings make formulas of an axis's numbers."""
    return cbook.strip_math(text) if r"\mathdefault" in text else text


@functools.lru_cache(4096)
def _extent(text: str, size: float, weight: Any) -> tuple[float, float, float]:
    """A letter that matplotlib's own font lacks counts as a wide one."""
    wanted = font_manager.FontProperties(family=[_FONT], weight=weight, size=size)
    font = font_manager.get_font(font_manager.findfont(wanted))
    known = "".join(letter if font.get_char_index(ord(letter)) else "W" for letter in text)
    return textpath.text_to_path.get_text_width_height_descent(known, wanted, False)
