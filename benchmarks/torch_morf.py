"""MORF's meta step in PyTorch: the peer of `meta_step.py`, and an independent check of ours.

Like ours, it takes two forward passes and reuses the first one's graph for the real update.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = [nn.Conv2d(before, after, 1, 2, bias=False), nn.BatchNorm2d(after)] if stride == 2 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, blocks: list[int], channels: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(max(64, width // 2), width), *(Block(width, width) for _ in range(count - 1)))
            for width, count in zip((64, 128, 256, 512), blocks, strict=True)
        )
        self.output = nn.Linear(512, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(x)), 3, 2, 1).relu()
        return self.output(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


class Vgg16(nn.Module):
    def __init__(self, channels: int, outputs: int, bias: bool = False) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for width, count in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
            for _ in range(count):
                self.features.extend(
                    [nn.Conv2d(channels, width, 3, 1, 1, bias=bias), nn.BatchNorm2d(width), nn.ReLU(True)]
                )
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.output = nn.Linear(512, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.features(x).mean((2, 3)))


def make_network(backbone: str, channels: int, outputs: int) -> nn.Module:
    if backbone == "vgg16":
        return Vgg16(channels, outputs)
    return ResNet({"resnet18": [2, 2, 2, 2], "resnet34": [3, 4, 6, 3]}[backbone], channels, outputs)


class MetaStep:
    """One call is one training step. It returns the loss, the meta loss and the TWW-Net's gradient."""

    def __init__(
        self, network: nn.Module, nodes: Tensor, leaves: Tensor, tww: list[Tensor], rate: float
    ) -> None:
        self.network, self.nodes, self.rate = network, nodes, rate
        self.below = leaves.cumsum(-1)[..., :-1]
        self.above = leaves.flip(-1).cumsum(-1).flip(-1)[..., 1:]
        self.cuts = torch.arange(self.above.shape[-1], device=leaves.device)
        self.tww = [part.clone().requires_grad_() for part in tww]
        self.optimizer = torch.optim.Adam(network.parameters(), rate, weight_decay=1e-4, fused=True)
        self.tww_optimizer = torch.optim.Adam(self.tww, 1e-3, eps=1e-16, fused=True)

    def losses(self, splits: Tensor, labels: Tensor) -> Tensor:
        reach = torch.ones_like(splits[..., :1])
        while (width := reach.shape[-1]) <= splits.shape[-1]:
            level = splits[..., width - 1 : 2 * width - 1]
            reach = torch.stack([reach * level.sigmoid(), reach * (-level).sigmoid()], -1).flatten(-2)
        code = labels[:, None, None] > self.cuts
        above, below = (torch.einsum("btl,tlk->btk", reach, side) for side in (self.above, self.below))
        return -torch.where(code, above, below).log().sum(-1)

    def weights(self, losses: Tensor) -> Tensor:
        hidden_kernel, hidden_bias, output_kernel, output_bias = self.tww
        hidden = (losses.detach()[..., None] * hidden_kernel + hidden_bias).relu()
        return ((hidden * output_kernel).sum(-1) + output_bias).sigmoid()

    def __call__(self, images: Tensor, labels: Tensor, ranks: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        names, params = zip(*self.network.named_parameters(), strict=True)
        losses = self.losses(self.network(images)[:, self.nodes], labels)
        inner = torch.autograd.grad((self.weights(losses) * losses).mean(), params, create_graph=True)
        ahead = dict(zip(names, torch._foreach_add(params, inner, alpha=-self.rate), strict=True))
        buffers = {name: buffer.clone() for name, buffer in self.network.named_buffers()}
        features = torch.func.functional_call(self.network, (ahead, buffers), images)
        meta_loss = self.losses(features.sort(descending=True).values[:, ranks], labels).mean()

        self.tww_optimizer.zero_grad()
        meta_loss.backward(inputs=self.tww, retain_graph=True)
        self.tww_optimizer.step()
        self.optimizer.zero_grad()
        (self.weights(losses).detach() * losses).mean().backward()
        self.optimizer.step()
        return losses.detach().mean(), meta_loss.detach(), [part.grad for part in self.tww]
