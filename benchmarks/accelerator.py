"""Checks and times everything that runs on a GPU, in under ten minutes, with each target beside its figure.

    python benchmarks/accelerator.py [--knees=FOLDER] [PART ...]

Each part is a process of its own with a share of the time, so one that fails or hangs stops no other. Parts
that are named get all the time they need. Without `--knees`, the epoch is on noise of the knees' size.

Without a GPU, every part runs on the CPU at tiny sizes. That tests this script, and its times mean nothing.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
import optax
from machine import processor
from real_steps import Steps, Stop, in_turns, made_up, our_steps

import morf_jax
import mtor_jax
import ordinal_jax as oj
from morf_jax.augment import augment
from morf_jax.backbones.network import Network
from morf_jax.methods.stored_network import NetworkSpec, features_of
from morf_jax.options import AUGMENTATIONS
from ordinal_jax.training.stepping import Stepper

SPAWN = multiprocessing.get_context("spawn")


class Sizes(NamedTuple):
    """`blocks` is how many of a network's are kept, and `turn` the seconds of a turn."""

    device: str
    side: int
    batch: int
    images: int
    table_rows: int
    blocks: int | None
    turn: float


REAL, TINY = Sizes("cuda", 224, 64, 6_604, 100_000, None, 1.0), Sizes("cpu", 32, 8, 100, 600, 1, 0.05)


def show(what: str, figure: str, target: str, met: bool | None = None) -> None:
    verdict = {None: "", True: "met", False: "MISSED"}[None if met is None else bool(met)]
    print(f"| {what} | {figure} | {target} | {verdict} |", flush=True)


def show_speed(sizes: Sizes, what: str, ours: float, theirs: float, target: str, least: float) -> None:
    figure = f"{1e3 * ours:.1f} ms against {1e3 * theirs:.1f} ms: {theirs / ours:.2f}x"
    show(what, figure, target, theirs / ours >= least if sizes == REAL else None)


def agrees(what: str, found: Any, expected: Any, tolerance: float) -> bool:
    leaves = (jax.tree.leaves(tree) for tree in (found, expected))
    found, expected = (
        np.concatenate([np.ravel(np.asarray(leaf, float)) for leaf in some]) for some in leaves
    )
    difference = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    show(what, f"differs from the CPU's by {difference:.0e}", f"under {tolerance:g}", difference < tolerance)
    return difference < tolerance


@contextlib.contextmanager
def as_on(device: str) -> Iterator[None]:
    """Where there is no GPU, the CPU runs a GPU's operations in its place."""

    def elsewhere(_: Any, way: Any, arrays: tuple[jax.Array, ...], settings: tuple) -> jax.Array:
        return way(*arrays, *settings).astype(arrays[0].dtype)

    jax.clear_caches()
    if device == "gpu" and jax.default_backend() == "cpu":
        ways = mock.patch("morf_jax.kernels.convolution._by_platform", elsewhere)
        with ways, mock.patch("jax.default_backend", lambda: "gpu"):
            yield
    else:
        with jax.default_device(jax.devices(device)[0]):
            yield


def drawn(network: Network, images: np.ndarray) -> dict[str, Any]:
    """Variables at which every layer counts, as a ConvNeXt's do not at the start."""
    like, random = jax.eval_shape(network.init, jax.random.key(0), images), np.random.default_rng(0)

    def draw(array: Any) -> np.ndarray:
        if array.ndim == 1:
            return random.uniform(0.2, 0.8, array.shape).astype(array.dtype)
        return random.normal(0, np.prod(array.shape[:-1]) ** -0.5, array.shape).astype(array.dtype)

    return jax.tree.map(draw, {name: like.get(name, {}) for name in ("params", "batch_stats")})


@jax.enable_x64()
def meta_steps() -> Any:
    """The network and the TWW-Net after three, with every augmentation."""
    network, optimizer, images = Network("small", 12), optax.sgd(0.01), made_up(8, 16, 3)[0] / 255

    def apply(params: Any, stats: Any, images: jax.Array, key: jax.Array) -> tuple[jax.Array, Any]:
        variables, images = {"params": params, "batch_stats": stats}, augment(key, images, AUGMENTATIONS)
        outputs, new = network.apply(variables, images, train=True, mutable="batch_stats")
        return outputs, new["batch_stats"]

    def train(start: dict[str, Any], batch: oj.Batch) -> morf_jax.TrainState:
        key, step = jax.random.key(0), morf_jax.make_train_step(apply, optimizer, 0.01)
        forest = morf_jax.init_forest(key, 3)
        state = morf_jax.init_train_state(key, start["params"], forest, optimizer, start["batch_stats"])
        return jax.lax.scan(lambda state, key: step(state, batch, key), state, jax.random.split(key, 3))[0]

    state = jax.jit(train)(drawn(network, images), oj.Batch(images, np.arange(8) % 3))
    return state.params, state.model_state, state.tww


def gradient_and_features(backbone: str, precision: str) -> tuple[Any, Any]:
    """Of the first block: a gradient in this precision, and the features that a stored model computes."""
    network, pixels = Network(backbone, 5, conv_dtype=precision, blocks=1), made_up(8, 32, 3)[0]
    variables = drawn(network, images := pixels / np.float32(128) - 1)
    scale = {"range": (0, 255), "mean": 0.5, "deviation": 0.5}
    spec = NetworkSpec(backbone=backbone, pooling="whole", num_outputs=1, blocks=1, **scale)

    def loss(params: Any, images: jax.Array) -> jax.Array:
        outputs = network.apply(variables | {"params": params}, images, train=True, mutable="batch_stats")[0]
        return optax.softmax_cross_entropy_with_integer_labels(outputs, np.arange(8) % 5).mean()

    return jax.jit(jax.grad(loss))(variables["params"], images), features_of(spec, variables, pixels)


def agreement(sizes: Sizes, knees: str | None) -> bool:
    backbones, results = ("resnet18", "convnext", "vit"), []
    for device, precision in ("gpu", "bfloat16"), ("cpu", "float32"):
        with as_on(device):
            results.append([meta_steps(), *(gradient_and_features(name, precision) for name in backbones)])
    states, *others = zip(*results, strict=True)
    checks = [agrees("three meta steps in float64", *states, 1e-8)]
    for name, (found, expected) in zip(backbones, others, strict=True):
        checks.append(agrees(f"{name}: a gradient in bfloat16", found[0], expected[0], 0.1))
        checks.append(agrees(f"{name}: prediction in float32", found[1], expected[1], 1e-5))
    return all(checks)


def fit_tables(rows: int) -> dict[str, tuple[np.ndarray, float]]:
    """Each method's probabilities, and the seconds of a fit whose programs are in the cache."""
    random = np.random.default_rng(0)
    X, task = random.normal(size=(rows, 50)), np.arange(rows) % 3
    y, found = np.digitize(X[:, :5].sum(1) + random.logistic(size=rows), [-2, 0, 2]), {}
    models = {"rmtor": mtor_jax.RMTOR(0.005), "dmtor": mtor_jax.DMTOR(epochs=2), "polr": mtor_jax.POLR()}
    for name, model in models.items():
        seconds = timeit.repeat(functools.partial(model.fit, X, y, task), number=1, repeat=2)[-1]
        found[name] = model.predict_proba(X[:500], task[:500]), seconds
    return found


def tables(sizes: Sizes, knees: str | None) -> bool:
    """DMTOR trains in TF32 on a GPU, and Adam amplifies that. polr computes on the host wherever it runs."""
    found, checks = fit_tables(sizes.table_rows), []
    with mock.patch.dict(os.environ, JAX_PLATFORMS="cpu"), ProcessPoolExecutor(1, SPAWN) as process:
        on_cpu = process.submit(fit_tables, sizes.table_rows).result()
    for name, tolerance in {"rmtor": 1e-3, "dmtor": 0.05, "polr": 1e-6}.items():
        checks.append(agrees(f"{name}: probabilities", found[name][0], on_cpu[name][0], tolerance))
        seconds = f"{found[name][1]:.2f} s, and {on_cpu[name][1]:.2f} s on the CPU"
        show(f"{name}: a fit on {sizes.table_rows:,} rows", seconds, "none")
    return all(checks)


def meta(case: str, sizes: Sizes, knees: str | None) -> bool:
    import meta_step  # so that the other parts need no PyTorch

    options = {} if sizes == REAL else {"blocks": sizes.blocks, "batch_size": 2}
    ours, theirs, layout = meta_step.times(case, sizes.device, sizes.turn, **options)
    show_speed(sizes, f"exact meta step on {case}, beside PyTorch ({layout})", ours, theirs, "2x, aim 3x", 2)
    return True


def fit_options(sizes: Sizes, backbone: str) -> dict[str, Any]:
    shapes = {"image_size": sizes.side, "channels": 3, "batch_size": sizes.batch, "blocks": sizes.blocks}
    return shapes | {"backbone": backbone, "precision": "bfloat16"}


def steps_alone(sizes: Sizes, backbone: str) -> Steps:
    return our_steps(
        made_up(8 * sizes.batch, sizes.side, 3), "ce", augment=(), **fit_options(sizes, backbone)
    )


def epoch(sizes: Sizes, knees: str | None) -> bool:
    """From the start of one epoch to that of the next, with augmentation, validation and checkpoints."""
    starts, run = [], Stepper.run

    def timed(stepper: Stepper, state: Any, order: np.ndarray, *rest: Any) -> Any:
        starts.append((time.perf_counter(), len(order)))
        if len(starts) == 7:
            raise Stop
        return run(stepper, state, order, *rest)

    images = knees or made_up(sizes.images, sizes.side)
    with (
        mock.patch.object(Stepper, "run", timed),
        tempfile.TemporaryDirectory() as folder,
        contextlib.suppress(Stop),
    ):
        oj.fit(images, "ce", folder, **fit_options(sizes, "resnet50"))
    clock, steps = zip(*starts[1:], strict=True)
    whole = statistics.median(np.diff(clock)) / steps[0]
    alone = in_turns({"ours": steps_alone(sizes, "resnet50")}, sizes.turn)["ours"]
    figure = (
        f"{sizes.batch / whole:.0f} images a second against {sizes.batch / alone:.0f}: {alone / whole:.0%}"
    )
    what = f"an epoch of resnet50 on {'the knees' if knees else 'noise'}, beside its step alone"
    show(what, figure, "80%, aim 95%", alone / whole >= 0.8 if sizes == REAL else None)
    return True


def timm_steps(sizes: Sizes, backbone: str, compiled: bool) -> Steps:
    """Channels last, autocast, fused Adam, and no wait for the device before the last step."""
    import torch
    from timm_models import create_model

    name, depths = {"resnet50": ("resnet50", "layers"), "convnext": ("convnext_tiny", "depths")}[backbone]
    peer = create_model(name, num_classes=5, **({} if sizes == REAL else {depths: (1, 1, 1, 1)}))
    peer = peer.to(sizes.device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(peer.parameters(), 1e-3, weight_decay=1e-4, fused=True)
    images, labels = (torch.tensor(part, device=sizes.device) for part in made_up(sizes.batch, sizes.side, 3))
    images = images.permute(0, 3, 1, 2) / 255
    if compiled:  # on a CPU, the default would spend minutes in the C++ compiler
        peer = torch.compile(peer, backend="inductor" if sizes == REAL else "aot_eager")

    def step() -> torch.Tensor:
        with torch.autocast(sizes.device, torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(peer(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return lambda count: [step() for _ in range(count)][-1].item()


def plain(backbone: str, sizes: Sizes, knees: str | None) -> bool:
    ours = steps_alone(sizes, backbone)
    for compiled, peer, target, least in (False, "timm", "1.0x", 1), (True, "torch.compile", "aim 1.2x", 1.2):
        seconds = in_turns({"ours": ours, peer: timm_steps(sizes, backbone, compiled)}, sizes.turn)
        show_speed(sizes, f"{backbone}: a plain step, beside {peer}", *seconds.values(), target, least)
    return True


PARTS = {
    "agreement": (agreement, 80),
    "tables": (tables, 60),
    "lidc": (functools.partial(meta, "lidc"), 60),
    "busi": (functools.partial(meta, "busi"), 60),
    "epoch": (epoch, 110),
    "resnet50": (functools.partial(plain, "resnet50"), 100),
    "convnext": (functools.partial(plain, "convnext"), 115),
}
"""Each with its seconds. What one leaves goes to the next, so those with `torch.compile` come last."""


def run_part(name: str, knees: str | None) -> None:
    with contextlib.suppress(ImportError):  # a part that needs it says so
        import torch

        torch.backends.cudnn.benchmark = True
    sys.exit(not PARTS[name][0](TINY if jax.default_backend() == "cpu" else REAL, knees))


def describe() -> None:
    tiny = "; there is no GPU, so the sizes are tiny" if jax.default_backend() == "cpu" else ""
    print(f"{jax.devices()[0].device_kind} beside {processor()}; jax {jax.__version__}{tiny}")
    print("\n| what | figure | target | |\n|---|---|---|---|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--knees", help="a folder of knee X-rays, with a folder for each grade")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    given, deadline, failed = parser.parse_args(), time.monotonic(), []
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leaves PyTorch some memory
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # the peers use one
    (process := SPAWN.Process(target=describe)).start()  # so that this process holds no GPU
    process.join()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache)
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        for name in given.parts or PARTS:
            deadline += PARTS[name][1]
            (process := SPAWN.Process(target=run_part, args=(name, given.knees))).start()
            process.join(None if given.parts else max(deadline - time.monotonic(), 0))
            if process.exitcode != 0:
                cause = "ran out of time; name it to run it alone" if process.is_alive() else "failed"
                process.kill()
                show(name, cause, "", False)
                failed.append(name)
    sys.exit(f"\nThese parts did not pass: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
