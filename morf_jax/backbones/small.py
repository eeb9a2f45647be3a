"""A CNN that trains in minutes on a CPU, with five layers for images and four for volumes."""

import flax.linen as nn
import jax

from morf_jax.backbones.layers import Backbone

_LONGEST_SIDE = 48
"""Extra strided layers first bring a larger input down to this."""


class Small(Backbone):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        are_volumes, stage = x.ndim == 5, 0
        while max(x.shape[1:-1]) > _LONGEST_SIDE:
            # Only a volume's long axes are halved, so that a stack of a few thick slices keeps them.
            strides = tuple(1 if are_volumes and side <= _LONGEST_SIDE else 2 for side in x.shape[1:-1])
            width = 8 if are_volumes else 16
            x = nn.relu(self.conv_norm(f"reduce{stage}", f"reduce_bn{stage}", x, width, stride=strides))
            stage += 1
        return self._of_volumes(x) if are_volumes else self._of_images(x)

    @nn.nowrap
    def _of_images(self, x: jax.Array) -> jax.Array:
        for i, (features, stride) in enumerate(self.kept([(32, 2), (32, 1), (64, 2), (64, 1), (128, 2)]), 1):
            x = nn.relu(self.conv_norm(f"conv{i}", f"bn{i}", x, features, stride=stride))
        return x

    @nn.nowrap
    def _of_volumes(self, x: jax.Array) -> jax.Array:
        """It pools where the one for images strides, since Winograd's method saves most at a stride of 1."""
        for i, features in enumerate(self.kept([16, 32, 64, 128]), 1):
            stride, pool = 2 if i == 1 else 1, (2, 0) if i % 2 else None
            x = nn.relu(self.conv_norm(f"conv{i}", f"bn{i}", x, features, stride=stride, pool=pool))
        return x
