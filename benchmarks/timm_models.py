"""timm's own models, the peers of our backbones, and their weights as ours.

timm imports torchvision, whose compiled operators do not load beside a CPU build of PyTorch. No model here
calls them, so two that torchvision's import refers to are declared, without code.
"""

import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.torch
import torch

from morf_jax.backbones.network import Network
from morf_jax.backbones.weights import Weights, read_weights

try:
    import torchvision  # noqa: F401
except RuntimeError:
    for operator in ("nms", "qnms"):
        torch.library.define(f"torchvision::{operator}", "(Tensor boxes, Tensor scores, float iou) -> Tensor")

from timm import create_model
from timm.models._hub import save_for_hf

__all__ = ["create_model", "our_variables", "save_for_hf"]


def our_variables(
    peer: torch.nn.Module, dense: torch.nn.Linear, network: Network, images: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The variables of our network with the peer's weights, and its windows."""
    like = jax.eval_shape(network.init, jax.random.key(0), images)
    with tempfile.TemporaryDirectory() as folder:
        safetensors.torch.save_file(peer.state_dict(), Path(folder, "weights"))
        variables = read_weights(Path(folder, "weights"), like, Weights(network.backbone))
    variables["params"]["output"] = {"kernel": dense.weight.detach().T, "bias": dense.bias.detach()}
    return jax.tree.map(lambda array: np.asarray(array).astype(images.dtype), variables), like["windows"]
