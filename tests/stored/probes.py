"""Ways to look at the product from outside. The writer of the examples and their tests share them."""

import contextlib
import importlib
import inspect
import io
import re
import zlib
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
from flax.traverse_util import flatten_dict, unflatten_dict
from PIL import Image

from morf_jax.backbones.network import Network
from ordinal_jax.training.journal import Journal

PACKAGES = ("ordinal_jax", "morf_jax", "mtor_jax")
COMMANDS = ("train", "sweep", "predict", "evaluate", "export", "prepare", "recalibrate")
BUILDERS = "morf_jax.datasets.tfds.builders"
_OF_FLAX = {"self", "parent", "name"}


def run(command, *flags):
    """A command's exit status, and all that it printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = importlib.import_module(f"launch.{command}").main(list(flags))
    return status, printed.getvalue()


def stopping_after_two_epochs():
    def stop(journal, progress, add=Journal.add):
        add(journal, progress)
        if len(progress.history) == 2:
            raise KeyboardInterrupt

    return mock.patch.object(Journal, "add", stop)


def make_paths_relative():
    """A run names its data by the whole path, and the tests unpack it elsewhere."""
    for config in Path().rglob("config.json"):
        config.write_text(config.read_text().replace(f"{Path.cwd()}/", ""))


def write_table_and_images(random, images):
    """Made-up rows as table.csv, which it returns, and a picture for each of the first in class folders."""
    grades = np.arange(60) % 3
    columns = {"age": random.integers(20, 80, 60), "site": random.choice(["north", "south", ""], 60)}
    table = pd.DataFrame({**columns, "dose": random.normal(grades).round(2), "grade": grades})
    table.to_csv("table.csv", index=False)
    for number, grade in enumerate(grades[:images]):
        Path("images", str(grade)).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 80 * (grade + 1), (8, 8), np.uint8)
        Image.fromarray(pixels).save(f"images/{grade}/{number}.png")
    return table


def help_entries(command):
    """Each flag's part of the full help. A flag that is listed under several headings has them all."""
    entries = {}
    for entry in re.split(r"(?m)^(?=  --(?:\[no\])?\w+:)", run(command, "--helpfull")[1])[1:]:
        name = re.search(r"--(?:\[no\])?(\w+)", entry)[1]
        entries[name] = entries.get(name, "") + entry
    return entries


def arguments(function):
    """A signature without its types: `name` or `name=default`, with `*` before the keyword-only ones."""
    parameters = inspect.signature(function).parameters.values()
    left_out = _OF_FLAX if any(parameter.name == "parent" for parameter in parameters) else {"self"}
    positional, by_name = [], []
    for parameter in parameters:
        if parameter.name not in left_out and parameter.kind.name not in ("VAR_POSITIONAL", "VAR_KEYWORD"):
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            (by_name if parameter.kind is parameter.KEYWORD_ONLY else positional).append(
                parameter.name + default
            )
    return [*positional, "*", *by_name]


def backbone_arrays(backbone, shape):
    """The name and shape of each array that a stored model has for this backbone."""
    variables = jax.eval_shape(Network(backbone, 5).init, jax.random.key(0), np.zeros((1, *shape), "float32"))
    stored = {name: variables[name] for name in ("params", "batch_stats")}
    return {name: list(array.shape) for name, array in flatten_dict(stored, sep="/").items()}


def backbone_outputs(backbone, shape, arrays):
    """The outputs for two made-up images, under weights that depend on their names and shapes alone."""
    variables = unflatten_dict({name: _seeded(name, size) for name, size in arrays.items()}, sep="/")
    return np.asarray(jax.jit(Network(backbone, 5).apply)(variables, 5 * _seeded("images", (2, *shape))))


def _seeded(name, shape):
    draws = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, 100_003)  # its stream is frozen
    draws = np.resize(draws.astype("float32"), shape)
    if name.endswith("kernel"):
        return draws * float(np.sqrt(6 / np.prod(shape[:-1])))
    return draws / 5 + name.endswith(("scale", "var"))
