"""Our two networks for volumes, made of PyTorch's `Conv3d`, with the same names for their layers."""

from collections import OrderedDict

from torch import Tensor, nn

_SMALL = [(16, 2, True), (32, 1, False), (64, 1, True), (128, 1, False)]


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = _unit(before, after, 3, stride)
        self.conv2, self.bn2 = _unit(after, after, 3, 1)
        self.downsample = nn.Sequential(*_unit(before, after, 1, 2) if stride == 2 else ())

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class Mean(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3, 4))


def make_network(backbone: str, shape: tuple[int, ...], outputs: int) -> nn.Sequential:
    """`shape` is a volume's depth, height, width and channels."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    *sides, width = shape
    if backbone == "resnet18":
        layers["conv1"], layers["bn1"] = _unit(width, 64, 7, 2)
        layers["pool"], layers["relu"], width = nn.MaxPool3d(3, 2, 1), nn.ReLU(True), 64
        for stage, after in enumerate((64, 128, 256, 512), start=1):
            layers[f"layer{stage}"], width = nn.Sequential(Block(width, after), Block(after, after)), after
    else:
        plan = []
        while max(sides) > 48:
            strides = tuple(1 + (side > 48) for side in sides)
            sides = [-(-side // stride) for side, stride in zip(sides, strides, strict=True)]
            plan.append((f"reduce{len(plan)}", f"reduce_bn{len(plan)}", 8, strides, False))
        for i, (after, stride, pools) in enumerate(_SMALL, start=1):
            plan.append((f"conv{i}", f"bn{i}", after, stride, pools))
        for conv, norm, after, stride, pools in plan:
            layers[conv], layers[norm] = _unit(width, after, 3, stride)
            layers[f"{conv}_pool"] = nn.MaxPool3d(2) if pools else nn.Identity()
            layers[f"{conv}_relu"], width = nn.ReLU(True), after
    layers["mean"], layers["output"] = Mean(), nn.Linear(width, outputs)
    return nn.Sequential(layers)


def _unit(before: int, after: int, size: int, stride: int | tuple[int, ...]) -> tuple[nn.Module, nn.Module]:
    return nn.Conv3d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm3d(after)
