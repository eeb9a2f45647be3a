"""When two runs are the same run, and which folder a command gets."""

import dataclasses
import json

import pytest

from ordinal_jax import InputError
from ordinal_jax.options import Entry, MethodOptions, option
from ordinal_jax.runs import catalogue, run_folder, settings, starting
from ordinal_jax.runs.run_folder import Identity


@dataclasses.dataclass(frozen=True, kw_only=True)
class Released(MethodOptions):
    width: int = option(4, "")
    start: str | None = option(None, "", file=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Later(Released):
    width: int = option(8, "", before=4)
    noise: float = option(0.1, "", since=2, before=0.0)


@pytest.fixture
def begin(clinic_file, tmp_path, monkeypatch):
    """Starts a run of a method with the options `kind`, and makes it look as if it had saved something."""
    monkeypatch.setattr(settings, "NAMES", settings.NAMES | {"width", "noise", "start"})

    def begin(kind, workdir=None, **given):
        monkeypatch.setitem(catalogue.METHODS, "rmtor", Entry("", kind))
        monkeypatch.setattr(run_folder, "FORMAT_VERSION", 1 if kind is Released else 2)
        given |= {"method": "rmtor", "data": clinic_file, "label": "grade", "classes": "None,=mild,severe"}
        chosen = settings.resolve(given, former=kind is Released)
        found = starting.start(chosen, None, workdir, tmp_path)
        with run_folder.claim(found.workdir, Identity.of(found.settings, found.dataset.fingerprint()), None):
            (found.workdir / "model").mkdir(exist_ok=True)
        return found

    return begin


def test_an_old_command_finds_its_old_run_and_keeps_its_defaults(begin):
    old = begin(Released)
    for workdir in (None, old.workdir):
        found = begin(Later, workdir)
        assert found.workdir == old.workdir and found.settings.method_options == Later(width=4, noise=0.0)


def test_a_new_option_is_compared_with_what_the_old_release_did(begin):
    old = begin(Released)
    assert "noise" not in json.loads((old.workdir / "config.json").read_bytes())["settings"]
    assert begin(Later, old.workdir, noise=0).workdir == old.workdir
    with pytest.raises(InputError, match=r"`noise` was 0\.0 and is now 0\.1"):
        begin(Later, old.workdir, noise=0.1)
    assert begin(Later, noise=0.1).workdir != old.workdir


def test_a_new_run_has_the_new_defaults_and_a_folder_of_its_own(begin):
    new, named = begin(Later), begin(Later, width=4)
    assert new.settings.method_options == Later(width=8, noise=0.1)
    assert new.workdir != named.workdir
    assert (begin(Later).workdir, begin(Later, width=4).workdir) == (new.workdir, named.workdir)


def test_a_file_counts_by_its_content(begin, tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).write_text("weights")
    first = begin(Later, start=tmp_path / "a")
    begin(Later, first.workdir, start=tmp_path / "b")
    (tmp_path / "a").write_text("other weights")
    with pytest.raises(InputError, match="`start` was a file of other content"):
        begin(Later, first.workdir, start=tmp_path / "a")
    assert begin(Later, start=tmp_path / "a").workdir != first.workdir
