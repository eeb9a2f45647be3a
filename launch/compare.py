"""Scores two runs, or a run and a table of grades, on the ids that they share.

python -m launch.compare --first=WORKDIR --second=reader.csv --output=FILE.csv
"""

from dataclasses import dataclass
from pathlib import Path

from launch import runtime
from launch.command import Command, required
from ordinal_jax.options import Options, option
from ordinal_jax.runs.arguments import Arguments
from ordinal_jax.runs.comparing.options import CompareOptions


@dataclass(frozen=True, kw_only=True)
class CompareFiles(Options):
    first: str | None = option(None, "The workdir of a finished run, or a table with id and prediction.")
    second: str | None = option(None, "Another of those. One of the two must have the column label.")
    output: str | None = option(None, "A table to write the result to: .csv, .tsv, .xlsx or .parquet.")


def _compare(given: Arguments) -> None:
    sides = [required(name, given.pop(name, None)) for name in ("first", "second")]
    output = given.pop("output", None)
    runtime.start()
    from ordinal_jax import compare
    from ordinal_jax.runs.comparing import writing

    table = compare(*sides, **given)
    print(writing.as_text(table))
    if output:
        writing.write_comparison(Path(output).expanduser(), table, *sides)


main = Command(__doc__, {"Files": [CompareFiles], "Reading the tables": [CompareOptions]}, _compare)

if __name__ == "__main__":
    main.run_as_program()
