"""What a table's cell can hold besides text and numbers, and how any value reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Spread:
    """A mean over runs, and their sample standard deviation, which is NaN for a single run."""

    mean: float
    std: float

    def parts(self) -> tuple[str, str]:
        return cell(self.mean), "" if np.isnan(self.std) else f"± {_like(self.mean, self.std)}"


@dataclass(frozen=True)
class Interval:
    """An estimate and its confidence interval, whose ends may be NaN."""

    value: float
    low: float
    high: float

    @property
    def has_ends(self) -> bool:
        """Resamples that all agree show no spread, which is not to say that there is none."""
        return self.high - self.low > 1e-9

    def parts(self) -> tuple[str, str]:
        return f"{self.value:z.3f}", f"[{self.low:z.3f}, {self.high:z.3f}]" if self.has_ends else ""


def estimate(figures: Mapping[str, Any], name: str) -> Interval | None:
    """A figure of `metrics.json`, if it is defined."""
    if (value := figures.get(name)) is None:
        return None
    return Interval(value, *(figures.get("ci", {}).get(name) or (np.nan, np.nan)))


@dataclass(frozen=True)
class Link:
    """Text that leads to a file beside the page."""

    text: str
    path: str

    def __str__(self) -> str:
        return self.text


def cell(value: Any) -> str:
    """
    >>> cell(0.5), cell(12345), cell(2e-5), cell(None), cell(Spread(0.5, 0.0004))
    ('0.500', '12,345', '2.0e-05', '–', '0.500 ± 0.000')
    """
    if isinstance(value, Spread | Interval):
        return " ".join(value.parts()).strip()
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return "–"
    if isinstance(value, float | np.floating):
        return _like(float(value), float(value))
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)


def is_figure(value: Any) -> bool:
    return isinstance(value, int | float | np.number | Spread | Interval) and not isinstance(value, bool)


def _like(model: float, value: float) -> str:
    """Writes `value` in the notation that suits `model`."""
    return f"{value:.3f}" if model == 0 or 0.001 <= abs(model) < 1e5 else f"{value:.1e}"
