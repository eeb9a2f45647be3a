"""The largest tables that are read. A year of BRFSS, with 486,303 rows and 275 columns, lies within them."""

from pathlib import Path

from ordinal_jax.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_COLUMNS = 10_000
MAX_CELLS = 250_000_000
MAX_LINE_CHARACTERS = 2**22


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MAX_BYTES / 2**30:g} GiB unpacked, or is a packed file "
            "cut short. Keep only the rows and columns that you need."
        )


def check_shape(path: Path, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{path} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Keep those that you need."
        )
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{path} has more than the limit of {MAX_CELLS:,} cells. "
            "Keep only the rows and columns that you need."
        )
