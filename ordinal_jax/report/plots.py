"""One look for all plots. Draw them inside `style()`, which also keeps users' text as typed."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.rcsetup
import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from ordinal_jax.report.page import Plot

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#555555", "#8c6d31")
GREY = "#8794a1"

_STYLE = {
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.constrained_layout.use": True,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "sans-serif"],
    "font.size": 8.5,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "morf-jax",
    "text.parse_math": False,
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Both concern only the measuring of a user's text, here for the layout.
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        yield


def start(
    width: float = 3.5, height: float = 2.8, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `Figure.subplots` gives them. The page is 11 inches wide."""
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots(rows, columns, **options)


def label_width(labels: Iterable[str]) -> float:
    """About the inches that the longest takes. With too few, the layout gives up and cuts labels off."""
    return 0.068 * max(map(len, labels))


def legend(axes: Axes | Figure, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """Names are set afterwards, because matplotlib would hide one that starts with an underscore."""
    for text, name in zip(
        axes.legend(handles, ["."] * len(names), **options).get_texts(), names, strict=True
    ):
        text.set_text(name)


def finish(figure: Figure, caption: str) -> Plot:
    buffer = io.StringIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    FigureCanvasSVG(figure).print_svg(buffer, metadata=metadata)  # `savefig` would draw it twice
    svg = buffer.getvalue()
    return Plot(Markup(svg[svg.index("<svg") :]), caption)
