"""What the time buys under `preset=auto`: how thorough a probe, and how large a network to train."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from morf_jax.backbones.weights import SIZED, describe
from morf_jax.inputs.survey import Survey
from morf_jax.methods.candidates import Candidate, cost
from morf_jax.methods.probe import probed_blocks, probed_size
from morf_jax.options import ImageOptions
from ordinal_jax.options import FOLDS, SplitOptions

_STEPS, _PASSES_INSTEAD, _PASSES_FOR_LARGER = 800, 40, 25
"""A size needs so many steps or, on few rows, so many passes instead. A `larger` network needs the last."""
_SIDE_FOR_A_PASS = 32
"""Images need a pass for each so many pixels of their side, so that more time buys both size and passes."""
_PASSES_FOR_FEATURES = 3
"""The features of all rows, in all views, take no longer than so many passes of training."""
_MANY_ROWS, _HEAVY = 1000, 240**2
_BATCH_VOXELS, _FEWEST_VOLUMES = 2**21, 4
"""They bound the memory of a step on volumes."""
_PROBES = ((64, 0), (96, 0), (128, 0), (128, 1), (128, 3), (224, 3))
"""Each has a side, and so many kinds of view."""
_FEWEST_PROBED = 200
_FORWARD_SPEED = 2.5
"""A probe's multiply-adds in the time that training takes for one."""


@dataclass(frozen=True)
class Budget:
    """`measured` has the `training_speed` in each precision. `named` are the options that the user gave."""

    options: ImageOptions
    named: frozenset[str]
    data: Survey
    split: SplitOptions
    measured: dict[str, float]
    tiles: int | None

    @property
    def fits(self) -> int:
        return FOLDS if self.split.fold == "cv" else 1

    @property
    def rows(self) -> int:
        """That train; roughly, since the data has not been split yet."""
        split, rows = self.split, self.data.own_training_rows
        share = (1 if split.fold == "all" else 1 - 1 / FOLDS) * (0.9 if split.holdout else 1)
        found = share * sum(self.data.counts.values()) if rows is None else rows
        return max(1, round(min(found, split.train_rows or found)))

    @property
    def precision(self) -> str:
        if "precision" in self.named:
            return self.options.precision
        return "bfloat16" if self.measured["bfloat16"] > 1.1 * self.measured["float32"] else "float32"

    def probe(
        self, weights: str, size: tuple[int, ...], augment: list[str], seconds: float
    ) -> tuple[dict[str, Any], float]:
        """The options of the most thorough probe that fits into `seconds`, and the time that it takes."""
        total, kinds = sum(self.data.counts.values()), sum(map(augment.count, ("mirror", "flip", "rotate")))
        speed = _FORWARD_SPEED * self.measured["float32"] / self.data.images
        each_pixel = probed_blocks(weights, self.options)[1] / speed
        others = total if self.fits > 1 else total - self.rows  # they are graded, whatever it learns from
        for least, views in _PROBES[::-1]:
            side = self.tiles or least  # they are seen at their own resolution
            each = each_pixel * math.prod(probed_size(size, side)) * 2 ** min(views, kinds)
            if each * min(total, others + self.options.probe_rows) <= seconds:
                break
        rows = int(np.clip(seconds / each - others, _FEWEST_PROBED, self.options.probe_rows))
        rows = self.options.probe_rows if others + rows >= total - 1 else rows
        return {"probe_size": side, "probe_views": views, "probe_rows": rows}, each * min(
            total, others + rows
        )

    def batch_size(self, network: Candidate) -> int:
        if "batch_size" in self.named:
            return self.options.batch_size
        devices, on_cpu, rows = jax.device_count(), jax.default_backend() == "cpu", self.rows
        heavy = on_cpu and network.larger and math.prod(network.size) > _HEAVY  # it must spare memory
        wanted = 32 if rows >= _MANY_ROWS and not heavy else int(np.clip(rows // 3, 2, 16))
        if not on_cpu and rows >= _MANY_ROWS * devices:
            wanted = max(wanted, 16 * devices)
        if len(network.size) == 3:
            wanted = min(wanted, devices * max(_FEWEST_VOLUMES, _BATCH_VOXELS // math.prod(network.size)))
        return wanted + -wanted % devices

    def suits(self, network: Candidate, seconds: float) -> bool:
        """Whether one fit's `seconds` give this network the passes that it needs."""
        least = _PASSES_FOR_LARGER if network.larger else math.prod(network.size) ** 0.5 / _SIDE_FOR_A_PASS
        needed = max(least, min(_STEPS * self.batch_size(network) / self.rows, _PASSES_INSTEAD))
        needed = self.options.epochs if "epochs" in self.named else needed
        needed = _PASSES_FOR_FEATURES / self.fits if self.options.frozen_blocks == "all" else needed
        return self.passes(network, seconds) >= needed

    def passes(self, network: Candidate, seconds: float) -> float:
        sizes = None
        if network.backbone in SIZED and self.options.pretrained:
            sizes = describe(self.options.pretrained).sizes
        each = cost(network.backbone, network.size, sizes, self.options.blocks) * self.data.images
        return seconds * self.measured[self.precision] / each / self.rows
