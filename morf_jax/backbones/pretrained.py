"""Starts a backbone from PyTorch weights in a safetensors file. Those for images also serve volumes."""

from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
import safetensors.flax

from morf_jax.backbones.network import convolutions, first_layers
from morf_jax.options import BACKBONES, CUT_FROM
from ordinal_jax.errors import InputError
from ordinal_jax.progress import progress_bar


def find_weights(name: str) -> Path:
    """A local file, or else the `model.safetensors` of a Hugging Face repository, downloaded once."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix == ".safetensors" or path.is_absolute() or path.exists():
        raise InputError(
            f"`pretrained`: {name} is not a file. Give a safetensors file or a Hugging Face name."
        )
    bar: Any = progress_bar
    try:
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors", tqdm_class=bar))
    except Exception as error:  # a lost connection raises an error of whichever HTTP library the hub uses
        raise InputError(
            f"`pretrained`: cannot fetch model.safetensors of {name} from Hugging Face ({error}). "
            "Check the name and the connection and try again, or give a local safetensors file."
        ) from error


def find_backbone(path: Path) -> str:
    """The backbone whose convolutions have the names and shapes of those in a safetensors file."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            shapes = {name: tuple(file.get_slice(name).get_shape()) for name in list(file.keys())}
    except safetensors.SafetensorError as error:
        raise InputError(f"`pretrained`: {path} is not a safetensors file ({error}).") from error
    kernels = {name: shape for name, shape in shapes.items() if len(shape) >= 4}
    first_layers = [shape for name, shape in kernels.items() if name in ("conv1.weight", "features.0.weight")]
    for backbone in BACKBONES:
        if any(kernels == _kernel_shapes(backbone, shape) for shape in first_layers):
            return backbone
    raise InputError(
        f"`pretrained`: the convolutions in {path} are not those of {', '.join(BACKBONES)}. "
        "Give weights of one of these, named as in timm or torchvision."
    )


def _kernel_shapes(backbone: str, first_layer: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """A backbone's kernels as PyTorch stores them, for the channels and the axes of this first one."""
    layers = convolutions(backbone, (*[1] * len(first_layer[2:]), first_layer[1]))
    return {
        f"{name}.weight": (features, channels, *(window.size for window in windows))
        for name, (windows, channels, features) in layers.items()
    }


def _tensors(path: Path) -> dict[str, Any]:
    try:
        return safetensors.flax.load_file(path)  # this loader also reads bfloat16
    except safetensors.SafetensorError as error:
        raise InputError(f"`pretrained`: {path} is not a safetensors file ({error}).") from error


def spread(path: Path) -> float:
    """The standard deviation of a typical kernel in a safetensors file."""
    kernels = [np.asarray(tensor, np.float32) for tensor in _tensors(path).values() if tensor.ndim >= 4]
    return float(np.median([kernel.std() for kernel in kernels] or [0]))


def read_weights(path: Path, like: dict[str, Any], backbone: str) -> dict[str, dict[str, Any]]:
    """The "params" and "batch_stats" of every layer of a `Network` but its dense one, shaped as in `like`."""
    tensors = _tensors(path)

    def take(name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        if name not in tensors or shape not in (None, tensors[name].shape):
            raise InputError(
                f"`pretrained`: {path} has no {name} that fits `backbone={backbone}`. Change either."
            )
        return np.asarray(tensors.pop(name), float)

    params: dict[str, Any] = {}
    statistics: dict[str, Any] = {}
    for name in like["windows"]:
        *taps, channels, features = like["params"][name]["kernel"].shape
        stored = tensors.get(f"{name}.weight", np.empty(0)).shape
        shape = (features, 3 if stored[1:2] == (3,) else channels, *(taps[-2:] if len(stored) == 4 else taps))
        kernel = np.moveaxis(take(f"{name}.weight", shape), (1, 0), (-2, -1))
        if kernel.shape[-2] != channels:  # a grey image, or a stack of equal planes, acts as it did in RGB
            kernel = np.repeat(kernel.sum(-2, keepdims=True) / channels, channels, axis=-2)
        if kernel.ndim < len(taps) + 2:  # so does a volume of equal slices (Carreira and Zisserman, 2017)
            kernel = np.repeat(kernel[None] / taps[0], taps[0], axis=0)
        params[name] = {"kernel": kernel}
    for name, layer in like["batch_stats"].items():
        scale, bias, mean, var = (
            take(f"{name}.{part}", layer["mean"].shape)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        stem, _, index = name.rpartition(".")
        if index.isdigit() and (conv_bias := f"{stem}.{int(index) - 1}.bias") in tensors:
            mean = mean - take(conv_bias)  # VGG's convolutions have a bias, which the norm subtracts again
        params[name], statistics[name] = {"scale": scale, "bias": bias}, {"mean": mean, "var": var}
    for name in first_layers(CUT_FROM[backbone], (1, 1, 1), None) if backbone in CUT_FROM else ():
        tensors.pop(f"{name}.weight", None)
    if extra := [
        name for name in tensors if name.startswith(("layer", "features")) and name.endswith("weight")
    ]:
        raise InputError(
            f"`pretrained`: {path} has {min(extra)}, which `backbone={backbone}` lacks. Change either."
        )
    return {"params": params, "batch_stats": statistics}
