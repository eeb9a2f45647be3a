"""CPU time and peak memory of reading a table as a dataset, at the usual size and at ten times that.

    python benchmarks/table_reading.py [--rows=50000] [--formats=csv,parquet,xlsx]

The table is made up, with the 53 columns of a NHANES extract. The peer is pandas, which only parses
the file. Each figure comes from a fresh process, and leaves out what the imports cost.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtor_jax.datasets import table
from ordinal_jax.data.columns.options import TableOptions

WRITERS = {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}
PEERS = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}
# Workbooks are slow to write and to parse, and usually small.
XLSX_SHARE = 50


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.lognormal(3, 1, (rows, 40)).round(2)).add_prefix("value")
    frame = frame.mask(random.random(frame.shape) < 0.1).assign(
        **{f"answer{number}": random.choice(["yes", "no", "sometimes"], rows) for number in range(10)},
        id=np.arange(rows),
        age=random.integers(18, 90, rows),
        stage=random.integers(0, 4, rows),
    )
    getattr(frame, WRITERS[path.suffix[1:]])(path, index=False)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def measure(path: Path, ours: bool) -> tuple[float, float]:
    seconds, megabytes = time.process_time(), peak_megabytes()
    if ours:
        table.load(TableOptions(data=str(path), label="stage", id="id", task=("age",), task_bins=("35,50",)))
    else:
        PEERS[path.suffix[1:]](path)
    return time.process_time() - seconds, peak_megabytes() - megabytes


def in_fresh_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=50_000, help="the usual size")
    parser.add_argument("--formats", default=",".join(WRITERS))
    options = parser.parse_args()
    print("| format | rows | seconds | MB | pandas: seconds | pandas: MB |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for ending in options.formats.split(","):
            path = Path(folder, f"table.{ending}")
            for factor in (1, 10):
                rows = factor * options.rows // (XLSX_SHARE if ending == "xlsx" else 1)
                in_fresh_process(write_table, path, rows)
                figures = (in_fresh_process(measure, path, ours) for ours in (True, False))
                cells = " | ".join(f"{seconds:.1f} | {megabytes:.0f}" for seconds, megabytes in figures)
                print(f"| {ending} | {rows:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
