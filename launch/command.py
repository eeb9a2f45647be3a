"""What every command does around its work: help, flags, the library's log, and a plain message on failure."""

import gc
import io
import logging
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from launch import flags, help, runtime
from ordinal_jax.errors import EXPECTED_FAILURES, InputError, TrainingError, disk_is_full, explain
from ordinal_jax.notes import ResultWarning
from ordinal_jax.progress import log, showing_progress
from ordinal_jax.runs import catalogue, settings
from ordinal_jax.runs.arguments import Arguments, field_names

_FLAGS = settings.NAMES | field_names(*catalogue.READ_OPTIONS) | {"workdir", "model", "num_hosts"}
"""A message of any command may name these."""


@dataclass(frozen=True)
class Command:
    """`python -m launch.<name>`. Calling it with the arguments returns the exit status.

    Attributes:
        first: for a command that trains, the flags that most runs need. Its help opens with them.
    """

    about: str | None
    groups: flags.Groups
    work: Callable[[Arguments], None]
    first: Sequence[str] = ()

    def __call__(self, argv: Sequence[str]) -> int:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # a Windows console may lack λ, or a letter of a name
                stream.reconfigure(errors="backslashreplace")
        names = _FLAGS | set(flags.fields_of(self.groups))
        if {"-h", "-help", "--help", "--helpfull", "--helpshort"} & set(argv):
            print(self._help(argv, names))
            return 0
        try:
            with _on_the_console(names):
                self.work(flags.parse(argv, self.groups))
        except (*EXPECTED_FAILURES, KeyboardInterrupt) as error:
            return report_failure(error, names)
        return 0

    def run_as_program(self) -> NoReturn:
        runtime.restart_with_huge_pages()
        status = self(sys.argv[1:])
        gc.freeze()  # or Python spends half a second looking for garbage as it exits
        sys.exit(status)

    def _help(self, argv: Sequence[str], names: Collection[str]) -> str:
        line = "" if "--helpfull" in argv else " ".join(argv)
        chosen = dict(re.findall(r"(?:^| )--?(method|dataset)[= ](\w+)", line))
        if re.search(r"(^| )--?data[= ]", line):
            chosen.setdefault("dataset", catalogue.usual_dataset(chosen.get("method")) or "")
        runs = help.possible_runs(**chosen) if self.first else {}
        sections = {heading: [*help.explained(classes, runs)] for heading, classes in self.groups.items()}
        ending = "--flagfile=FILE reads flags, one to a line."
        if self.first and "--helpfull" not in argv:
            common = [flag for name in self.first for flag in help.merged(name, sections)]
            sections = {"What most runs need": common} | {
                heading: [flag for flag in listed if flag.name not in self.first]
                for heading, listed in sections.items()
                if chosen
            }
            ending += "\n--help with --method or --dataset lists their flags, and --helpfull all."
        texts = filter(None, (help.section(heading, listed, names) for heading, listed in sections.items()))
        return "\n".join([(self.about or "").rstrip(), *texts, "", ending])


class _Console(logging.Handler):
    def __init__(self, names: Collection[str]) -> None:
        super().__init__()
        self._names = names

    def emit(self, record: logging.LogRecord) -> None:
        file = sys.stderr if record.levelno >= logging.ERROR else sys.stdout
        print(flags.as_flags(record.getMessage(), self._names), file=file, flush=True)


@contextmanager
def _on_the_console(names: Collection[str]) -> Iterator[None]:
    handler, level, propagate = _Console(names), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with showing_progress(), warnings.catch_warnings(action="ignore", category=ResultWarning):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def report_failure(error: BaseException, names: Collection[str] = _FLAGS) -> int:
    """Prints one message, and returns the exit status: 2 for a user's mistake."""
    if not isinstance(error, Exception):
        print("Interrupted. The same command resumes.", file=sys.stderr)
        return 130
    print(f"error: {flags.as_flags(explain(error), names)}", file=sys.stderr)
    return 1 if isinstance(error, TrainingError) or disk_is_full(error) else 2


def required(flag: str, value: str | None) -> Path:
    if not value:
        raise InputError(f"--{flag} is missing. See --help.")
    return Path(value).expanduser()
