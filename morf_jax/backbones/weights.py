"""Pretrained weights: the record of each set, and the reading of its safetensors file."""

import functools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
from flax.traverse_util import flatten_dict, unflatten_dict

from morf_jax.backbones import convnext, vit
from morf_jax.backbones.network import Network, Sizes, layers
from morf_jax.options import BACKBONES, CUT_FROM
from ordinal_jax.errors import InputError
from ordinal_jax.progress import progress_bar

FILE = "model.safetensors"
SIZED: dict[str, Any] = {"convnext": convnext, "vit": vit}
"""The backbones whose sizes follow from their weights. Each module has `RENAMED` and `adopt`."""
_FAMILIES = "resnet|vgg|convnext|vit|deit|dinov2"
_SCALE = {"mean": "mean", "deviation": "std"}
_PARTS = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def as_in_pytorch(path: tuple[str, ...]) -> str:
    """
    >>> as_in_pytorch(("layer1.0.bn1", "var"))
    'layer1.0.bn1.running_var'
    """
    return ".".join([*path[:-1], _PARTS.get(path[-1], path[-1])])


class Weights(NamedTuple):
    """How a set of weights was trained and saved. The defaults are those of ImageNet and PyTorch.

    Attributes:
        mean, deviation: of red, green and blue, where black is 0 and white is 1.
        size: the side of its training images.
        name_in_file: from the path of one of the backbone's arrays.
        sizes, config: for the `SIZED` backbones, what the arrays and the files beside them say.
    """

    backbone: str
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    deviation: tuple[float, ...] = (0.229, 0.224, 0.225)
    size: int = 224
    name_in_file: Callable[[tuple[str, ...]], str] = as_in_pytorch
    sizes: Sizes | None = None
    config: Mapping[str, Any] = MappingProxyType({})

    @property
    def is_guessed(self) -> bool:
        """Whether no configuration gave the scale of the pixels."""
        return bool(self.sizes) and "mean" not in self.config


WEIGHTS = {
    "timm/resnet18.a1_in1k": Weights("resnet18"),
    "timm/resnet34.a1_in1k": Weights("resnet34"),
    "timm/resnet50.a1_in1k": Weights("resnet50"),
    "timm/vgg16_bn.tv_in1k": Weights("vgg16"),
    "timm/convnext_tiny.in12k_ft_in1k": Weights("convnext"),
    "facebook/dinov2-small": Weights("vit"),
}
"""By their names on Hugging Face. Any other ResNet or VGG is read as the first ones of its backbone are."""


def usual_weights(backbone: str) -> str | None:
    """The name of the first weights that suit a backbone."""
    whole = CUT_FROM.get(backbone, backbone)
    return next((name for name, weights in WEIGHTS.items() if weights.backbone == whole), None)


def describe(name: str, backbone: str = "auto") -> Weights:
    """The record of the weights of this name or file, for a backbone, or else for their own."""
    if name in WEIGHTS and WEIGHTS[name].backbone not in SIZED:
        return WEIGHTS[name] if backbone == "auto" else WEIGHTS[name]._replace(backbone=backbone)
    if backbone not in ("auto", *SIZED):
        return _usual_record(backbone)
    folder = Path(name).expanduser().parent
    files = [folder / Path(name).name, *folder.glob("*config.json")] if _is_local(name) else []
    return _described(name, backbone, tuple(file.stat().st_mtime_ns for file in files))


@functools.lru_cache(maxsize=4)
def _described(name: str, backbone: str, changed: object) -> Weights:
    """It asks the hub and traces a network, so it is kept until a file has `changed`."""
    config = _configuration(name)
    path = find_weights(name)
    blanks = {name: np.broadcast_to(np.int8(0), shape) for name, shape in _shapes(path).items()}
    for family in SIZED if config.get("hidden_act", "gelu") == "gelu" else ():
        with suppress(KeyError):
            sizes = tuple(SIZED[family].adopt(tensors := _renamed(blanks, family), config).items())
            _check_names(name, config, Network(family, 1, sizes=sizes), tensors)
            if backbone not in ("auto", family):
                raise InputError(f"`pretrained`: {name} is a {family}. Drop `backbone={backbone}`.")
            scale: Any = {ours: tuple(config[theirs]) for ours, theirs in _SCALE.items() if theirs in config}
            return Weights(family, sizes=sizes, config=config)._replace(**scale)
    if backbone == "auto" and (found := find_backbone(path)):
        return _usual_record(found)
    raise _lacking(name, config)


def _check_names(name: str, config: dict[str, Any], network: Network, tensors: Collection[str]) -> None:
    """A relative of a network has further arrays, or lacks some."""
    image = jax.ShapeDtypeStruct((1, 224, 224, 3), "float32")
    like = jax.eval_shape(functools.partial(network.init, method="feature_maps"), jax.random.key(0), image)
    ours = set(map(as_in_pytorch, flatten_dict(like["params"])))
    if odd := ours ^ set(tensors):
        raise _lacking(name, config, f": it {'lacks' if min(odd) in ours else 'has'} {min(odd)}")


def _configuration(name: str) -> dict[str, Any]:
    """What timm or transformers saved beside the weights, with "mean" and "std" if it gives them."""
    config = _json_beside(name, "config.json")
    if not _is_local(name) and not re.search(_FAMILIES, _architecture(config) or "vit"):
        raise _lacking(name, config)  # before a long download
    if "model_type" not in config or "pretrained_cfg" in config:
        return config | config.get("pretrained_cfg", {})
    processor = _json_beside(name, "preprocessor_config.json")
    if not processor.get("do_normalize", True):
        return config | {"mean": [0.0] * 3, "std": [1.0] * 3}
    return config | {
        part: processor[f"image_{part}"] for part in ("mean", "std") if f"image_{part}" in processor
    }


def _json_beside(name: str, file: str) -> dict[str, Any]:
    try:
        path = Path(name).expanduser().parent / file if _is_local(name) else _download(name, file)
        return dict(json.loads(path.read_bytes()))
    except (InputError, FileNotFoundError):
        return {}
    except (ValueError, TypeError) as error:
        raise InputError(f"`pretrained`: the {file} of {name} is damaged ({error}).") from error


def _architecture(config: dict[str, Any]) -> str | None:
    return config.get("architecture") or config.get("model_type")


def _lacking(name: object, config: dict[str, Any], reason: str = "") -> InputError:
    what = f"a {_architecture(config)}" if _architecture(config) else "a network"
    return InputError(
        f"`pretrained`: {name} holds {what} that we cannot read{reason}. Give a ResNet or VGG-16 as timm or "
        "torchvision saves it, or a ConvNeXt, ViT or DINOv2 of timm or transformers with its config.json."
    )


def _renamed(tensors: dict[str, np.ndarray], family: str) -> dict[str, np.ndarray]:
    names = list(tensors)
    for old, new in SIZED[family].RENAMED.items():
        names = [re.sub(old, new, name) for name in names]
    return {name: tensor for name, tensor in zip(names, tensors.values(), strict=True) if name}


def _usual_record(backbone: str) -> Weights:
    name = usual_weights(backbone)
    return WEIGHTS[name]._replace(backbone=backbone) if name else Weights(backbone, size=32)


def find_weights(name: str) -> Path:
    """A local file, or else the `model.safetensors` of a Hugging Face repository, downloaded once."""
    return Path(name).expanduser() if _is_local(name) else _download(name, FILE)


def _is_local(name: str) -> bool:
    path = Path(name).expanduser()
    if not path.is_file() and (path.suffix == ".safetensors" or path.is_absolute() or path.exists()):
        raise InputError(
            f"`pretrained`: {name} is not a file. Give a safetensors file or a Hugging Face name."
        )
    return path.is_file()


def _download(name: str, file: str) -> Path:
    import huggingface_hub  # slow to import

    bar: Any = progress_bar
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, tqdm_class=bar))
    except Exception as error:  # a lost connection raises an error of whichever HTTP library the hub uses
        raise InputError(
            f"`pretrained`: cannot fetch {file} of {name} from Hugging Face ({error}). "
            "Check the name and the connection and try again, or give a local safetensors file."
        ) from error


def find_backbone(path: Path) -> str | None:
    """The backbone whose convolutions have the names and shapes of those in a safetensors file."""
    kernels = {name: shape for name, shape in _shapes(path).items() if len(shape) > 3}
    for backbone in (name for name in BACKBONES if kernels and name not in SIZED):
        ours = stored_kernels(_usual_record(backbone), axes=max(map(len, kernels.values())) - 2)
        first, theirs = next(iter(ours)), {name: kernels[name] for name in _beside(ours, kernels)}
        if first in theirs:  # it may take any number of channels
            ours[first] = (ours[first][0], theirs[first][1], *ours[first][2:])
        if ours == theirs:
            return backbone
    return None


def stored_kernels(weights: Weights, axes: int = 2) -> dict[str, tuple[int, ...]]:
    """The names and shapes of a backbone's convolutions in a file."""
    return {
        weights.name_in_file((*layer.path, "kernel")): (*layer.kernel[:-3:-1], *layer.kernel[:-2])
        for layer in layers(weights.backbone, (*[weights.size] * axes, 3))
        if layer.convolves
    }


def spread(path: Path) -> float:
    """The standard deviation of a typical kernel in a safetensors file."""
    kernels = [tensor.astype(np.float32) for tensor in _tensors(path).values() if tensor.ndim > 3]
    return float(np.median([kernel.std() for kernel in kernels] or [0]))


def read_weights(path: Path, like: dict[str, Any], weights: Weights) -> dict[str, dict[str, Any]]:
    """The "params" and "batch_stats" of every layer of a `Network` but its dense one, shaped as in `like`."""
    tensors, backbone, names = _tensors(path), weights.backbone, []
    if weights.sizes:
        tensors = _renamed({name: np.asarray(array, "f") for name, array in tensors.items()}, backbone)
        SIZED[backbone].adopt(tensors, weights.config)
    found: dict[str, dict[tuple[str, ...], np.ndarray]] = {"params": {}, "batch_stats": {}}
    for collection, arrays in found.items():
        shaped = flatten_dict(like.get(collection, {}))
        places = (place for place in shaped if place[0] != "output")
        for place in sorted(places, key=lambda place: place[-1] != "kernel"):  # they tell most of a misfit
            names.append(name := weights.name_in_file(place))
            tensor = np.asarray(tensors.get(name, ()), float)
            if place[-1] == "kernel":
                tensor = _as_kernel(tensor, shaped[place].shape).astype(shaped[place].dtype)
            elif place[-1] == "positions":
                tensor = vit.resampled(tensor, shaped[place].shape, weights.config)
            arrays[place] = tensor
            if arrays[place].shape != shaped[place].shape:
                raise InputError(
                    f"`pretrained`: {path} has no {name} that fits `backbone={backbone}`. Change either."
                )
    _fold_biases(found["batch_stats"], tensors)
    whole = weights._replace(backbone=CUT_FROM.get(backbone, backbone))
    names += tensors if weights.sizes else stored_kernels(whole)  # with the blocks that were cut off
    if extra := [name for name in _beside(names, tensors) - set(names) if tensors[name].ndim > 1]:
        raise InputError(
            f"`pretrained`: {path} has {min(extra)}, which `backbone={backbone}` lacks. Change either."
        )
    return {collection: unflatten_dict(arrays) for collection, arrays in found.items()}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "flax") as file:  # this loader also reads bfloat16
            yield file
    except safetensors.SafetensorError as error:
        raise InputError(f"`pretrained`: {path} is not a safetensors file ({error}).") from error


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    with _opened(path) as file:
        return {name: tuple(file.get_slice(name).get_shape()) for name in list(file.keys())}


def _tensors(path: Path) -> dict[str, np.ndarray]:
    with _opened(path) as file:
        return {name: np.asarray(file.get_tensor(name)) for name in list(file.keys())}


def _beside(ours: Collection[str], theirs: Collection[str]) -> set[str]:
    """The names in a file that begin as one of ours does, numbers aside. The rest is its classifier."""

    def root(name: str) -> str:
        return name.partition(".")[0].rstrip("0123456789")

    roots = set(map(root, ours))
    return {name for name in theirs if root(name) in roots}


def _as_kernel(tensor: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From PyTorch's `(features, channels, *taps)`, for the channels and the axes of `shape`."""
    if tensor.ndim < 2:
        return tensor
    kernel, channels = np.moveaxis(tensor, (1, 0), (-2, -1)), shape[-2]
    if kernel.shape[-2] == 3 != channels:  # a grey image, or a stack of equal planes, acts as it did in RGB
        kernel = np.repeat(kernel.sum(-2, keepdims=True) / channels, channels, axis=-2)
    if (kernel.ndim, len(shape)) == (4, 5):  # so does a volume of equal slices (Carreira and Zisserman, 2017)
        kernel = np.repeat(kernel[None] / shape[0], shape[0], axis=0)
    return kernel


def _fold_biases(statistics: dict[tuple[str, ...], np.ndarray], tensors: dict[str, Any]) -> None:
    """In a numbered list, as VGG's, a convolution may have a bias, which the next norm subtracts again."""
    for place in statistics:
        stem, _, index = place[-2].rpartition(".")
        if place[-1] == "mean" and index.isdigit():
            statistics[place] = statistics[place] - np.asarray(
                tensors.get(f"{stem}.{int(index) - 1}.bias", 0), float
            )
