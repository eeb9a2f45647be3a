"""The networks and input sizes that `preset=auto` chooses among, and the time that each takes here."""

import math
import time
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from morf_jax.backbones.network import Sizes, layers
from morf_jax.backbones.weights import describe
from morf_jax.inputs.options import MIN_SIDE
from morf_jax.inputs.survey import Survey
from morf_jax.kernels.convolution import convolve
from morf_jax.kernels.window import Window
from morf_jax.options import CUT_FROM, ImageOptions
from ordinal_jax.choices import Request

_SIDES = (64, 80, 96, 112, 128, 160, 192, 224)
_LARGER_ON_CPU = (("resnet18", 224), ("resnet18", 288))
_LARGER_ON_ACCELERATOR = (("resnet18", 224), ("resnet50", 224), ("resnet50", 320), ("resnet50", 448))
_VOLUMES = (*(("small", side) for side in (32, 40, 48, 64)), *(("resnet18", side) for side in (64, 80, 96)))
_VOLUMES_ON_ACCELERATOR = (("resnet18", 128),)
_SIDE, _BATCH, _FEATURES = 16, 32, 128
_SECONDS = 0.4
# A whole step of ResNet-18 against this one layer, measured on a CPU. It only has to pick a size.
_EFFICIENCY = 0.5
_NARROW = 3.0


class Candidate(NamedTuple):
    """A `larger` one has to earn its cost: all but the short ResNet-18 on images, and all on volumes."""

    backbone: str
    size: tuple[int, ...]
    larger: bool = False


def candidates(request: Request, options: ImageOptions, data: Survey) -> list[Candidate]:
    """Those that the data and the user's own flags allow, the cheapest first."""
    backbone, may_cut = options.backbone if "backbone" in request.named else None, False
    if options.pretrained and backbone in (None, "auto"):
        backbone, may_cut = (
            describe(options.pretrained).backbone,
            not (options.blocks or options.frozen_blocks),
        )
    elif backbone is None and "pretrained" in request.named:
        backbone = "small"
    elif backbone is None and (options.blocks or options.frozen_blocks):
        backbone = "resnet18"  # whose blocks they count
    square, on_cpu = "rotate" in options.augment, jax.default_backend() == "cpu"
    ladder = _for_volumes(request, data, on_cpu) if data.depth else _for_images(request, data, square, on_cpu)
    found: dict[tuple, Candidate] = {}
    for step in ladder:
        if backbone and not (may_cut and CUT_FROM.get(step.backbone) == backbone):
            step = step._replace(backbone=backbone)
        found.setdefault(step[:2], step)
    return list(found.values())


def size_option(request: Request) -> str | None:
    """The option that sets the input's size, unless the dataset, `spacing` or `tiles` settles that."""
    options = request.dataset_options
    name = next((name for name in ("image_size", "volume_size") if hasattr(options, name)), None)
    return None if getattr(options, "spacing", ()) or getattr(options, "tiles", None) else name


def _for_images(request: Request, data: Survey, square: bool, on_cpu: bool) -> list[Candidate]:
    larger = _LARGER_ON_CPU if on_cpu else _LARGER_ON_ACCELERATOR
    fixed = getattr(request.dataset_options, "image_size", (data.height, data.width))
    fixed = (tiles,) if (tiles := getattr(request.dataset_options, "tiles", None)) else fixed
    return [
        Candidate(
            name, (fixed[0], fixed[-1]) if fixed else _image_size(side, data, square), (name, side) in larger
        )
        for name, side in [*(("resnet18_short", side) for side in _SIDES), *larger]
    ]


def _image_size(side: int, data: Survey, square: bool) -> tuple[int, int]:
    """About `side²` pixels, in the images' proportions. Only tiny images are enlarged."""
    area = min(side**2, max(data.height * data.width, _SIDES[0] ** 2))
    ratio = 1 if square else float(np.clip(data.height / data.width, 1 / 4, 4))
    return 16 * round(math.sqrt(area * ratio) / 16), 16 * round(math.sqrt(area / ratio) / 16)


def _for_volumes(request: Request, data: Survey, on_cpu: bool) -> list[Candidate]:
    assert data.depth
    own = (data.depth, data.height, data.width)
    given = getattr(request.dataset_options, "volume_size", ())
    fixed = tuple(np.resize(given, 3).tolist()) if given else () if size_option(request) else own
    ladder = _VOLUMES if on_cpu else _VOLUMES + _VOLUMES_ON_ACCELERATOR
    return [Candidate(name, fixed or _volume_size(side, own), larger=True) for name, side in ladder]


def _volume_size(side: int, own: tuple[int, ...]) -> tuple[int, ...]:
    """At most `side³` voxels. The longest axes give way first, so that a few thick slices all stay.

    >>> _volume_size(64, (300, 512, 512)), _volume_size(64, (20, 512, 512)), _volume_size(64, (30, 50, 50))
    ((64, 64, 64), (20, 112, 112), (30, 50, 50))
    """
    sizes = (
        tuple(max(MIN_SIDE, min(length, longest)) for length in own)
        for longest in range(4 * -(-max(own) // 4), 0, -4)
    )
    return next(size for size in sizes if math.prod(size) <= side**3)


def multiply_adds(
    backbone: str, *size: int, channels: int = 3, sizes: Sizes | None = None, blocks: int | None = None
) -> int:
    """Of the backbone's layers, for one image or volume.

    >>> round(multiply_adds("resnet18", 224, 224) / 1e9, 2)  # as in He et al.'s Table 1
    1.81
    """
    return sum(layer.multiply_adds for layer in layers(backbone, (*size, channels), sizes, blocks))


def cost(
    backbone: str, size: tuple[int, ...], sizes: Sizes | None = None, blocks: int | None = None
) -> float:
    """The `multiply_adds` of ResNet-18 on images that take as long as this network on one input."""
    if len(size) == 2:
        return multiply_adds(backbone, *size, sizes=sizes, blocks=blocks)
    return multiply_adds(backbone, *size, channels=1, blocks=blocks) * (_NARROW if backbone == "small" else 1)


def training_speed(precision: str) -> float:
    """The `multiply_adds` that all devices train on in a second, from a few steps of one typical layer."""
    window = Window(_SIDE, 3, 1)

    def loss(maps: jax.Array, kernel: jax.Array) -> jax.Array:
        return jnp.square(convolve(maps, kernel, (window, window), precision)).mean()

    step = jax.jit(jax.grad(loss, (0, 1)))
    shapes = (_BATCH, _SIDE, _SIDE, _FEATURES), (3, 3, _FEATURES, _FEATURES)
    arrays = jax.device_put([np.ones(shape, np.float32) for shape in shapes])
    jax.block_until_ready(step(*arrays))
    seconds: list[float] = []
    while sum(seconds) < _SECONDS or len(seconds) < 3:
        start = time.perf_counter()
        jax.block_until_ready(step(*arrays))
        seconds.append(time.perf_counter() - start)
    workers = jax.process_count() if jax.default_backend() == "cpu" else jax.device_count()
    undisturbed = float(np.quantile(seconds, 0.25))
    return workers * _EFFICIENCY * math.prod(shapes[0]) * 9 * _FEATURES / undisturbed
