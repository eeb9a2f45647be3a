"""Which of a network's layers stay frozen, and which share of the rate each of the others gets."""

from morf_jax.backbones.network import Layer, first_layers
from morf_jax.options import ImageOptions
from ordinal_jax.errors import InputError

_LAST_BLOCK_SHARE, _EARLIER_BLOCK_SHARE = {"convnext": 0.1, "vit": 0.03}, 0.85
"""In a fine-tuning, the last block's share of the head's rate, and each earlier block's of the next one's."""


def frozen_layers(found: tuple[Layer, ...], options: ImageOptions) -> tuple[str, ...]:
    """The names of those that take part in a step, but do not move."""
    count, frozen = max((layer.block for layer in found), default=0), options.frozen_blocks
    for name, wanted in ("blocks", options.blocks or 0), ("frozen_blocks", 0 if frozen == "all" else frozen):
        if wanted > count:
            raise InputError(f"`{name}={wanted}` is more than the {count} blocks that this network has.")
    if frozen and frozen != "all":
        return tuple(dict.fromkeys(layer.path[0] for layer in found if layer.block <= frozen))
    return first_layers(found, options.frozen_layers)


def rate_shares(found: tuple[Layer, ...], backbone: str) -> dict[str, float]:
    last = _LAST_BLOCK_SHARE[backbone]
    return {layer.path[0]: last * _EARLIER_BLOCK_SHARE ** (found[-1].block - layer.block) for layer in found}
