"""The images a second that the training loop can read, with no step to wait for, beside PyTorch's loader.

python benchmarks/loader.py
"""

import os
import tempfile
from pathlib import Path

import jax
import numpy as np
import torch
from machine import median_seconds, processor
from PIL import Image

from morf_jax.inputs.images import load
from morf_jax.inputs.options import ImagesOptions

COUNT, SIDE, BATCH = 1024, 224, 32


class Files(torch.utils.data.Dataset):
    """Decodes each file in every epoch, as torchvision's `ImageFolder` does."""

    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.rglob("*.png"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> np.ndarray:
        with Image.open(self.paths[row]) as image:
            return np.array(image)


def main(folder: Path) -> None:
    os.environ["MORF_JAX_CACHE"], random = str(folder / "cache"), np.random.default_rng(0)
    for row in range(COUNT):
        (folder / f"images/{row % 2}").mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 256, (SIDE, SIDE, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"images/{row % 2}/{row}.png", compress_level=1)
    dataset = load(ImagesOptions(data=str(folder / "images"), image_size=(SIDE,)))
    order = np.random.default_rng(0).permutation(COUNT)
    peer = torch.utils.data.DataLoader(Files(folder / "images"), BATCH, shuffle=True)
    runs = {
        "ours, from its cache of pixels": lambda: [
            jax.device_put(dataset.take(order[start : start + BATCH])).shape
            for start in range(0, COUNT, BATCH)
        ],
        "DataLoader, from the PNG files, in one process": lambda: [batch.shape for batch in peer],
    }
    print(processor())
    for name, seconds in median_seconds(runs, rounds=1, repeats=3).items():
        print(f"{name}: {COUNT / seconds:,.0f} colour images of {SIDE}×{SIDE} a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
