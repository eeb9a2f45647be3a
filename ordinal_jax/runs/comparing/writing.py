"""A comparison's table, for the console and as a file."""

from pathlib import Path

import pandas as pd

from ordinal_jax.data.tables import writing as tables
from ordinal_jax.progress import log
from ordinal_jax.runs import outputs

_COMPARISON = outputs.LEFT_OUT._replace(name="comparison", endings=tables.ENDINGS)  # known by its receipt


def as_text(table: pd.DataFrame) -> str:
    return (
        f"\n{table.to_string(index=False, float_format='{:z.3f}'.format)}\n\n"
        "The difference is first minus second, with its 95% confidence interval. Higher is better for "
        "accuracy and qwk, and lower for the others."
    )


def write_comparison(output: Path, table: pd.DataFrame, *inputs: Path) -> None:
    """The rows that were left out are listed beside it, since they name patients."""
    with outputs.writing(output, _COMPARISON, *inputs) as partial:
        tables.write_table(partial, pd.DataFrame(table.to_dict("list")))  # Parquet would store its attrs
        left_out = pd.DataFrame(table.attrs["left_out"])
        outputs.list_left_out(output.with_suffix(".left_out.csv"), left_out, *inputs)
    log.info(f"Wrote the comparison to {output}")
