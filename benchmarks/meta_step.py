"""Times MORF's exact meta step beside PyTorch's, in turns, after checking that both compute the same thing.

    python benchmarks/meta_step.py [lidc] [busi]

Ours are the steps of a fit with `--preset=paper`, augmentation included. PyTorch gets a ready batch, and the
faster of its two layouts.
"""

import copy
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
import torch
from machine import peak_flops
from real_steps import Steps, in_turns, made_up, our_steps
from timm_models import our_variables
from torch_morf import MetaStep, make_network

import morf_jax
from launch.runtime import restart_with_huge_pages
from morf_jax.backbones.network import Network, trim_kernels
from ordinal_jax import Batch

SHAPES = {"lidc": (32, 32, 32), "busi": (128, 128, 1)}
BACKBONE, BATCH, TREES, SPLITS, RATE = "resnet18", 16, 4, 3, 1e-3
LAYOUTS = {"channels first": torch.contiguous_format, "channels last": torch.channels_last}


def setting(case: str, dtype: str, rows: int) -> tuple[torch.nn.Module, Batch]:
    images = np.random.default_rng(0).normal(size=(rows, *SHAPES[case])).astype(dtype)
    torch.manual_seed(0)
    peer = make_network(BACKBONE, images.shape[-1], TREES * SPLITS).to(getattr(torch, dtype))
    return peer, Batch(images, np.arange(rows) % 3)


def their_step(
    peer: torch.nn.Module, batch: Batch, layout: torch.memory_format, device: str = "cpu"
) -> Callable[[], Any]:
    """The peer's step, with the forest, the TWW-Net and the ranks that ours draws from the key 0."""
    key, descending = jax.random.key(0), -np.arange(TREES * SPLITS)[None]
    ranks = -morf_jax.grouped_feature_selection(jax.random.split(key)[1], descending, TREES)[0]
    arrays = *morf_jax.init_forest(key, 3), ranks, *batch[:2], *morf_jax.init_tww(key, TREES)
    nodes, leaves, ranks, images, labels, *tww = (torch.tensor(np.asarray(a), device=device) for a in arrays)
    step = MetaStep(copy.deepcopy(peer).to(device, memory_format=layout), nodes.long(), leaves, tww, RATE)
    images, ranks = images.permute(0, 3, 1, 2).contiguous(memory_format=layout), ranks.long()
    return lambda: step(images, labels, ranks)


@jax.enable_x64()
def disagreement(case: str) -> float:
    """The largest relative difference in the loss, the meta loss and the meta gradient, in float64.

    In float32, rounding flips a few ReLUs, and the meta gradient of any two programs differs by percents.
    """
    peer, batch = setting(case, "float64", rows=4)
    network, optimizer, key = Network(BACKBONE, TREES * SPLITS), optax.sgd(RATE), jax.random.key(0)
    start, windows = our_variables(peer, peer.output, network, batch.inputs)

    def apply(params: Any, stats: Any, images: jax.Array, _: jax.Array) -> Any:
        return network.apply({"params": params, "batch_stats": stats}, images, True, mutable="batch_stats")

    @jax.jit
    def ours(params: Any, stats: Any, batch: Batch) -> list[jax.Array]:
        state = morf_jax.init_train_state(key, params, morf_jax.init_forest(key, 3), optimizer, stats)
        state, info = morf_jax.make_train_step(apply, optimizer, RATE)(state, batch, key)
        gradient = (10 * moment for moment in state.tww_opt_state.mu)  # Adam keeps a tenth
        return [info.loss, info.meta_loss, *gradient]

    found = ours(trim_kernels(start["params"], windows), start["batch_stats"], batch)
    expected = [part.numpy() for part in jax.tree.leaves(their_step(peer, batch, torch.contiguous_format)())]
    return max(
        np.abs(np.asarray(a) - b).max() / np.abs(b).max() for a, b in zip(found, expected, strict=True)
    )


def times(case: str, device: str = "cpu", turn: float = 3.0, **options: Any) -> tuple[float, float, str]:
    """The seconds of our step and of PyTorch's, and its layout. `options` are further ones of our fit."""
    options = {"preset": "paper", "batch_size": BATCH} | options
    peer, batch = setting(case, "float32", options["batch_size"])

    def theirs(layout: torch.memory_format) -> Steps:
        step = their_step(peer, batch, layout, device)
        return lambda count: [step()[0] for _ in range(count)][-1].item()

    if case == "lidc":
        ours = our_steps(None, "morf", dataset="lidc", **options)
    else:
        side = SHAPES[case][0]
        ours = our_steps(made_up(128, side), "morf", image_size=side, augment=["mirror", "noise"], **options)
    seconds = in_turns({"ours": ours} | {name: theirs(layout) for name, layout in LAYOUTS.items()}, turn)
    best = min(LAYOUTS, key=seconds.get)
    return seconds["ours"], seconds[best], best


if __name__ == "__main__":
    restart_with_huge_pages()  # for both libraries
    torch.set_flush_denormal(True)  # as XLA does
    peak_flops()
    print(f"torch {torch.__version__}")
    for case in sys.argv[1:] or SHAPES:
        if not (difference := disagreement(case)) < 1e-8:
            sys.exit(f"{case}: the two steps differ by {difference:.1e}")
        mine, best, layout = times(case)
        print(
            f"{case}: ours {1e3 * mine:.0f} ms, PyTorch {1e3 * best:.0f} ms ({layout}): {best / mine:.2f}x; "
            f"they agree to {difference:.0e}",
            flush=True,
        )
