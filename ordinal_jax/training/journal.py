"""Writes a training's history, curves and checkpoint from a second thread, so that no step waits."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from ordinal_jax.data.tables.writing import write_csv
from ordinal_jax.training.checkpoints import Progress, save_checkpoint
from ordinal_jax.training.curves import Curves

_CHECKPOINT_SECONDS = 30.0


class Journal:
    """It saves a checkpoint after the first epoch, then by the clock, and whenever training ends.

    An epoch that ends while another is being written is written with a later one. A write that fails raises
    from the next call.
    """

    def __init__(self, workdir: Path | None) -> None:
        self._workdir, self._thread = workdir, ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._unsaved: Progress | None = None
        self._saved_at = -math.inf
        self._curves: Curves | None = None

    def add(self, progress: Progress) -> None:
        self._unsaved = progress
        if self._writing is None or self._writing.done():
            self._start(time.monotonic() - self._saved_at >= _CHECKPOINT_SECONDS)

    def close(self) -> None:
        try:
            with self._thread:
                self._start(checkpoint=True)
                self._wait()
        finally:
            if self._curves:
                self._curves.close()

    def _start(self, checkpoint: bool) -> None:
        progress, self._unsaved = self._unsaved, None  # so that nothing follows a failure
        self._wait()
        if self._workdir and progress:
            self._writing = self._thread.submit(self._write, self._workdir, progress, checkpoint)
            self._unsaved = None if checkpoint else progress
            self._saved_at = time.monotonic() if checkpoint else self._saved_at

    def _wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, workdir: Path, progress: Progress, checkpoint: bool) -> None:
        if checkpoint:
            save_checkpoint(workdir, progress)
        write_csv(workdir / "history.csv", pd.DataFrame(progress.history))
        self._curves = self._curves or Curves(workdir)
        self._curves.extend(progress.history)
