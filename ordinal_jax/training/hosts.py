"""Processes that `jax.distributed` has joined. The first decides and writes; one alone is the first."""

import json
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils


def is_first_host() -> bool:
    return jax.process_index() == 0


def bytes_from_first_host(content: bytes) -> bytes:
    """The first host's `content`. Every host must call this."""
    if jax.process_count() == 1:
        return content
    size = int(multihost_utils.broadcast_one_to_all(np.uint32(len(content))))
    padded = np.zeros(2 ** max(size, 2**12).bit_length(), np.uint8)  # few shapes, so few compilations
    if is_first_host():
        padded[:size] = np.frombuffer(content, np.uint8)
    return multihost_utils.broadcast_one_to_all(padded)[:size].tobytes()


def from_first_host(value: Any) -> Any:
    """The first host's `value`, which is made of JSON's types. Every host must call this."""
    return json.loads(bytes_from_first_host(json.dumps(value).encode()))


def all_hosts_agree(value: Any) -> bool:
    same = from_first_host(value) == value
    return jax.process_count() == 1 or bool(multihost_utils.process_allgather(np.array(same)).all())
