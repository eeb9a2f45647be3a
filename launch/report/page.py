"""What a page is made of, and its rendering. All text is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from ordinal_jax.files import write_bytes

_SHOWN_ROWS = 200
_FOLDED_ABOVE = 25


@dataclass(frozen=True)
class Table:
    """A data frame without its index. A long one is folded and cut."""

    frame: pd.DataFrame
    caption: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Plot:
    """Made by `plots.finish`."""

    svg: Markup
    caption: str


@dataclass(frozen=True)
class Section:
    """Its items are paragraphs of text, tables and plots. Neighbouring ones share a line if they fit."""

    title: str
    items: Sequence[str | Table | Plot]


def write_page(
    path: Path,
    title: str,
    headline: Mapping[str, Any],
    notes: Iterable[str],
    sections: Iterable[Section | None],
) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("launch.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["cell"] = cell
    page = environment.get_template("page.html").render(
        title=title,
        headline=headline,
        notes=list(notes),
        sections=[section for section in sections if section],
        shown_rows=_SHOWN_ROWS,
        folded_above=_FOLDED_ABOVE,
    )
    write_bytes(path, page.encode())


def cell(value: Any) -> str:
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return "–"
    if isinstance(value, float | np.floating):
        return f"{value:.3f}" if value == 0 or 0.001 <= abs(float(value)) < 1e5 else f"{value:.1e}"
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)
