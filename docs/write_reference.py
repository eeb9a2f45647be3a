"""Writes flags.md and api.md from the code. Run it after changing an option or a public docstring.

python docs/write_reference.py
"""

import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from launch import help
from ordinal_jax.runs import settings

COMMANDS = ("train", "predict", "evaluate", "recalibrate", "compare", "export", "sweep", "prepare")
PACKAGES = ("ordinal_jax", "morf_jax", "mtor_jax")
NOT_CALLED = ("InputError", "Model", "Run")
"""Users get these, and never construct them."""
NOTICE = "<!-- Do not edit this page. `python docs/write_reference.py` writes it from the code. -->"


def flags_page() -> Iterator[str]:
    yield "# Flags"
    yield (
        "These are the flags of every command, as `--helpfull` gives them. In Python, each is an argument of "
        "the same name. `--noholdout` switches `--holdout` off, and so on. A [preset](commands.md#flags-and-"
        "presets) can change the defaults."
    )
    yield " · ".join(f"[{name}](#launch{name})" for name in COMMANDS)
    for name in COMMANDS:
        command = importlib.import_module(f"launch.{name}").main
        yield f"## launch.{name}"
        yield command.about.splitlines()[0]
        groups = dict(command.groups)
        if name == "sweep":
            yield "It also takes `launch.train`'s flags for the split, uncertainty, methods and datasets."
            groups = {heading: groups[heading] for heading in groups if heading not in settings.GROUPS}
        runs = help.possible_runs() if command.first else {}
        for heading, classes in groups.items():
            flags = help.explained(classes, runs)
            rows = (f"| `--{flag.name}` | {flag.default} | {_as_markdown(flag.text)} |" for flag in flags)
            yield f"### {heading}"
            yield "\n".join(["| flag | default | meaning |", "|---|---|---|", *rows])


def _as_markdown(text: str) -> str:
    return re.sub(r"([|*<\[^$])", r"\\\1", " ".join(text.split()))


def api_page() -> Iterator[str]:
    yield "# API reference"
    yield (
        "These are the public names of the three packages. They keep working in later releases, and so do "
        "the [TFDS builders](datasets.md). All other modules may change. For "
        "examples, see [Train and use a model](commands.md) and [Use it in your own code](embedding.md)."
    )
    for package in map(importlib.import_module, PACKAGES):
        names = sorted(package.__all__, key=str.lower)
        yield f"## {package.__name__}"
        yield " · ".join(f"[{name}](#{package.__name__}{name.lower()})" for name in names)
        for name in names:
            yield f"### {package.__name__}.{name}"
            yield from _described(name, getattr(package, name))


def _described(name: str, thing: Any) -> Iterator[str]:
    if not hasattr(thing, "__name__"):  # an instance, whose docstring stands below its assignment
        yield re.findall(rf'^{name} = .*\n"""(.*)"""', inspect.getsource(inspect.getmodule(thing)), re.M)[0]
        return
    if name not in NOT_CALLED:
        yield f"`{name}{_arguments(thing)}`"
    yield from _paragraphs(thing.__doc__)
    if inspect.isclass(thing):
        ours = [cls for cls in reversed(thing.__mro__) if cls.__module__.startswith(PACKAGES)]
        for key, member in {key: member for cls in ours for key, member in vars(cls).items()}.items():
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            function = inspect.unwrap(function) if inspect.isfunction(function) else None
            if function and function.__doc__ and function.__module__.startswith(PACKAGES) and key[0] != "_":
                yield f"#### `{name}.{key}{_arguments(function) if inspect.isfunction(member) else ''}`"
                yield from _paragraphs(function.__doc__)


def _arguments(thing: Any) -> str:
    """Without the annotations, and without the two arguments that Flax gives every module."""
    hidden = {"self"} | ({"parent", "name"} if hasattr(thing, "init_with_output") else set())
    parameters = inspect.signature(thing).parameters.values()
    shown = [p.replace(annotation=p.empty) for p in parameters if p.name not in hidden]
    return str(inspect.Signature(shown))


def _paragraphs(docstring: str | None) -> Iterator[str]:
    for paragraph in filter(None, inspect.cleandoc(docstring or "").split("\n\n")):
        title, _, body = paragraph.partition("\n")
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif title in ("Args:", "Attributes:", "Raises:", "Returns:", "Warns:"):
            yield title.replace("Args", "Arguments")
            items = (" ".join(item.split()) for item in re.split(r"\n(?=    \S)", body))
            yield "\n".join("- " + re.sub(r"^([\w*, ]+): ", r"`\1`: ", item) for item in items)
        else:
            yield paragraph


def pages() -> dict[str, str]:
    parts = {"flags.md": flags_page(), "api.md": api_page()}
    return {name: "\n\n".join([NOTICE, *paragraphs]) + "\n" for name, paragraphs in parts.items()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
