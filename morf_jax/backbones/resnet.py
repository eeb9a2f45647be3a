"""ResNet-18, ResNet-34 and ResNet-50 (He, Zhang, Ren and Sun, 2016)."""

import functools

import flax.linen as nn
import jax

from morf_jax.backbones.layers import Backbone


class ResNet(Backbone):
    """`depths` counts the blocks of each stage."""

    depths: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        x = nn.relu(self.conv_norm("conv1", "bn1", images, 64, size=7, stride=2, pool=(3, 1)))
        places = [(stage, block) for stage, depth in enumerate(self.depths) for block in range(depth)]
        for stage, block in self.kept(places):
            stride = 2 if stage > 0 and block == 0 else 1
            x = self._block(f"layer{stage + 1}.{block}", x, 64 * 2**stage, stride)
        return x

    @nn.nowrap
    def _block(self, name: str, x: jax.Array, width: int, stride: int) -> jax.Array:
        if self.bottleneck:  # the stride is in the 3×3 layer, as in torchvision and timm
            y = nn.relu(self.conv_norm(f"{name}.conv1", f"{name}.bn1", x, width, size=1))
            y = nn.relu(self.conv_norm(f"{name}.conv2", f"{name}.bn2", y, width, stride=stride))
            y = self.conv_norm(f"{name}.conv3", f"{name}.bn3", y, 4 * width, size=1)
        else:
            y = nn.relu(self.conv_norm(f"{name}.conv1", f"{name}.bn1", x, width, stride=stride))
            y = self.conv_norm(f"{name}.conv2", f"{name}.bn2", y, width)
        if x.shape[-1] != y.shape[-1]:
            x = self.conv_norm(f"{name}.downsample.0", f"{name}.downsample.1", x, y.shape[-1], 1, stride)
        return nn.relu(x + y)


resnet18 = functools.partial(ResNet, depths=(2, 2, 2, 2))
resnet18_short = functools.partial(ResNet, depths=(2, 2, 1))
"""The first five of ResNet-18's eight blocks, with a seventh of its weights."""
resnet34 = functools.partial(ResNet, depths=(3, 4, 6, 3))
resnet50 = functools.partial(ResNet, depths=(3, 4, 6, 3), bottleneck=True)
