"""The manual's Python runs, its commands parse, and its links lead somewhere."""

import importlib
import re
import shlex
from pathlib import Path

import pytest

from launch import flags
from ordinal_jax.runs import settings

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
COMMANDS = [
    found
    for text in TEXTS.values()
    for found in re.findall(r"python -m launch\.(\w+) ([^`\n&]*)", text.replace("\\\n", " "))
]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name == "README.md" else pytest.mark.slow)  # most pages train models
        for name, text in TEXTS.items()
        if "```python" in text
    ],
)
def test_a_pages_python_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", TEXTS[name], re.DOTALL)), {"__name__": __name__})


@pytest.mark.parametrize(("module", "arguments"), COMMANDS)
def test_a_command_is_accepted(module, arguments, monkeypatch):
    monkeypatch.chdir(ROOT)
    words = [word for word in shlex.split(arguments, comments=True) if word != "--help"]
    given = flags.parse(words, importlib.import_module(f"launch.{module}").main.groups)
    assert given or not words
    if module == "train":
        settings.resolve({name: value for name, value in given.items() if name in settings.NAMES})


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", TEXTS[name]):
        path = PAGES[name].parent / target
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
