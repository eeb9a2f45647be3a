"""The two failures that a command reports in one message, and how a message names an option.

An option stands between backticks, alone or with a value: `label`, `encoding=cp1252`. The commands
spell these as flags.
"""

import errno
import re

OPTION = re.compile(r"`([a-z][a-z_]*)(=[^`]*)?`")


class InputError(ValueError):
    """A user's mistake. The message names the file, column or option, and the remedy.

    >>> InputError("The table has no grades. Check `label`.").option
    'label'
    """

    @property
    def option(self) -> str | None:
        """The first option that the message names."""
        found = OPTION.search(str(self))
        return found[1] if found else None


class TrainingError(RuntimeError):
    """Training cannot go on, for instance because the loss is no longer finite."""


EXPECTED_FAILURES = (InputError, TrainingError, OSError)
"""Those that need a message and no traceback."""


def disk_is_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def explain(error: Exception) -> str:
    if disk_is_full(error):
        return f"The disk is full ({error}). The last checkpoint is kept; free space and repeat the command."
    return str(error)
