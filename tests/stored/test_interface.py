"""The exported names and the flags of each release still work. Anything may be added."""

import json
import pkgutil
import re
from pathlib import Path

import pytest

from tests.stored import probes

RELEASES = sorted(Path(__file__).parent.glob("release-*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_bytes())


def still_callable(old, new):
    """Whether every call that suited the arguments `old` means the same to the arguments `new`."""

    def keeps(was, now):
        return now == was or ("=" not in was and now.startswith(f"{was}="))

    positional = old[: old.index("*")]
    return (
        all(keeps(was, now) for was, now in zip(positional, new, strict=False))
        and all(any(keeps(was, now) for now in new) for was in old)
        and all("=" in now or now in old for now in new)
    )


@pytest.mark.parametrize(
    ("new", "allowed"),
    [
        ("a b=1 more=0 * c=2 other=3", True),
        ("a=0 b=1 c=2 *", True),
        ("b=1 a=0 * c=2", False),
        ("a more=0 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=1 * renamed=2", False),
        ("a b=5 * c=2", False),
        ("a b=1 * c=2 needed", False),
    ],
)
def test_which_changes_of_arguments_are_allowed(new, allowed):
    assert still_callable(["a", "b=1", "*", "c=2"], new.split()) == allowed


def test_names_keep_their_arguments_and_fields(release):
    now = {name: probes.arguments(pkgutil.resolve_name(name)) for name in release["names"]}
    assert not {
        name: (old, now[name]) for name, old in release["names"].items() if not still_callable(old, now[name])
    }


@pytest.mark.parametrize("package", probes.PACKAGES)
def test_names_are_still_exported(release, package):
    old = {re.split("[:.]", name)[1] for name in release["names"] if name.startswith(f"{package}:")}
    assert old and old <= set(pkgutil.resolve_name(package).__all__)


@pytest.mark.parametrize("command", probes.COMMANDS)
def test_the_full_help_lists_each_flag_with_its_choices(release, command):
    entries = probes.help_entries(command)
    assert set(release["flags"][command]) <= set(entries)
    for flag, choices in release["flags"][command].items():
        assert set(choices) <= set(re.findall(r"[\w-]+", entries[flag])), flag
