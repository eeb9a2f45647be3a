"""`preset=auto`: the recipe that suits the data, the machine and the time. docs/auto.md has the rules."""

import math
from typing import Any, NamedTuple

import huggingface_hub
import jax
import numpy as np

from morf_jax.backbones import pretrained
from morf_jax.datasets.survey import Survey, survey_images
from morf_jax.methods import machine
from morf_jax.options import ImageOptions
from ordinal_jax.choices import Choices, Request
from ordinal_jax.errors import InputError
from ordinal_jax.options import FOLDS, SplitOptions

WEIGHTS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet34": "timm/resnet34.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "vgg16": "timm/vgg16_bn.tv_in1k",
}
_SIDES = (64, 80, 96, 112, 128, 160, 192, 224)
_LARGER_ON_CPU = (("resnet18", 288),)
_LARGER_ON_ACCELERATOR = (("resnet50", 224), ("resnet50", 320), ("resnet50", 448))
_PASSES, _STEPS, _PASSES_FOR_LARGER = 6, 400, 25
_MANY_ROWS = 1000
_OTHER_SECONDS, _OTHER_SECONDS_A_FIT = 50, 25
"""About what a run spends on compiling, predicting and the report."""
_EPOCH_SECONDS, _EPOCHS = 25, (3, 30)
_RARE = 0.05


class _Network(NamedTuple):
    """`larger` than what the weights were trained for, or than ResNet-18; it has to earn its cost."""

    backbone: str
    size: tuple[int, int]
    larger: bool = False


def survey(request: Request) -> dict[str, Any]:
    return survey_images(request.dataset, request.dataset_options, request.data)._asdict()


def choose(request: Request, surveyed: dict[str, Any], measured: dict[str, float] | None) -> Choices:
    options, named, data = request.method_options, request.named, Survey(**surveyed)
    assert isinstance(options, ImageOptions)
    if options.minutes is None:
        raise InputError("`preset=auto` needs `minutes`, such as `minutes=30`.")
    networks = _networks(request, options, data)
    _weights(networks[0].backbone, options, named)  # before anything that takes time
    measured = measured or {name: machine.training_speed(name) for name in ("float32", "bfloat16")}
    precision = "bfloat16" if measured["bfloat16"] > 1.1 * measured["float32"] else "float32"
    precision = options.precision if "precision" in named else precision

    rows, fits = _training_rows(data, request.split), FOLDS if request.split.fold == "cv" else 1
    seconds = max(
        (60 * options.minutes - _OTHER_SECONDS) / fits - _OTHER_SECONDS_A_FIT, 15 * options.minutes / fits
    )
    batch = options.batch_size if "batch_size" in named else _batch_size(rows)

    def passes(network: _Network) -> float:
        return seconds * measured[precision] / machine.multiply_adds(network.backbone, *network.size) / rows

    def needed(network: _Network) -> float:
        if "epochs" in named:
            return options.epochs * options.repeats
        return max(_PASSES_FOR_LARGER if network.larger else _PASSES, _STEPS * batch / rows)

    network = next((network for network in networks[::-1] if passes(network) >= needed(network)), networks[0])
    if network.larger and jax.default_backend() == "cpu" and "batch_size" not in named:
        batch = _batch_size(min(rows, _MANY_ROWS - 1))  # to spare memory
    weights = _weights(network.backbone, options, named)
    values: dict[str, Any] = {
        "backbone": network.backbone,
        "pretrained": weights,
        **({"image_size": list(network.size)} if hasattr(request.dataset_options, "image_size") else {}),
        "precision": precision,
        "batch_size": batch,
        "learning_rate": 2e-3 if not weights else 1.5e-3 if batch >= 32 else 1e-3,
        "augment": ["mirror", *(["flip"] if data.colour else []), "warp", "contrast"],
        "epochs": int(np.clip(round(min(seconds / _EPOCH_SECONDS, passes(network))), *_EPOCHS)),
        "paced": "epochs" not in named,
    }
    values = {name: value for name, value in values.items() if name not in named or name == "backbone"}
    shown = {
        name: value
        for name, value in values.items()
        if name not in {*named, *request.dataset.presets.get("auto", {})}
    }
    notes = (
        _about(data),
        f"For `minutes={options.minutes:g}`, `preset=auto` chose {_spelled(shown)}.",
        _reason(network, networks, passes(network), rows, fits, measured),
    )
    return Choices(values=values, notes=notes, measured=measured)


def _networks(request: Request, options: ImageOptions, data: Survey) -> list[_Network]:
    """Those that the data and the user's own flags allow, the cheapest first."""
    larger = _LARGER_ON_CPU if jax.default_backend() == "cpu" else _LARGER_ON_ACCELERATOR
    fixed = getattr(request.dataset_options, "image_size", (data.height, data.width))
    backbone = options.backbone if "backbone" in request.named else None
    if options.pretrained and backbone in (None, "auto"):
        backbone = pretrained.find_backbone(pretrained.find_weights(options.pretrained))
    elif backbone is None and "pretrained" in request.named:
        backbone = "small"
    square = "rotate" in options.augment
    found: dict[tuple, _Network] = {}
    for name, side in [*(("resnet18", side) for side in _SIDES), *larger]:
        size = (fixed[0], fixed[-1]) if fixed else _size(side, data, square)
        found.setdefault((backbone or name, size), _Network(backbone or name, size, (name, side) in larger))
    return list(found.values())


def _size(side: int, data: Survey, square: bool) -> tuple[int, int]:
    """About `side²` pixels, in the images' proportions. Only tiny images are enlarged."""
    area = min(side**2, max(data.height * data.width, _SIDES[0] ** 2))
    ratio = 1 if square else float(np.clip(data.height / data.width, 1 / 4, 4))
    return 16 * round(math.sqrt(area * ratio) / 16), 16 * round(math.sqrt(area / ratio) / 16)


def _training_rows(data: Survey, split: SplitOptions) -> int:
    """Roughly, since the data has not been split yet."""
    rows: float = sum(data.counts.values())
    if data.own_training_rows is not None:
        rows = data.own_training_rows
    elif split.fold == "cv":
        rows *= 1 - 1 / FOLDS
    else:
        rows *= (1 if split.fold == "all" else 1 - 1 / FOLDS) * (0.9 if split.holdout else 1)
    return max(1, round(min(rows, split.train_rows or rows)))


def _batch_size(rows: int) -> int:
    devices = jax.device_count()
    wanted = 32 if rows >= _MANY_ROWS else int(np.clip(rows // 3, 2, 16))
    if jax.default_backend() != "cpu" and rows >= _MANY_ROWS * devices:
        wanted = max(wanted, 16 * devices)
    return wanted + -wanted % devices


def _weights(backbone: str, options: ImageOptions, named: frozenset[str]) -> str | None:
    """It asks the hub once, where a download would retry for a long time."""
    if "pretrained" in named or backbone not in WEIGHTS:
        return options.pretrained
    name, file = WEIGHTS[backbone], "model.safetensors"
    if not isinstance(huggingface_hub.try_to_load_from_cache(name, file), str):
        try:
            huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, file))
        except Exception as error:  # the hub's client raises those of its HTTP library too
            raise InputError(
                f"`preset=auto` starts from the weights {name}, and cannot fetch them ({error}). Download "
                f"https://huggingface.co/{name}/resolve/main/{file} on another machine, and give its path, "
                f"as in `pretrained={file}`."
            ) from error
    return name


def _about(data: Survey) -> str:
    total, rarest = sum(data.counts.values()), min(data.counts, key=data.counts.__getitem__)
    about = (
        f"The data has {total:,} {'colour' if data.colour else 'grey'} images of about "
        f"{data.height}×{data.width} pixels, in {len(data.counts)} grades."
    )
    if (share := data.counts[rarest] / max(total, 1)) >= _RARE:
        return about
    return (
        f"{about} Only {share:.1%} have the grade {rarest}; `class_weights=balanced` would find more of "
        "those, at a cost in accuracy."
    )


def _reason(
    network: _Network,
    networks: list[_Network],
    passes: float,
    rows: int,
    fits: int,
    measured: dict[str, float],
) -> str:
    limit = (
        "The images, the flags and this kind of machine call for no larger network or size."
        if network == networks[-1]
        else "A larger network or size would get too few."
    )
    return (
        f"The time should allow about {passes:,.0f} passes over {rows:,} training rows"
        f"{' in each fold' if fits > 1 else ''}. {limit} Here bfloat16 runs at "
        f"{measured['bfloat16'] / measured['float32']:.1f} times the speed of float32."
    )


def _spelled(values: dict[str, Any]) -> str:
    """
    >>> _spelled({"epochs": 3, "augment": ["mirror", "warp"], "pretrained": None})
    '`epochs=3` `augment=mirror,warp`'
    """
    texts = {
        name: ",".join(map(str, value)) if isinstance(value, list) else value
        for name, value in values.items()
    }
    return " ".join(f"`{name}={text}`" for name, text in texts.items() if text is not None)
