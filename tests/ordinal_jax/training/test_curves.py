"""The event files, as read by a parser that shares nothing with their writer."""

import struct
import time
from collections import defaultdict

import numpy as np
import pytest

from ordinal_jax import Batch
from ordinal_jax.options import LoopOptions
from ordinal_jax.training.batches import Batches
from ordinal_jax.training.curves import EVENTS, Curves
from ordinal_jax.training.loop import Learner, StepRecord, train

BATCHES = Batches(lambda rows: Batch(rows, rows), rows=4, batch_size=2)
HALVING = Learner(
    lambda state, batch, key: (state / 2, StepRecord({"loss": state})),
    lambda state: state,
    lambda state: {"rps": float(state)},
)


def fields(message):
    """Those of a protocol buffer whose whole numbers and lengths are below 2**14."""
    found = defaultdict(list)
    while message:
        (number, kind), message = divmod(message[0], 8), message[1:]
        size = {1: 8, 5: 4}.get(kind, 0)
        if not size:
            is_long = message[0] > 127
            value, message = message[0] % 128 + 128 * is_long * message[is_long], message[1 + is_long :]
            size = value if kind == 2 else 0
        found[number].append(message[:size] if kind else value)
        message = message[size:]
    return found


def curves(folder):
    (path,) = folder.glob("*tfevents*")
    assert path.name == "events.out.tfevents.history"  # and not the computer's name
    content, found = path.read_bytes(), defaultdict(list)
    while content:
        end = 12 + struct.unpack("<Q", content[:8])[0]
        event, content = fields(content[12:end]), content[end + 4 :]
        for value in (fields(value) for summary in event[5] for value in fields(summary)[1]):
            found[value[1][0].decode()].append((event[2][0], *struct.unpack("<f", value[2][0])))
    return found


def test_a_resumed_run_has_each_epoch_once(tmp_path):
    train(HALVING, np.float32(64), BATCHES, LoopOptions(epochs=2), tmp_path / "fold")
    assert curves(tmp_path / "fold")["loss"] == [(1, 48), (2, 12)]
    train(HALVING, np.float32(64), BATCHES, LoopOptions(epochs=1), tmp_path)
    (tmp_path / "fold" / EVENTS).replace(tmp_path / EVENTS)  # ahead of its checkpoint, as after a kill
    train(HALVING, np.float32(64), BATCHES, LoopOptions(epochs=3), tmp_path)
    found = curves(tmp_path)
    assert found["loss"] == [(1, 48), (2, 12), (3, 3)]
    assert found["validation/rps"] == [(1, 16), (2, 4), (3, 1)]


def test_an_epoch_can_be_read_while_the_run_goes_on(tmp_path):
    writer, path = Curves(tmp_path), tmp_path / EVENTS
    writer.extend([{"epoch": 1, "train_seconds": 2.0}])
    for _ in range(6000):
        if path.exists() and path.stat().st_size:
            break
        time.sleep(0.01)
    assert curves(tmp_path) == {"train_seconds": [(1, 2)]}
    writer.close()


def test_a_failed_write_is_an_error(tmp_path):
    (tmp_path / EVENTS).mkdir()
    with pytest.raises(OSError, match=r"Cannot write .*tfevents.*Error"):
        train(HALVING, np.float32(64), BATCHES, LoopOptions(epochs=1), tmp_path)
