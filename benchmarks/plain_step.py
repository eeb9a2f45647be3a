"""Times a plain training step and prediction beside timm's, in turns, from the same weights.

python benchmarks/plain_step.py [resnet18:32x128x1 ...]

A case names the network, and the batch, side and channels of its images. Our step is that of a real fit, with
its augmentation and its loop. Prediction is of one batch and of eight, from stored pixels in `predict`'s own
loop. timm gets batches that are ready.
"""

import copy
import functools
import itertools
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch
from machine import processor
from real_steps import Steps, in_turns, made_up, our_steps
from timm_models import create_model, save_for_hf

from launch.runtime import restart_with_huge_pages
from morf_jax.backbones.network import Network
from morf_jax.backbones.weights import describe, read_weights
from morf_jax.methods.stored_network import NetworkSpec, backbone_of, features_of
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.training.inference import apply_to_rows

CASES = ["resnet18:32x128x1", "convnext:16x160x3", "dinov2:16x168x3"]
PEERS = {"resnet18": "resnet18", "convnext": "convnext_tiny", "dinov2": "vit_small_patch14_dinov2"}
PRECISIONS = {"float32": 1e-3, "bfloat16": 0.05}
"""How far the features of either side may lie from timm's in float32."""
CLASSES, RATE, DECAY = 5, 1e-3, 1e-4


def repeated(run: Callable[[], Any]) -> Steps:
    return lambda count: [run() for _ in range(count)]


def their_step(peer: torch.nn.Module, images: torch.Tensor, precision: str) -> Callable[[], np.ndarray]:
    """One call is one step under cross-entropy. It returns the outputs."""
    peer, labels = copy.deepcopy(peer).train(), torch.arange(len(images)) % CLASSES
    optimizer = torch.optim.Adam(peer.parameters(), RATE, weight_decay=DECAY, fused=True)

    def run() -> np.ndarray:
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            outputs = peer(images)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(outputs.float(), labels).backward()
        optimizer.step()
        return outputs.detach().float().numpy()

    return run


@torch.inference_mode()
def their_features(peer: torch.nn.Module, batches: Sequence[torch.Tensor], precision: str) -> np.ndarray:
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
        maps = torch.cat([peer.forward_features(images) for images in batches]).float()
    return (maps.mean((2, 3)) if maps.ndim == 4 else maps[:, peer.num_prefix_tokens :].mean(1)).numpy()


def our_features(path: Path, pixels: np.ndarray) -> Callable[[str], np.ndarray]:
    weights = describe(str(path))
    network = Network(weights.backbone, 1, sizes=weights.sizes)
    like = jax.eval_shape(network.init, jax.random.key(0), pixels.astype("f"))
    variables = jax.device_put(backbone_of(read_weights(path, like, weights)))
    scale: dict[str, Any] = {"range": (0, 255), "mean": 0.5, "deviation": 0.25}
    spec = NetworkSpec(
        backbone=weights.backbone, sizes=weights.sizes, pooling="whole", num_outputs=1, **scale
    )
    rows, unused = np.arange(len(pixels)), {"classes": (), "source": None, "digest": ""}
    dataset = Dataset(ids=rows, groups=rows, labels=rows, take=pixels.__getitem__, **unused)
    return lambda precision: (
        apply_to_rows(
            functools.partial(features_of, spec.in_precision(precision)), variables, dataset, rows
        ).pooled
    )


def make_peer(name: str, side: int, channels: int, folder: str) -> torch.nn.Module:
    """With random weights, which are saved in `folder`. No branch starts at zero, so all count."""
    torch.manual_seed(0)
    own = {"resnet18": {"zero_init_last": False}, "convnext": {"ls_init_value": 0.5}}
    settings = own.get(name, {"img_size": side, "init_values": 0.5})
    peer = create_model(PEERS[name], num_classes=CLASSES, **settings).eval()
    save_for_hf(peer, folder, safe_serialization=True)
    file = {"pretrained_cfg_overlay": {"file": f"{folder}/model.safetensors", "num_classes": CLASSES}}
    peer = create_model(PEERS[name], True, num_classes=CLASSES, in_chans=channels, **file, **settings)
    return peer.eval().to(memory_format=torch.channels_last)


def report(title: str, sides: dict[str, Steps], seconds: float) -> None:
    found = in_turns(sides, seconds)
    ours, theirs = (min(found[name] for name in found if name.startswith(side)) for side in ("ours", "timm"))
    times = ", ".join(f"{name} {1e3 * value:.0f} ms" for name, value in found.items())
    exact = found["timm float32"] / found["ours float32"]
    print(f"{title}: {times}: {exact:.2f}x in float32, {theirs / ours:.2f}x at each side's best", flush=True)


def compare(case: str, folder: str) -> None:
    name, shape = case.split(":")
    batch, side, channels = map(int, shape.split("x"))
    peer, path = make_peer(name, side, channels, folder), Path(folder, "model.safetensors")
    data = made_up(8 * batch, side, channels)
    batches = ((torch.tensor(data[0]).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25).split(batch)
    # Without the instructions, both libraries are faster in float32.
    precisions, sides = list(PRECISIONS)[: 1 + torch.cpu._is_avx512_bf16_supported()], {}

    for count in 1, 8:
        ways = {
            "ours": our_features(path, data[0][: count * batch]),
            "timm": functools.partial(their_features, peer, batches[:count]),
        }
        expected = ways["timm"]("float32")
        for precision, (who, way) in itertools.product(precisions, ways.items()):
            error = np.linalg.norm(way(precision) - expected) / np.linalg.norm(expected)
            if not error < PRECISIONS[precision]:
                sys.exit(f"{case}: in {precision}, the features of {who} are off by {error:.1e}")
            sides[f"{who} {precision}"] = repeated(functools.partial(way, precision))
        report(f"{case}, prediction of {count * batch}", sides, 0.5)

    options = {"pretrained": str(path), "image_size": side, "batch_size": batch}
    for precision in precisions:
        sides[f"ours {precision}"] = our_steps(data, "ce", precision=precision, **options)
        sides[f"timm {precision}"] = repeated(their_step(peer, batches[0], precision))
    report(f"{case}, step", sides, 3)


def peaks() -> str:
    """The limit that the processor sets."""
    sides = {}
    for precision in PRECISIONS:
        ours, theirs = jax.numpy.ones((2048, 2048), precision), torch.ones(2048, 2048)
        square = jax.jit(lambda a: jax.numpy.matmul(a, a, preferred_element_type="float32"))
        theirs = theirs.to(getattr(torch, precision))
        sides[f"JAX {precision}"] = repeated(lambda a=ours, f=square: f(a).block_until_ready())
        if precision == "float32" or torch.cpu._is_avx512_bf16_supported():
            sides[f"PyTorch {precision}"] = repeated(lambda a=theirs: a @ a)
    return ", ".join(f"{name} {2 * 2048**3 / time / 1e9:.0f}" for name, time in in_turns(sides, 0.1).items())


if __name__ == "__main__":
    restart_with_huge_pages()  # for both libraries
    torch.set_flush_denormal(True)  # as XLA does
    print(f"{processor()}; jax {jax.__version__}; torch {torch.__version__}")
    print(f"GFLOP/s of one large product: {peaks()}")
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            compare(case, folder)
