"""The progress bar of training."""

from typing import Any

from ordinal_jax.progress import progress_bar


class StepBar:
    """It appears once the first steps have run, so that its estimate of the time leaves compilation out."""

    def __init__(self, done: int) -> None:
        self._done, self._total = done, done
        self._bar: Any = None

    def update(self, steps: int) -> None:
        if self._bar is None:
            self._bar = progress_bar(initial=self._done + steps, total=self._total, unit="step")
        else:
            self._bar.update(steps)

    def expect(self, total: int) -> None:
        self._total = total
        if self._bar is not None:
            self._bar.total = total

    def show(self, figures: dict[str, float]) -> None:
        self._bar.set_postfix(figures, refresh=False)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
