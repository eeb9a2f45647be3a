"""The script that a user would write instead: timm's ResNet-18 under cross-entropy, for a given time.

python benchmarks/timm_script.py MANIFEST.csv MINUTES PREDICTIONS.csv

The manifest has the columns path, label (a number from 0) and part (train or test). The rate follows the
clock, so the script gets all its minutes, reading and testing included.
"""

import math
import sys
import time

BEGAN = time.monotonic()

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import torch  # noqa: E402
from PIL import Image  # noqa: E402
from timm_models import create_model  # noqa: E402
from torch.nn import functional  # noqa: E402

BATCH, RATE, DECAY, LARGEST_SIDE = 32, 1.5e-3, 0.05, 224
HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()  # without these instructions, float32 is faster


def read(paths: pd.Series, side: int, mode: str) -> torch.Tensor:
    images = [np.atleast_3d(Image.open(path).convert(mode).resize((side, side))) for path in paths]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def warped(images: torch.Tensor) -> torch.Tensor:
    """Mirrors, and small affine warps."""
    maps = torch.eye(2, 3) + 0.2 * (torch.rand(len(images), 2, 3) - 0.5)
    maps[:, :, 0] *= 2 * torch.randint(2, (len(images), 1)) - 1
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def one_cycle(share: float) -> float:
    """PyTorch's course: up from a 25th for 30% of the time, and down along a cosine."""
    if share < 0.3:
        return RATE * (1 - 0.48 * (1 + math.cos(math.pi * share / 0.3)))
    return RATE * (1 + math.cos(math.pi * (share - 0.3) / 0.7)) / 2


def main(manifest: str, minutes: str, output: str) -> None:
    torch.manual_seed(0)
    rows = pd.read_csv(manifest)
    train, test = rows[rows.part == "train"], rows[rows.part == "test"]
    first = Image.open(train.path.iloc[0])
    side, mode = min(LARGEST_SIDE, *first.size), "L" if first.mode == "L" else "RGB"
    images, tested = read(train.path, side, mode), read(test.path, side, mode)
    labels, grades = torch.tensor(train.label.to_numpy()), rows.label.max() + 1
    mean, deviation = images[:256].float().mean(), images[:256].float().std()
    model = create_model("resnet18.a1_in1k", pretrained=True, in_chans=len(mode), num_classes=grades)
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=DECAY)

    def outputs(batch: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
            return model((batch - mean) / deviation).float()

    start, steps, share, order = time.monotonic(), 0, 0.0, torch.empty(0, dtype=torch.long)
    while share < 1:
        if len(order) < BATCH:
            order = torch.randperm(len(images))
        chosen, order = order[:BATCH], order[BATCH:]
        optimizer.param_groups[0]["lr"] = one_cycle(share)
        optimizer.zero_grad()
        functional.cross_entropy(outputs(warped(images[chosen].float())), labels[chosen]).backward()
        optimizer.step()
        steps, spent = steps + 1, time.monotonic() - start
        testing = 2 / 3 * len(test) / BATCH * spent / steps  # two views, at a third of a step each
        share = spent / max(BEGAN + 60 * float(minutes) - start - testing, 1)

    model.eval()
    with torch.no_grad():
        views = (outputs(part.float()) + outputs(part.float().flip(3)) for part in tested.split(BATCH))
        probabilities = (torch.cat(list(views)) / 2).softmax(1).numpy()
    found = pd.DataFrame(probabilities).add_prefix("p_")
    found.assign(label=test.label.to_numpy(), prediction=probabilities.argmax(1)).to_csv(output, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
