"""The vision transformer (Dosovitskiy et al., 2021), and its weights in timm or transformers.

DINOv2 (Oquab et al., 2024) scales each branch and may gate its MLP. Registers (Darcet et al., 2024) are
further tokens beside the class token.
"""

import math
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.backbones.layers import Backbone, Dense, Patches, layer_norm, scaled
from morf_jax.kernels.convolution import attend
from morf_jax.kernels.gelu import gelu

RENAMED = {
    r"^(vit|dinov2|dinov2_with_registers)\.": "",
    r"^embeddings\.|^encoder\.": "",
    r"^(head\.|classifier\.|pooler\.|mask_token).*": "",
    r"^(patch_embeddings\.projection|patch_embed\.proj)": "embed.proj",
    "^position_embeddings": "pos_embed",
    "^register_tokens": "reg_token",
    r"^layer\.": "blocks.",
    r"^layernorm\.": "norm.",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"output\.dense|mlp\.weights_out": "mlp.fc2",
    r"layer_scale(\d)\.lambda1|ls(\d)\.gamma": r"gamma\1\2",
}
"""From the names in a file to ours, mostly timm's. What is left without a name is the classifier."""
_HEAD_WIDTH, _OTHER_HEADS = 64, {1280: 16, 1408: 16, 1664: 16}
"""timm's configurations leave the heads to the architecture's name. Its huge ones have wider heads."""


class ViT(Backbone):
    """Its maps are the patches' tokens after the last norm. The defaults are those of ViT-S/16.

    Attributes:
        hidden: the inputs of the MLP's second layer.
        tokens: the class token and the registers.
        scaled, gated: whether it has LayerScale, and SwiGLU in place of GELU.
    """

    depth: int = 12
    width: int = 384
    heads: int = 6
    hidden: int = 1536
    patch: int = 16
    tokens: int = 1
    scaled: bool = False
    gated: bool = False
    epsilon: float = 1e-6

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = Embedding(self.width, self.patch, self.tokens, self.dtype, name="embed")(images)
        for number in self.kept(range(self.depth)):
            sizes = self.heads, self.hidden, self.scaled, self.gated, self.epsilon, self.dtype
            x = Block(*sizes, name=f"blocks.{number}")(x, self.sometimes, number / self.depth)
            self.sow("intermediates", "maps", x[:, self.tokens :])
        x = layer_norm(x[:, self.tokens :], "norm", self.epsilon)
        return x.reshape(-1, *(side // self.patch for side in images.shape[1:3]), self.width)


class Embedding(nn.Module):
    """It has a position for each patch of this size of image. Pretrained ones are `resampled` to that."""

    width: int
    patch: int
    tokens: int
    dtype: Any

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x, draw = (
            Patches(self.width, self.patch, self.dtype, name="proj")(images),
            nn.initializers.normal(0.02),
        )
        x = (x + self.param("positions", draw, x.shape[1:], x.dtype)).astype(x.dtype)
        tokens = self.param("tokens", draw, (self.tokens, self.width), x.dtype).astype(x.dtype)
        return jnp.concatenate(
            [jnp.broadcast_to(tokens, (x.shape[0], *tokens.shape)), jax.lax.collapse(x, 1, 3)], 1
        )


class Block(nn.Module):
    heads: int
    hidden: int
    scaled: bool
    gated: bool
    epsilon: float
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array, sometimes: Any, depth: float) -> jax.Array:
        width = x.shape[-1]

        def branch(y: jax.Array, last: str, scale: str) -> jax.Array:
            y = Dense(width, self.dtype, name=last)(y)
            if self.scaled:
                y = scaled(y, self.param(scale, nn.initializers.ones, (width,), y.dtype))
            return sometimes(y, depth)

        y = Dense(3 * width, self.dtype, name="attn.qkv")(layer_norm(x, "norm1", self.epsilon))
        y = attend(y.reshape(*x.shape[:2], 3, self.heads, width // self.heads), self.dtype)
        x = x + branch(y.reshape(x.shape), "attn.proj", "gamma1")
        y = layer_norm(x, "norm2", self.epsilon)
        y = Dense((1 + self.gated) * self.hidden, self.dtype, name="mlp.fc1")(y)
        y = nn.silu(y[..., : self.hidden]) * y[..., self.hidden :] if self.gated else gelu(y, self.dtype)
        return x + branch(y, "mlp.fc2", "gamma2")


def adopt(tensors: dict[str, np.ndarray], config: Mapping[str, Any]) -> dict[str, Any]:
    """Joins renamed `tensors` as our layers have them, and gives the sizes. A `KeyError` means no ViT."""
    tokens = np.concatenate([tensors.pop("cls_token")[0], *tensors.pop("reg_token", ())])
    positions = tensors.pop("pos_embed")[0]
    grid, width = math.isqrt(len(positions)), tokens.shape[1]
    if (placed := len(positions) - grid**2) not in (0, 1, len(tokens)):
        raise KeyError("a square grid of positions")
    tokens[:placed] += positions[:placed]
    tensors |= {"embed.tokens": tokens, "embed.positions": positions[placed:].reshape(grid, grid, width)}
    for name in [name for name in tensors if ".query." in name]:
        parts = [tensors.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        tensors[name.replace("query", "qkv")] = np.concatenate(parts)
    heads = config.get("num_attention_heads") or config.get("model_args", {}).get("num_heads")
    of_another = config.get("hidden_size", config.get("num_features", width)) != width
    if of_another or (not heads and width % _HEAD_WIDTH):
        raise KeyError("the number of heads")
    hidden = tensors["blocks.0.mlp.fc2.weight"].shape[1]
    return {
        "depth": sum(name.endswith("qkv.weight") for name in tensors),
        "width": width,
        "heads": heads or _OTHER_HEADS.get(width, width // _HEAD_WIDTH),
        "hidden": hidden,
        "patch": tensors["embed.proj.weight"].shape[-1],
        "tokens": len(tokens),
        "scaled": "blocks.0.gamma1" in tensors,
        "gated": len(tensors["blocks.0.mlp.fc1.weight"]) == 2 * hidden,
        "epsilon": config.get("layer_norm_eps", ViT.epsilon),
    }


def resampled(positions: np.ndarray, shape: tuple[int, ...], config: Mapping[str, Any]) -> np.ndarray:
    """By PyTorch's bicubic rule. timm smooths as it shrinks, and transformers only with registers."""
    smooth = config.get("model_type") not in ("vit", "dinov2")
    down, across = (_cubic(old, new, smooth) for old, new in zip(positions.shape[:2], shape, strict=False))
    return np.einsum("ai,bj,ijc->abc", down, across, positions, optimize=True)


def _cubic(old: int, new: int, smooth: bool) -> np.ndarray:
    """Keys's kernel, as a matrix `(new, old)`."""
    a, stretch, taps = (
        (-0.5, max(old / new, 1), np.arange(old)) if smooth else (-0.75, 1, np.arange(-2, old + 2))
    )
    d = abs(taps + 0.5 - (np.arange(new)[:, None] + 0.5) * old / new) / stretch
    weights = np.where(d < 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2 * (d < 2))
    return weights / weights.sum(1, keepdims=True) @ np.eye(old)[taps.clip(0, old - 1)]
