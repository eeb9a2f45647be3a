"""Starts a backbone from PyTorch weights in a safetensors file."""

from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
import safetensors.flax

from ordinal_jax.errors import InputError


def find_weights(name: str) -> Path:
    """A local file, or else the `model.safetensors` of a Hugging Face repository, downloaded once."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix == ".safetensors" or path.is_absolute() or path.exists():
        raise InputError(
            f"--pretrained: {name} is not a file. Give a safetensors file or a Hugging Face name."
        )
    try:
        return Path(huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError) as error:
        raise InputError(
            f"--pretrained: cannot fetch model.safetensors of {name} from Hugging Face ({error}). "
            "Check the name, or give a local safetensors file."
        ) from error


def read_weights(path: Path, like: dict[str, Any], backbone: str) -> dict[str, dict[str, Any]]:
    """The "params" and "batch_stats" of every layer of a `Network` but its dense one, shaped as in `like`."""
    try:
        tensors = safetensors.flax.load_file(path)  # this loader also reads bfloat16
    except safetensors.SafetensorError as error:
        raise InputError(f"--pretrained: {path} is not a safetensors file ({error}).") from error

    def take(name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        if name not in tensors or shape not in (None, tensors[name].shape):
            raise InputError(
                f"--pretrained: {path} has no {name} that fits --backbone={backbone}. Change either."
            )
        return np.asarray(tensors.pop(name), float)

    params: dict[str, Any] = {}
    statistics: dict[str, Any] = {}
    for name in like["windows"]:
        height, width, channels, features = like["params"][name]["kernel"].shape
        rgb = tensors.get(f"{name}.weight", np.empty(0)).shape[1:2] == (3,)
        kernel = take(f"{name}.weight", (features, 3 if rgb else channels, height, width)).transpose(
            2, 3, 1, 0
        )
        if kernel.shape[2] != channels:  # a grey image, or a stack of equal planes, acts as it did in RGB
            kernel = np.repeat(kernel.sum(2, keepdims=True) / channels, channels, axis=2)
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
    if extra := [
        name for name in tensors if name.startswith(("layer", "features")) and name.endswith("weight")
    ]:
        raise InputError(
            f"--pretrained: {path} has {min(extra)}, which --backbone={backbone} lacks. Change either."
        )
    return {"params": params, "batch_stats": statistics}
