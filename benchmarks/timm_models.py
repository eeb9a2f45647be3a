"""timm's own models, the peers of our backbones.

timm imports torchvision, whose compiled operators do not load beside a CPU build of PyTorch. No model here
calls them, so two that torchvision's import refers to are declared, without code.
"""

import torch

try:
    import torchvision  # noqa: F401
except RuntimeError:
    for operator in ("nms", "qnms"):
        torch.library.define(f"torchvision::{operator}", "(Tensor boxes, Tensor scores, float iou) -> Tensor")

from timm import create_model

__all__ = ["create_model"]
