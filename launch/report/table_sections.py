"""What the linear table models found: the choice of λ, the coefficients and the thresholds."""

from collections.abc import Callable

from launch.report.findings import Findings
from launch.report.page import Section

SECTIONS: tuple[Callable[[Findings], Section | None], ...] = ()
