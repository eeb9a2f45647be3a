"""What every command does around its work: help, flags, and a plain message when it fails."""

import errno
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from launch import flags
from ordinal_jax.errors import InputError, TrainingError

EXPECTED_FAILURES = (InputError, TrainingError, OSError)


@dataclass(frozen=True)
class Command:
    """`python -m launch.<name>`. Calling it with the arguments returns the exit status."""

    about: str | None
    groups: flags.Groups
    work: Callable[[flags.Given], None]

    def __call__(self, argv: Sequence[str]) -> int:
        if {"-h", "-help", "--help", "--helpfull", "--helpshort"} & set(argv):
            print(f"{self.about}{flags.describe(self.groups)}\n\n--flagfile=FILE reads flags, one to a line.")
            return 0
        try:
            self.work(flags.parse(argv, self.groups))
        except (*EXPECTED_FAILURES, KeyboardInterrupt) as error:
            return report_failure(error)
        return 0


def report_failure(error: BaseException) -> int:
    """Prints one message, and returns the exit status: 2 for a user's mistake."""
    if not isinstance(error, Exception):
        print("Interrupted. The same command resumes.", file=sys.stderr)
        return 130
    print(f"error: {explain(error)}", file=sys.stderr)
    return 1 if isinstance(error, TrainingError) or disk_is_full(error) else 2


def disk_is_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def explain(error: Exception) -> str:
    if disk_is_full(error):
        return f"The disk is full ({error}). The last checkpoint is kept; free space and repeat the command."
    return str(error)


def required(flag: str, value: str | None) -> Path:
    if not value:
        raise InputError(f"--{flag} is missing. See --help.")
    return Path(value).expanduser()


def check_output(output: Path, *inputs: Path) -> None:
    """Refuses an output file that would replace a folder or an input."""
    if output.is_dir():
        raise InputError(f"--output={output} is a folder. Name a file.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"--output={output} is one of the command's inputs. Choose another name.")
