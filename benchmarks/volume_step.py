"""Times a training step on volumes beside PyTorch's `Conv3d`, in turns, from the same weights, in float32.

python benchmarks/volume_step.py [resnet18:8x64x64x64x1 ...]

A case names the backbone, and the batch, depth, height, width and channels.
"""

import copy
import functools
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
import torch
from machine import median_seconds, processor
from plain_step import CLASSES, DECAY, RATE, their_step
from timm_models import our_variables
from torch_volumes import make_network

from launch.runtime import restart_with_huge_pages
from morf_jax.backbones.network import Network, trim_kernels

CASES = ["small:32x32x32x32x1", "resnet18:4x64x64x64x1"]
LAYOUTS = {"channels first": torch.contiguous_format, "channels last": torch.channels_last_3d}
TOLERANCE = 1e-3
OPTIMIZER = optax.chain(optax.add_decayed_weights(DECAY), optax.adam(RATE))


def our_step(network: Network, variables: dict[str, Any], images: jax.Array) -> Callable[[], np.ndarray]:
    """One call is one step under cross-entropy. It returns the outputs."""
    labels = np.arange(len(images)) % CLASSES

    def loss(params: Any, stats: Any, images: jax.Array) -> tuple[jax.Array, Any]:
        variables = {"params": params, "batch_stats": stats}
        outputs, new = network.apply(variables, images, train=True, mutable="batch_stats")
        return optax.softmax_cross_entropy_with_integer_labels(outputs, labels).mean(), (outputs, new)

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state: Any, images: jax.Array) -> tuple[Any, jax.Array]:
        params, stats, opt_state = state
        gradient, (outputs, new) = jax.grad(loss, has_aux=True)(params, stats, images)
        updates, opt_state = OPTIMIZER.update(gradient, opt_state, params)
        return (optax.apply_updates(params, updates), new["batch_stats"], opt_state), outputs

    state = jax.jit(lambda v: (v["params"], v["batch_stats"], OPTIMIZER.init(v["params"])))(variables)

    def run() -> np.ndarray:
        nonlocal state
        state, outputs = jax.block_until_ready(step(state, images))
        return np.asarray(outputs)

    return run


def compare(case: str) -> None:
    backbone, shape = case.split(":")
    volumes = np.random.default_rng(0).normal(size=tuple(map(int, shape.split("x")))).astype("f")
    torch.manual_seed(0)
    network, peer = Network(backbone, CLASSES), make_network(backbone, volumes.shape[1:], CLASSES)
    variables, windows = our_variables(peer, peer.output, network, volumes)
    variables["params"] = trim_kernels(variables["params"], windows)  # as in our training
    runs = {"ours": our_step(network, variables, jax.device_put(volumes))}
    for name, layout in LAYOUTS.items():
        tensor = torch.tensor(volumes).movedim(-1, 1).clone(memory_format=layout)
        runs[name] = their_step(copy.deepcopy(peer).to(memory_format=layout), tensor, "float32")
    found, *expected = (run() for run in runs.values())
    difference = max(np.linalg.norm(found - outputs) / np.linalg.norm(outputs) for outputs in expected)
    if difference > TOLERANCE:
        sys.exit(f"{case}: the outputs differ by {difference:.1e}")
    seconds = median_seconds(runs, rounds=2, repeats=2 if backbone == "resnet18" else 8)
    times = ", ".join(f"{name} {1e3 * value:.0f} ms" for name, value in seconds.items())
    ratio = min(seconds[name] for name in LAYOUTS) / seconds["ours"]
    print(f"{case}: {times}: {ratio:.2f}x; the outputs agree to {difference:.0e}", flush=True)


if __name__ == "__main__":
    restart_with_huge_pages()  # for both libraries
    torch.set_flush_denormal(True)  # as XLA does
    print(f"{processor()}; jax {jax.__version__}; torch {torch.__version__}")
    for case in sys.argv[1:] or CASES:
        compare(case)
