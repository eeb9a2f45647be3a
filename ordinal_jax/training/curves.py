"""A training's history as TensorBoard's event file.

Importing tensorboardX loads PyTorch and the clouds' clients wherever they are installed, which takes seconds.
So a small process, from which those are hidden, runs this file and does the writing.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

EVENTS = "events.out.tfevents.history"
"""TensorBoard looks for "tfevents". The usual name would tell the computer's."""


class Curves:
    """It starts the file afresh, so that a resumed run has each epoch once."""

    def __init__(self, workdir: Path) -> None:
        self._path, self._written = (workdir / EVENTS).absolute(), 0
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, self._path],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C must not end it before the last epoch is written
        )

    def extend(self, history: Sequence[Mapping[str, float]]) -> None:
        """Writes the epochs that are new. `close` tells whether that failed."""
        new, self._written = history[self._written :], len(history)
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(json.dumps(new).encode() + b"\n")
            self._process.stdin.flush()

    def close(self) -> None:
        complaint = self._process.communicate()[1].decode(errors="replace").strip()
        if self._process.returncode:
            raise OSError(f"Cannot write {self._path}: {complaint.rpartition(os.linesep)[2]}")


def _write(path: str) -> None:
    sys.modules.update(dict.fromkeys(["torch", "boto3", "google.cloud", "comet_ml"]))  # type: ignore[arg-type]
    from tensorboardX import RecordWriter
    from tensorboardX.proto.event_pb2 import Event

    writer = RecordWriter(path)
    writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
    for rows in map(json.loads, sys.stdin):
        ended = time.time() - sum(row["train_seconds"] for row in rows)
        for row in rows:
            ended += row["train_seconds"]
            event = Event(wall_time=ended, step=row.pop("epoch"))
            for name, value in row.items():
                event.summary.value.add(tag=name.replace("validation_", "validation/"), simple_value=value)
            writer.write(event.SerializeToString())
        writer.flush()
    writer.close()


if __name__ == "__main__":
    _write(sys.argv[1])
